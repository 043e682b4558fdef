"""What a new user gets wrong, and what they are told."""

import json
import re

import pytest

import xybern as sdk
from tests.server.servers import free_port
from tests.support import python, rules, script, xybern
from xybern import auto, config
from xybern.config import logins


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("settings.json", config.saved_settings),
        ("credentials.json", logins.saved),
        ("cli-key.json", logins.saved_cli_key),
    ],
)
def test_saved_files_say_their_format_and_survive_an_editor(home, name, read):
    config.set_machine_mode(str(home), "enforce")
    logins.save(str(home), logins.Login("https://a.example", "xb_a"), logins.CliKey("xb_b", 1.0))
    before, fields = read(str(home)), json.loads((home / name).read_text())
    assert fields["version"] == 1
    (home / name).write_text(json.dumps(fields | {"version": "1"}), encoding="utf-8-sig")
    assert read(str(home)) == before
    (home / name).write_text('{"version": 2, "other": "fields"}')
    with pytest.raises(sdk.ConfigError, match="newer version"):
        read(str(home))


@pytest.mark.faulty
def test_an_outage_is_told_in_plain_words(capfd):
    url = f"http://127.0.0.1:{free_port()}"
    auto.connect(mode="enforce", base_url=url, api_key="xb_any")
    with pytest.raises(sdk.XybernUnavailable) as refusal:
        sdk.authorize("pay")
    assert refusal.value.reason == f"The server at {url} cannot be reached (Connection refused)"
    assert f"An action could not be decided: {refusal.value.reason}" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("line", "code", "advice"),
    [
        ("stauts", 2, "`xybern status`?"),
        ("approve esc_1", 2, "`xybern approvals approve`?"),
        ("help", 2, "`xybern --help`?"),
        ("charter apply", 2, "`xybern charter init`"),
        ("charter rollback 9", 1, "`xybern charter history`"),
        ("log --agent nobody", 0, "No decision matches"),
        ("keys list --workspace tpyo", 2, "no workspace named tpyo"),
        ("ledger verify export.jsonl", 2, "Give --key"),
        ("login --url http://127.0.0.1:{port}", 1, "`xybern serve` is running"),
    ],
)
def test_a_mistake_is_told_with_what_to_do(line, code, advice):
    script("", "export.jsonl")
    done = xybern(*line.format(port=free_port()).split(), check=False)
    assert done.returncode == code
    assert advice in done.stdout + done.stderr


def test_stopping_a_name_that_was_never_seen_warns(govern):
    govern()
    session = sdk.authorize("order", agent="Buyer").session
    assert "Did you mean buyer?" in xybern("revoke", "buyr").stderr
    assert "No session" in xybern("kill", session[:-1]).stderr
    assert xybern("revoke", "BUYER").stderr == xybern("kill", session).stderr == ""


def test_explaining_says_which_agent_it_assumed():
    script(rules(""), "charter.yaml")
    assert "--agent" in xybern("charter", "explain", "pay").stderr
    assert xybern("charter", "explain", "pay", "--agent", "billing").stderr == ""


def test_an_ascii_terminal_gets_ascii_and_a_charter_stays_utf_8(govern):
    text = rules("rules: [{action: water, then: escalate, reason: Süd}]")
    govern(text)
    govern.admin_api.apply_charter(text, None)
    with pytest.raises(sdk.PolicyEscalated):
        sdk.authorize("water")
    for command in (["log"], ["approvals", "list"]):
        assert r"S\xfcd" in xybern(*command, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert xybern("charter", "show", env={"PYTHONIOENCODING": "cp1252"}).stdout == text


def test_the_shell_completes_commands_files_and_held_actions(govern):
    govern(rules("rules: [{action: pay, then: escalate}]"))
    with pytest.raises(sdk.PolicyEscalated) as held:
        sdk.authorize("pay")

    def completed(line):
        typed = {"_XYBERN_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return python("from xybern.cli import main; main(prog_name='xybern')", env=typed).stdout.strip()

    assert completed("xybern cha") == "plain,charter"
    assert completed("xybern charter apply ru") == completed("xybern run python ru") == "file,ru"
    assert completed("xybern approvals approve e") == f"plain,{held.value.escalation_id}"


@pytest.mark.parametrize(("command", "unneeded"), [("--help", r"msgspec|xybern\.cli\."), ("status", "yaml|rich")])
def test_commands_import_only_what_they_need(command, unneeded):
    source = f"import sys, xybern.cli; xybern.cli.main([{command!r}], standalone_mode=False); print(*sys.modules)"
    assert not [name for name in python(source).stdout.splitlines()[-1].split() if re.match(unneeded, name)]
