"""Masking and shortening what a tool returns."""

from collections.abc import Callable

from xybern.charter.entries import ResultRule


def result_filter(rules: list[ResultRule]) -> Callable[[str], str] | None:
    if not rules:
        return None
    most = min((rule.max_length for rule in rules if rule.max_length), default=None)
    return lambda text: text if most is None or len(text) <= most else text[: most - 1] + "…"
