"""Masking and shortening what a tool returns."""

from collections.abc import Callable

from xybern.charter.entries import ResultRule
from xybern.values.form import clean_text
from xybern.values.masking import MASK


def result_filter(rules: list[ResultRule]) -> Callable[[str], str] | None:
    if not rules:
        return None
    masks = {name: hide for rule in rules for name, hide in rule.masks.items()}
    order = sorted(masks, key=lambda name: (name != "secret", name))  # `user:password@host` is not an e-mail address
    most = min((rule.max_length for rule in rules if rule.max_length), default=None)

    def filtered(text: str) -> str:
        try:
            for name in order:  # before shortening, which could cut a secret down to something unrecognisable
                text = masks[name](clean_text(text))
        except Exception:  # a plug-in's own fault, which must not let the text through
            text = MASK
        return text if most is None or len(text) <= most else text[: most - 1] + "…"

    return filtered
