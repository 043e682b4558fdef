"""Ledgers to tamper with, and ways to check them."""

import io
import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from xybern.ledger import auditor
from xybern.ledger.offline import verify_file
from xybern.model.decided import entry_of
from xybern.model.evaluation import Evaluation
from xybern.model.names import first_id_at, record_id
from xybern.model.record import content_of
from xybern.model.request import Request
from xybern.values.form import encode
from xybern.workspace import ingest
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.embedded import open_embedded

AWKWARD = {
    "text": 'é 漢 😀 \u2028 \u202e \x85 \x7f \x00 \x1b \n "quoted" \\ /',
    "numbers": [1.0, -0.0, 0.1, 1e-5, 1.5e-7, 1e15, 1e16, 1.25e300, 2**70, -3],
    "position": 3,
    "proof": "00",
    "nested": {"z": None, "a": [True, {}], "é": {"position": 1, "salt": "x"}, "😀": 1, "\uffee": 2},
}

# A program that makes one call for each of its arguments.
PAYER = """
    import sys, xybern
    for note in sys.argv[1:]:
        xybern.authorize("pay", {"note": note}, agent="billing")
"""


def admin_api_at(home):
    return WorkspaceAdmin(open_embedded(str(home)), "ana")


def decision(arguments, days_ago=0, prompt=None):
    moment = datetime.now(UTC) - timedelta(days=days_ago)
    id = first_id_at(moment) + record_id()[18:]
    request = Request("billing", "pay", arguments, id, moment.timestamp(), "ses_1", "chn_1", 1, "bo", prompt=prompt)
    request = replace(request, content=content_of(arguments, encode(arguments), prompt))
    return entry_of(request, Evaluation("allow", "default", "It is allowed"))


def record(admin_api, *lines):
    """As a journal would deliver them."""
    with admin_api.workspace.writing() as tx:
        ingest.ingest(tx, lines)


def payments(admin_api, count, days_ago=0):
    entries = [decision({"amount": 100 + number}, days_ago) for number in range(count)]
    record(admin_api, *entries)
    return [entry.record.id for entry in entries]


def export_of(admin_api):
    return b"".join(auditor.exported(admin_api))


def check(data, key, earlier=None):
    return verify_file(io.BytesIO(data), key, earlier, lambda done, total: None)


def edited(line, **fields):
    """Through another JSON library. None removes a field."""
    return json.dumps({k: v for k, v in (json.loads(line) | fields).items() if v is not None}).encode()


def files_holding(folder, text):
    """In another process, since closing a database's file here would drop this process's locks on it."""
    program = (
        "import sys, pathlib\nfor p in pathlib.Path(sys.argv[1]).rglob('*'):\n"
        "    if p.is_file() and sys.argv[2].encode() in p.read_bytes(): print(p.name)"
    )
    command = [sys.executable, "-S", "-c", program, folder, text]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
