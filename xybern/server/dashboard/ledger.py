"""These pages show, verify and export the ledger, and set how long its content is kept."""

import re

from msgspec import Struct
from starlette.responses import Response

from xybern.exceptions import ConfigError
from xybern.ledger import auditor
from xybern.ledger.checkpoint import BadEvidence
from xybern.model.evidence import Verification, retention_in_words
from xybern.model.reports import DAY
from xybern.server.dashboard.rendering import download, read, render
from xybern.server.web.pages import Page, Visit, redirect

_CHECKPOINT = re.compile(r"\S+\n\d+\n(.+\n)+(\n\N{EM DASH} \S+ \S+)+")


class _Retention(Struct):
    days: float | None = None


def show(visit: Visit, result: Verification | None = None) -> Response:
    admin_api = visit.caller.admin_api
    try:
        head = admin_api.ledger_head()
    except BadEvidence:
        return render(visit, "ledger.html", head=None, result=result or admin_api.verify_ledger())
    days = f"{head.retention / DAY:g}" if head.retention else ""
    return render(visit, "ledger.html", head=head, result=result, days=days, kept=retention_in_words(head.retention))


def verify(visit: Visit) -> Response:
    return show(visit, auditor.verify_workspace(visit.caller.admin_api, None, _pasted(visit.field("checkpoint"))))


def retain(visit: Visit) -> Response:
    days = read(visit, _Retention).days
    visit.caller.admin_api.retain(None if days is None else days * DAY)
    return redirect("/ledger")


def export(visit: Visit) -> Response:
    return download("ledger.jsonl", auditor.exported(visit.caller.admin_api))


def checkpoint(visit: Visit) -> Response:
    head = visit.caller.admin_api.ledger_head()
    return download(f"checkpoint-{head.records}.txt", [head.checkpoint.encode()])


def receipt(visit: Visit) -> Response:
    id, checkpoint = visit.request.path_params["id"], _pasted(visit.request.query_params.get("checkpoint", ""))
    return download(f"receipt-{id}.json", [visit.caller.admin_api.receipt(id, checkpoint).encode()])


def _pasted(text: str) -> str | None:
    note = text.replace("\r\n", "\n").strip()
    if note and not _CHECKPOINT.fullmatch(note):
        raise ConfigError(
            "That is not a checkpoint, so nothing was checked. Paste the whole of one, with its signature."
        )
    return note + "\n" if note else None


PAGES = (
    Page("GET", "/ledger", "approver", show),
    Page("POST", "/ledger/verify", "approver", verify),
    Page("POST", "/ledger/retention", "admin", retain),
    Page("GET", "/ledger/export", "approver", export),
    Page("GET", "/ledger/checkpoint", "approver", checkpoint),
    Page("GET", "/ledger/receipts/{id}", "approver", receipt),
)
