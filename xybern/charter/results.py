"""This module masks and shortens what a tool returns."""

from xybern.charter.entries import ResultRule
from xybern.util import interrupts
from xybern.values.form import clean_text
from xybern.values.masking import MASK
from xybern.values.results import Filter, unchanged


def result_filter(rules: list[ResultRule]) -> Filter | None:
    if not rules:
        return None
    masks = {name: hide for rule in rules for name, hide in rule.masks.items()}
    order = sorted(masks, key=lambda name: (name != "secret", name))  # `user:password@host` is not an e-mail address.
    most = min((rule.max_length for rule in rules if rule.max_length), default=None)

    def hide(text: str) -> str:
        hidden = clean = clean_text(text)
        try:
            for name in order:
                hidden = masks[name](hidden)
        except Exception as error:  # A plug-in's failure must not let the text through.
            interrupts.reraise(error)
            return MASK
        return text if hidden == clean else hidden

    return Filter(hide if masks else unchanged, "secret" in masks, most)
