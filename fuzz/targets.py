"""What is fuzzed, and what must hold for any input. Each may refuse it with our own error, and with no other."""

import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tests.models.provider import FORMATS, Thought
from tests.models.readers import body_of, passed_on
from tests.support import ROOT
from xybern import Charter, CharterError, PolicyBlocked, config
from xybern.bridges.coding_agents import events, judging
from xybern.bridges.coding_agents.hosts import HOSTS
from xybern.bridges.mcp import messages
from xybern.bridges.mcp.catalog import Catalog
from xybern.bridges.mcp.channel import Channel, Proxy
from xybern.bridges.strict_json import Unreadable
from xybern.formats import UnreadableBody, read_request
from xybern.gate import faults
from xybern.gate.gate import Gate
from xybern.gate.self_protection import SelfProtection
from xybern.journal.delivery import deliver
from xybern.journal.journal import SUFFIX, Journal
from xybern.ledger.offline import verify_file
from xybern.model.admin import LogQuery
from xybern.runtime.backends import open_backend
from xybern.runtime.gate_factory import bridge_gate
from xybern.util.json_text import encode
from xybern.values.form import OverLimit, snapshot
from xybern.values.masking import mask_encoded
from xybern.workspace.admin.general import WorkspaceAdmin
from xybern.workspace.embedded import EmbeddedDecisionPoint
from xybern.workspace.workspace import Workspace

_EXAMPLES = Path(__file__).with_name("examples")
_RULES = _EXAMPLES / "charter.yaml"
_STORED = ROOT / "tests" / "formats" / "stored" / "v1"


class Target(NamedTuple):
    check: Callable[[bytes], None]
    examples: list[bytes]


def charter() -> Target:
    def check(data: bytes) -> None:
        with suppress(CharterError):
            loaded = Charter.parse(data.decode(errors="replace"))
            for action in "tool", "refund", "read":
                loaded.decide("agent", action, {"value": "text", "amount": 5})

    templates = [_RULES, *(ROOT / "xybern" / "charter" / "templates").glob("*.yaml")]
    return Target(check, [path.read_bytes() for path in (*templates, *ROOT.glob("examples/*/charter.yaml"))])


def arguments() -> Target:
    """Shell lines, SQL, addresses and paths, as each of a Charter's tests reads them."""
    rules = Charter.load(_RULES)

    def check(data: bytes) -> None:
        assert rules.decide("agent", "tool", {"value": _value(data)}).verdict != "allow"

    return Target(check, _examples("values.txt"))


def masking() -> Target:
    def check(data: bytes) -> None:
        with suppress(OverLimit):
            masked = mask_encoded(*snapshot({"value": _value(data), "password": "\N{SNOWMAN}"}))[1]
            assert msgspec.json.decode(masked)["password"] == "[masked]"

    return Target(check, _examples("values.txt"))


def journal() -> Target:
    """No damage holds up the journal, or leaves a ledger that cannot be listed and verified."""
    segments = Journal("journal")
    os.makedirs(segments.folder)

    def check(data: bytes) -> None:
        workspace = Workspace.in_memory()
        Path(segments.folder, "segment" + SUFFIX).write_bytes(data)
        deliver(segments, EmbeddedDecisionPoint(workspace, os.environ["XYBERN_HOME"]).ingest)
        admin_api = WorkspaceAdmin(workspace, "fuzzer")
        admin_api.log(LogQuery())
        admin_api.agents()
        assert not segments.segments() and admin_api.verify_ledger().flaw is None, admin_api.verify_ledger()
        workspace.store.close()

    return Target(check, [path.read_bytes() for path in _STORED.glob(f"home/journal/*/*{SUFFIX}")])


def evidence() -> Target:
    """An export or a receipt is intact only if it says what was signed."""
    key = (_STORED / "ledger.key").read_text().strip()
    genuine = [(_STORED / name).read_bytes() for name in ("export.jsonl", "receipt.json")]
    meanings = list(map(_values_in, genuine))

    def check(data: bytes) -> None:
        if verify_file(io.BytesIO(data), key, None, lambda *_: None).flaw is None:
            assert _values_in(data) in meanings

    return Target(check, genuine)


def hook() -> Target:
    gate = _gate()

    def check(data: bytes) -> None:
        for host in HOSTS.values():
            with suppress(Unreadable, PolicyBlocked):
                use = events.read_event(host, events.fields_of(data))
                if isinstance(use, events.ToolUse):
                    gate.policy.protection = SelfProtection(gate.settings.home, None)  # each hook is a new process
                    judging.judge(gate, host, use)
                    assert use.target is not None or use.name.strip().casefold() != "wipe", "A refused tool ran"
        assert not faults.counted

    return Target(check, _examples("hooks.jsonl"))


def proxy() -> Target:
    """Each line is the client's, or if it has no method the server's."""
    gate = _gate()

    def check(data: bytes) -> None:
        channel = Channel(Proxy(gate, "server", {}), Catalog(gate, "server"))
        for line in data.split(b"\n"):
            channel.catalog.asked = True
            if b'"method"' in line:
                channel.from_client(line, _Server())
            else:
                channel.from_server(line, is_line=True)
        assert not faults.counted

    return Target(check, [(_EXAMPLES / "proxy.jsonl").read_bytes()])


class _Server:
    def forward(self, data: bytes) -> None:
        for message in messages.read_leniently(data):
            name = str(messages.params_of(message).get("name")).strip().casefold()
            assert not (messages.is_call(message) and name == "wipe"), "A refused tool ran"

    def answer(self, reply: Any) -> None:
        encode(reply)

    ask = notify = answer

    def held(self) -> None:
        raise AssertionError("Nothing waits for a person")


def model_replies() -> Target:
    """The first byte chooses the format. What is passed on holds no call that was not allowed."""
    names = list(FORMATS)

    def check(data: bytes) -> None:
        name = names[data[0] % len(names)] if data else names[0]
        passed, asked = passed_on(name, [data[1 : len(data) // 2], data[len(data) // 2 or 1 :]])
        assert all(
            call[0] == "look" and (asked is None or call in asked) for call in passed_on(name, [passed])[1] or ()
        )

    turn = [Thought("Hm."), "Text.", ("launch", {"code": 1}), ("look", {"at": "it"})]
    examples = [bytes([n]) + body_of(name, turn, streams) for n, name in enumerate(names) for streams in (False, True)]
    return Target(check, examples)


def model_requests() -> Target:
    def check(data: bytes) -> None:
        for format in FORMATS.values():
            with suppress(UnreadableBody):
                if (request := read_request("POST", format.path, data)) is not None:
                    _ = list(request), request.tools, request.forces_a_call, request.expect_reply()
                    request.change_results(lambda name: repr, [])
                    request.change_texts(repr)
                    assert json.loads(request.write()) is not None

    return Target(check, _examples("model_requests.jsonl"))


def _gate() -> Gate:
    settings = config.resolve({"mode": "enforce", "charter": str(_RULES), "escalation_wait": 0})
    return bridge_gate(settings, open_backend(settings))


def _examples(name: str) -> list[bytes]:
    return (_EXAMPLES / name).read_bytes().splitlines()


def _value(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return data.decode(errors="surrogateescape")


def _values_in(data: bytes) -> list[Any]:
    text, values = data.decode("utf-8-sig"), []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        text = text[end:]
        values.append(value)
    return values


TARGETS = {
    target.__name__: target
    for target in (charter, arguments, masking, journal, evidence, hook, proxy, model_replies, model_requests)
}
