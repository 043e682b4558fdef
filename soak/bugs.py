"""Bugs to plant in the running product, to show that the checker finds each kind. Each is named after its finding."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from xybern.gate.clerk import Clerk
from xybern.ledger.journal import Journal
from xybern.model.names import record_id
from xybern.model.record import Entry, Finished
from xybern.workspace import escalations, tree
from xybern.workspace.counters import Counter

_EVERY = 50


def _now_and_then(owner: Any, name: str, when: Callable[..., bool], instead: Callable[..., Any], every: int) -> None:
    """`instead` is given the real function, and its arguments."""
    real, turns = getattr(owner, name), count()
    setattr(
        owner, name, lambda *given: instead(real, *given) if when(*given) and not next(turns) % every else real(*given)
    )


def _skip(real: Any, *given: Any) -> None:
    pass


def _twice(append: Any, journal: Journal, entry: Entry) -> None:
    append(journal, entry)
    append(journal, replace(entry, record=replace(entry.record, id=record_id())))


def _is_allowed(journal: Journal, line: object) -> bool:
    return type(line) is Entry and line.record.verdict == "allow" and line.record.kind == "action"


def _forget_spending(limit: int) -> None:
    _now_and_then(Counter, "spend", lambda counter: counter.charge.limit == limit, _skip, 3)


BUGS: dict[str, Callable[[], None]] = {
    "refusal": partial(
        _now_and_then,
        Clerk,
        "act_on",
        lambda _, ruling, __: ruling.action.name == "wipe",
        _skip,
        _EVERY,
    ),
    "record-lost": partial(_now_and_then, Journal, "append", _is_allowed, _skip, _EVERY),
    "record-doubled": partial(_now_and_then, Journal, "append", _is_allowed, _twice, _EVERY),
    "outcome": partial(_now_and_then, Journal, "append", lambda _, line: type(line) is Finished, _skip, _EVERY),
    "budget": partial(_forget_spending, 60),
    "grant": partial(_forget_spending, 3),
    "approval": partial(_now_and_then, escalations, "_set_status", lambda _, __, to: to == "spent", _skip, 2),
    "ledger": partial(_now_and_then, tree, "leaf_hash", lambda _: True, lambda real, leaf: real(leaf + b" "), _EVERY),
}
