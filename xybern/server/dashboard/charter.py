"""These pages show and change the Charter. A change is first shown with its warnings and a replay."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.responses import Response

from xybern.charter import Charter, exemptions, lint
from xybern.exceptions import CharterError
from xybern.model.admin import Conflict, LogQuery
from xybern.model.names import first_id_at
from xybern.model.replay import Draft
from xybern.model.request import Request
from xybern.server.dashboard import listings
from xybern.server.dashboard.listings import ORIGIN, Remark
from xybern.server.dashboard.rendering import link, paged, read, render
from xybern.server.web.pages import Page, Visit, redirect

_LATEST = 1000  # This many decisions are replayed unasked, since a million take seconds.
_DAYS = {"day": 1, "week": 7, "month": 30}
_REACHES = {
    "latest": f"the latest {_LATEST:,} decisions",
    "day": "the last 24 hours",
    "week": "the last 7 days",
    "month": "the last 30 days",
    "all": "the whole ledger",
}
_BLANK = 'charter: 1\ndefault: escalate\n\nrules:\n  - {id: reading, action: "get_*", then: allow}\n'

Version = Annotated[int, Meta(ge=0, lt=2**31)]


class _Reading(Struct):
    version: Version | None = None
    base: Version | None = None


class _Edit(Struct):
    text: str = ""
    base: Version = 0  # This version was in force when its author began.
    note: str | None = None
    reach: Literal["latest", "day", "week", "month", "all"] = "latest"
    reviewed: Version | None = None  # The review showed the difference from this version.

    def __post_init__(self) -> None:
        self.text = self.text.replace("\r\n", "\n")  # Forms send line ends as CRLF.


def charter(visit: Visit) -> Response:
    admin_api = visit.caller.admin_api
    history = admin_api.charter_history()
    if not history:
        return render(visit, "charter_none.html", reaches=_REACHES)
    version = read(visit, _Reading).version or history[-1].version
    text = admin_api.charter_text(version)
    return render(
        visit,
        "charter.html",
        shown=history[version - 1],
        latest=history[-1].version,
        lines=listings.lines(text),
        runs=listings.difference(admin_api.charter_text(version - 1), text) if version > 1 else [],
        history=paged(visit, history[::-1]),
        reaches=_REACHES,
    )


def edit(visit: Visit) -> Response:
    text, version = _in_force(visit)
    return _editor(visit, _Edit(text or _BLANK, version))


def go_on_editing(visit: Visit) -> Response:
    return _editor(visit, read(visit, _Edit))


def learn(visit: Visit) -> Response:
    version = _in_force(visit)[1]
    draft = visit.caller.admin_api.learn(_after(visit, read(visit, _Edit).reach))
    return _editor(visit, _Edit(draft.text, version, "Drafted from activity"), draft=draft)


def roll_back(visit: Visit) -> Response:
    asked = read(visit, _Reading)
    text, base = visit.caller.admin_api.charter_text(asked.version), asked.base or _in_force(visit)[1]
    return _review(visit, _Edit(text, base, f"Rolled back to version {asked.version}"))


def always(visit: Visit) -> Response:
    """Propose the edit that stops a call from being held. Nothing changes until it is applied."""
    held, (text, version) = (
        visit.caller.admin_api.escalation(visit.request.query_params.get("id", "")),
        _in_force(visit),
    )
    request = Request(held.agent, held.action, held.arguments or {}, user=held.user, target=held.target)
    if held.arguments is not None and (proposed := exemptions.propose(text, request)):
        return _review(visit, _Edit(proposed, version, f"Stop holding calls like {held.id}"))
    raise Conflict(
        f"No edit can be proposed for this call, which `{held.rule}` holds. That is so for a budget, a hand-off,"
        " arguments that are masked or not kept, and a rule that has changed since. Edit the Charter by hand."
    )


def review(visit: Visit) -> Response:
    return _review(visit, read(visit, _Edit))


def apply(visit: Visit) -> Response:
    change = read(visit, _Edit)
    if faults := _faults(visit, change.text):
        return _editor(visit, change, faults)
    try:
        applied = visit.caller.admin_api.apply_charter(
            change.text, change.note, replaces=change.reviewed or change.base
        )
    except Conflict:
        return _review(visit, change)
    return redirect(link("/charter", version=applied.version))


def _editor(visit: Visit, change: _Edit, faults: list[Remark] | None = None, draft: Draft | None = None) -> Response:
    values = {"lines": change.text.split("\n"), "faults": faults or [], "draft": draft}
    return render(visit, "charter_edit.html", 400 if faults else 200, change=change, **values)


def _review(visit: Visit, change: _Edit) -> Response:
    if faults := _faults(visit, change.text):
        return _editor(visit, change, faults)
    admin_api, loaded = visit.caller.admin_api, Charter.parse(change.text, ORIGIN)
    text, version = _in_force(visit)
    return render(
        visit,
        "charter_review.html",
        200 if version == change.base else 409,
        change=change,
        version=version,
        meanwhile=admin_api.charter_history()[change.base : version],
        runs=listings.difference(text, change.text),
        tests=len(loaded.tests),
        warnings=[Remark.parse(warning) for warning in lint.warnings(loaded, lint.tools_of(admin_api.agents()))],
        replay=admin_api.replay(change.text, _after(visit, change.reach)),
        reaches=_REACHES,
    )


def _faults(visit: Visit, text: str) -> list[Remark]:
    """Say why it cannot be applied: it must load, and pass its own tests."""
    try:
        loaded = Charter.parse(text, ORIGIN)
    except CharterError as error:
        return [Remark.parse(line) for line in str(error).split("\n")]
    return [
        Remark(step.line, f"this test expects {step.expect}, and gets {got.verdict} ({got.rule}: {got.reason})")
        for step, got in visit.caller.admin_api.test_charter(loaded)
        if got.verdict != step.expect
    ]


def _in_force(visit: Visit) -> tuple[str, int]:
    state = visit.caller.admin_api.state()
    return state.charter or "", state.charter_version


def _after(visit: Visit, reach: str) -> str | None:
    if reach == "latest":
        return visit.caller.admin_api.id_back(LogQuery(), _LATEST)
    return first_id_at(datetime.now(UTC) - timedelta(_DAYS[reach])) if reach in _DAYS else None


PAGES = (
    Page("GET", "/charter", "agent", charter),
    Page("GET", "/charter/edit", "admin", edit),
    Page("POST", "/charter/edit", "admin", go_on_editing),
    Page("POST", "/charter/learn", "admin", learn),
    Page("POST", "/charter/roll-back", "admin", roll_back),
    Page("POST", "/charter/always", "admin", always),
    Page("POST", "/charter/review", "admin", review),
    Page("POST", "/charter/apply", "admin", apply),
)
