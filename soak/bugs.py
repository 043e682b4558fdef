"""Bugs to plant in the running product, to show that the checker finds each kind. Each is named after its finding."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from msgspec.structs import replace

from soak.sheet import ADMIN, user_name
from xybern.charter import Charter
from xybern.gate.instrument import threads
from xybern.gate.pipeline import Authorization
from xybern.journal.journal import Journal
from xybern.model.access import Unauthenticated
from xybern.model.approvers import Requirement
from xybern.model.coverage import Coverage
from xybern.model.evaluation import Evaluation
from xybern.model.names import record_id
from xybern.model.record import Entry, Finished
from xybern.model.request import Binding, Request
from xybern.workspace.ledger import tree
from xybern.workspace.state import escalations
from xybern.workspace.state.counters import Counter
from xybern.workspace.storage.transaction import Transaction

_EVERY = 50


def _now_and_then(owner: Any, name: str, when: Callable[..., bool], instead: Callable[..., Any], every: int) -> None:
    """`instead` is given the real function, and its arguments."""
    real, turns = getattr(owner, name), count()
    setattr(
        owner, name, lambda *given: instead(real, *given) if when(*given) and not next(turns) % every else real(*given)
    )


def _always(owner: Any, name: str, instead: Callable[..., Any]) -> None:
    real = getattr(owner, name)
    setattr(owner, name, lambda *given, **options: instead(real, *given, **options))


def _skip(real: Any, *given: Any) -> None:
    pass


def _twice(append: Any, journal: Journal, entry: Entry) -> None:
    append(journal, entry)
    append(journal, replace(entry, record=replace(entry.record, id=record_id())))


def _is_allowed(journal: Journal, line: object) -> bool:
    return type(line) is Entry and line.record.verdict == "allow" and line.record.kind == "action"


def _forget_spending(limit: int) -> None:
    _now_and_then(Counter, "spend", lambda counter: counter.charge.limit == limit, _skip, 3)


def _ask_without(**forgotten: object) -> None:
    _always(escalations, "fingerprints", lambda real, secrets, request: real(secrets, replace(request, **forgotten)))


def _scope_without_user(real: Any, secrets: object, request: Request, *rest: object) -> Any:
    return real(secrets, replace(request, user=None), *rest)


def _scope_without_values(real: Any, secrets: object, request: Request, evaluation: object, _: object) -> Any:
    return real(secrets, request, evaluation, Coverage((), ""))


def _use_one_that_has_ended(real: Any, tx: Transaction, *rest: object) -> Any:
    now, tx.now = tx.now, -1
    try:
        return real(tx, *rest)
    finally:
        tx.now = now


def _evaluate_as_admin(real: Any, charter: Charter, request: Request, context: object) -> Any:
    return real(charter, replace(request, user=user_name(ADMIN)) if request.action == "promote" else request, context)


def _observe_until_heard() -> None:
    from xybern.client.cache import StateCache

    def state(real: Any, state_cache: StateCache) -> Any:
        known = real(state_cache)
        return replace(known, mode="observe") if known.revision < 0 else known

    _always(StateCache, "state", state)


def _take_a_refused_key_for_an_outage() -> None:
    from xybern.client.http.transport import Outage, Transport

    def request(real: Any, *given: Any, **options: Any) -> Any:
        try:
            return real(*given, **options)
        except Unauthenticated as refusal:
            raise Outage(str(refusal)) from None

    _always(Transport, "request", request)


BUGS: dict[str, Callable[[], None]] = {
    "refusal": partial(
        _now_and_then,
        Authorization,
        "_enforce",
        lambda _, decided: decided.request.action == "wipe",
        lambda _, __, decided: decided,
        _EVERY,
    ),
    "record-lost": partial(_now_and_then, Journal, "append", _is_allowed, _skip, _EVERY),
    "record-doubled": partial(_now_and_then, Journal, "append", _is_allowed, _twice, _EVERY),
    "outcome": partial(_now_and_then, Journal, "append", lambda _, line: type(line) is Finished, _skip, _EVERY),
    "budget": partial(_forget_spending, 60),
    "grant": partial(_forget_spending, 3),
    "approval": partial(_now_and_then, escalations, "_set_status", lambda _, __, to: to == "spent", _skip, 2),
    "binding-user": partial(_ask_without, user=None),
    "binding-conversation": partial(_ask_without, binding=Binding()),
    "standing-user": partial(_always, escalations, "scope_of", _scope_without_user),
    "standing-values": partial(_always, escalations, "scope_of", _scope_without_values),
    "standing-conversation": partial(setattr, Request, "own_session", "one for all"),
    "withdrawal": partial(_always, escalations, "_use_standing", _use_one_that_has_ended),
    "group": partial(setattr, Evaluation, "requirement", Requirement()),
    "user": partial(_always, Charter, "evaluate", _evaluate_as_admin),
    "attribution-pool": partial(setattr, threads, "_submit_in_scope", lambda submit, *_, **__: submit),
    "attribution-queue": partial(setattr, threads, "follow_through_queues", lambda: None),
    "mode": _observe_until_heard,
    "key": _take_a_refused_key_for_an_outage,
    "ledger": partial(_now_and_then, tree, "leaf_hash", lambda _: True, lambda real, leaf: real(leaf + b" "), _EVERY),
}
