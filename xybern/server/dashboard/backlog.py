"""The inbox sorts held calls into kinds, and the calls of one kind can be read and answered together."""

from collections import defaultdict
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct
from starlette.responses import Response

from xybern.exceptions import ConfigError
from xybern.model.access import Forbidden
from xybern.model.admin import CallKind, Conflict, Escalation, NotFound, Waiting
from xybern.model.approvers import folded
from xybern.model.record import sha256, to_json
from xybern.server.dashboard.rendering import link, paged, read, render
from xybern.server.web.pages import Page, Visit, redirect

_RECENT = 8
_AT_ONCE = 100  # One page shows at most this many calls, and their arguments in full.
_BYTES_AT_ONCE = 500_000


class _InboxFilter(Struct):
    agent: str | None = None
    action: str | None = None
    user: str | None = None
    show: Literal["all"] | None = None
    kind: str | None = None

    def apply(self, calls: list[Waiting]) -> list[Waiting]:
        user = self.user and folded(self.user)
        return [
            call
            for call in calls
            if self.agent in (None, call.kind.agent)
            and self.action in (None, call.kind.action)
            and user in (None, call.user)
        ]


class _Answered(Struct):
    approved: Annotated[int, Meta(ge=0)] = 0
    rejected: Annotated[int, Meta(ge=0)] = 0
    missed: Annotated[int, Meta(ge=0)] = 0


class _AnsweringMany(Struct):
    answer: Literal["approve", "reject"]
    reason: str = ""


class _InboxRow(NamedTuple):
    oldest: Escalation
    calls: int
    sessions: int
    is_yours: bool
    path: str


class _Detail(NamedTuple):
    name: str
    is_argument: bool


def inbox(visit: Visit) -> Response:
    admin_api, chosen = visit.caller.admin_api, read(visit, _InboxFilter)
    every = admin_api.waiting()
    matching, kinds = chosen.apply(every), defaultdict(list)
    for call in matching:
        if call.is_yours or chosen.show:
            kinds[call.kind, call.is_yours].append(call)
    page, crowds = paged(visit, list(kinds.values())), admin_api.crowds()

    def row(calls: list[Waiting]) -> _InboxRow:
        first, sessions = calls[0], sum(crowds.get(call.id, 1) for call in calls)
        together = link("/inbox/alike", kind=_key(first.kind), user=chosen.user, show=not first.is_yours and "all")
        path = together if calls[1:] else f"/inbox/{first.id}"
        return _InboxRow(admin_api.escalation(first.id), len(calls), sessions, first.is_yours, path)

    known, yours = {call.kind for call in every}, sum(call.is_yours for call in matching)
    return render(
        visit,
        "inbox.html",
        page=page,
        rows=list(map(row, page.items)),
        yours=yours,
        others=len(matching) - yours,
        chosen=chosen,
        agents=sorted({kind.agent for kind in known} | {chosen.agent or ""} - {""}),
        actions=sorted({kind.action for kind in known} | {chosen.action or ""} - {""}),
        outcome=read(visit, _Answered),
        closed=admin_api.lately_answered(_RECENT),
    )


def alike(visit: Visit) -> Response:
    """This page never refreshes, and its form names each call, so nothing that came later is answered unseen."""
    admin_api, chosen = visit.caller.admin_api, read(visit, _InboxFilter)
    every = [call for call in chosen.apply(admin_api.waiting()) if call.is_yours == (chosen.show is None)]
    kinds = {kind for kind in {call.kind for call in every} if _key(kind) == chosen.kind}
    ids = [call.id for call in every if call.kind in kinds]
    if not ids:
        return redirect("/inbox")
    calls, size = [], 0
    for id in ids[:_AT_ONCE]:
        calls.append(admin_api.escalation(id))
        if (size := size + len(to_json(calls[-1]))) > _BYTES_AT_ONCE:
            break
    values = list(map(_fields, calls))
    fields = list({field: None for each in values for field in each})
    differing = [field for field in fields if len({field in each and to_json(each[field]) for each in values}) > 1]
    return render(
        visit,
        "alike.html",
        calls=list(zip(calls, values, strict=True)),
        shared={field: values[0][field] for field in fields if field not in differing},
        differing=differing,
        total=len(ids),
        draft=link("alike", kind=chosen.kind, user=chosen.user),
        may_answer=chosen.show is None,
    )


def answer_many(visit: Visit) -> Response:
    given, admin_api = read(visit, _AnsweringMany), visit.caller.admin_api
    ids, approved, missed = dict.fromkeys(map(str, visit.form.getlist("call"))), given.answer == "approve", 0
    if not ids:
        raise ConfigError("No call was ticked, so nothing was answered.")
    for id in ids:
        try:
            admin_api.answer(id, approved, " ".join(given.reason.split()) or None)
        except (Conflict, Forbidden, NotFound):
            missed += not _was_answered_so(visit, id, approved)
    return redirect(link("/inbox", missed=missed, **{"approved" if approved else "rejected": len(ids) - missed}))


def _was_answered_so(visit: Visit, id: str, approved: bool) -> bool:
    """A form that is sent twice has not failed."""
    admin_api = visit.caller.admin_api
    answers = admin_api.escalation(id).answers if admin_api.has_escalation(id) else []
    return any((answer.by, answer.approved) == (visit.caller.name, approved) for answer in answers)


def _key(kind: CallKind) -> str:
    return sha256(to_json(kind))[:20]


def _fields(held: Escalation) -> dict[_Detail, Any]:
    """Give all that the call's own page would say of what will run."""
    about = {
        "Arguments": "They cannot be shown: they were redacted, or erased." if held.arguments is None else None,
        "User": held.user,
        "On behalf of": held.on_behalf_of,
        "Where it runs": held.context,
        "Request": held.prompt,
        "Why it was stopped": held.reason,
        "Needs": str(held.requirement) if held.requirement.groups or held.approvers > 1 else None,
    }
    arguments = {_Detail(name, True): value for name, value in (held.arguments or {}).items()}
    return arguments | {_Detail(name, False): value for name, value in about.items() if value}


PAGES = (
    Page("GET", "/inbox", "approver", inbox),
    Page("GET", "/inbox/alike", "approver", alike),
    Page("POST", "/inbox/alike", "approver", answer_many),
)
