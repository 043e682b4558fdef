"""What leaves a process, and where it goes."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

import xybern
from tests.support import eventually, python, rules
from xybern.client import signing
from xybern.model.admin import LogQuery

CHARTER = rules("""
    actions: {read: {labels: [untrusted]}}
    rules:
      - {action: read, unless: {args.path: {under: .}}, then: block}
      - {action: mail, unless: {args.to: {in_prompt: true}}, then: escalate}
      - {action: send, when: {session.labels: {has: untrusted}}, then: block}
      - {action: wipe, when: {args.host: {like: "*"}}, then: terminate}
    budgets: [{action: pay, sum: args.amount, max: 100000}]
""")


def work(remote):
    calls = [
        ("read", {"path": "PRIVATE.txt"}),
        ("read", {"path": "/PRIVATE"}),
        ("mail", {"to": "PRIVATE@corp.example", "password": "PRIVATE"}),
        ("send", {"PRIVATE key": ["PRIVATE"]}),
        ("pay", {"amount": 4321.5, "iban": "PRIVATE"}),
        ("huge", {"text": "PRIVATE" * 5_000_000}),
        ("wipe", {"host": "PRIVATE"}),
    ]
    with xybern.session("A PRIVATE request"):
        for name, arguments in calls:
            with suppress(xybern.PolicyBlocked):
                remote.call(name, **arguments)
    eventually(lambda: len(remote.log()) == len(calls))
    return b"".join(sent.path.encode() + json.dumps(sent.headers).encode() + sent.body for sent in remote.relay.sent)


@pytest.mark.parametrize("options", [{"mode": "enforce", "redact": True}, {"mode": "observe"}])
def test_no_argument_or_prompt_is_sent_but_a_budgets_amount(remote, options):
    remote(CHARTER, **options)
    sent = work(remote)
    assert b"private" not in sent.lower()
    assert (b"4321.5" in sent) == (options["mode"] == "enforce")
    assert [d.verdict for d in remote.log()] == ["allow", "block", "escalate", "block", "allow", "block", "terminate"]
    assert all(d.arguments is None and d.basis == "client" for d in remote.log())


def test_an_approver_is_shown_nothing_of_a_redacted_call(remote):
    remote(CHARTER, redact=True)
    with xybern.session("A PRIVATE request"), pytest.raises(xybern.PolicyEscalated):
        remote.call("mail", to="PRIVATE@corp.example")
    [held] = remote.team.admin_api.pending()
    assert (held.action, held.arguments, held.prompt, held.context) == ("mail", None, None, {})


def test_without_redaction_they_are(remote):
    remote(CHARTER, mode="observe", redact=False)
    assert b"PRIVATE.txt" in work(remote)
    assert remote.log()[2].arguments == {"to": "PRIVATE@corp.example", "password": "[masked]"}


@pytest.mark.faulty
def test_a_fault_quotes_no_argument_to_the_server(remote, monkeypatch):
    def fail(self, agent, arguments):
        raise ValueError(arguments)

    monkeypatch.setattr(signing.Signing, "fingerprint", fail)
    remote(CHARTER, redact=True)
    with pytest.raises(xybern.XybernUnavailable):
        remote.call(amount=1, iban="PRIVATE")
    assert eventually(remote.log)[0].reason == "ValueError"


def test_a_workspace_that_forbids_the_edge_decides_for_itself(remote):
    remote.team.admin_api.set_edge(False)
    remote(decide="edge")
    remote.call()
    assert len(remote.relay.requests("/decisions")) == 1 and remote.log()[0].basis is None


def test_a_new_charter_decides_the_very_next_call_with_its_own_facts(remote):
    remote.relay.on("/watch", lambda sent: remote.relay.hang(sent) if json.loads(sent.body)["wait"] else None)
    remote()
    remote.call()
    remote.team.admin_api.apply_charter(CHARTER, None)
    remote.call("read", path="notes.txt")
    with pytest.raises(xybern.PolicyBlocked):
        remote.call("read", path="/etc/passwd")


def test_records_that_a_server_will_never_take_hold_up_no_others(remote, home, capfd):
    remote.team.key(agents=["reserved"])
    remote(mode="observe")
    for agent, action in [("a", "first"), ("a", "x" * 2000), ("reserved", "refused"), ("a", "last")]:
        xybern.authorize(action, agent=agent)
    eventually(lambda: len(remote.log()) == 2 and not list(home.glob("journal/*/*.v1.jsonl")))
    assert [decision.action for decision in remote.log()] == ["first", "last"]
    [rejected] = home.glob("journal/*/rejected.jsonl")
    assert "refused" in rejected.read_text() and "reserved to another key" in capfd.readouterr().err


def test_a_journal_goes_only_to_its_own_workspace_and_outlasts_its_key(remote, servers):
    team, other = remote.team, servers.Team(remote.team.servers)
    lost = team.admin_api.create_key("agent", None, None, None)
    team.admin_api.revoke_key(lost.key.id)
    python("import xybern; xybern.authorize('waiting')", env=team.env(lost.secret) | {"XYBERN_MODE": "observe"})
    python("import xybern; xybern.authorize('theirs')", env=other.env())
    python("import xybern; xybern.authorize('embedded')")
    python("import xybern; xybern.authorize('later')", env=team.env())

    assert eventually(lambda: len(remote.log()) == 2) and [d.action for d in remote.log()] == ["waiting", "later"]
    assert [decision.action for decision in other.admin_api.log(LogQuery())] == ["theirs"]


def test_each_kind_of_process_imports_only_its_own_kind_of_workspace(remote):
    remote.team.admin_api.apply_charter(CHARTER, None)
    program = """
        import sys, xybern
        from xybern import auto
        auto.connect(mode="enforce", timeout=60)
        xybern.authorize("pay", {"amount": 1})
        print([name for name in ("sqlite3", "urllib3", "ssl", "xybern.client") if name in sys.modules])
    """
    assert python(program, env=remote.team.env()).stdout == "['ssl', 'xybern.client']\n"
    Path("charter.yaml").write_text(CHARTER)
    assert python(program).stdout == "['sqlite3']\n"
