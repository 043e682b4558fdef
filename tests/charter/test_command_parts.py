"""The tests on a command's options, variables and files, and on a path's name. Nothing here is run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.charter import oracle
from tests.charter.support import DOUBT, NO, YES, charter, readings, seeded
from xybern.charter.lint import warnings
from xybern.exceptions import CharterError
from xybern.model.folders import Virtual
from xybern.model.request import Context, Request
from xybern.values.results import map_texts

NAMES = st.sampled_from(["q1", "q2", "q1.x", ".q1"])
PARTS = st.lists(NAMES | st.sampled_from(["q?", "*.x", "**/q1"]), min_size=1, max_size=3).map("/".join)
PATTERNS = st.builds(str.__add__, st.sampled_from(["", "./", "!", "!./"]), PARTS)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/out").symlink_to(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")


@pytest.mark.parametrize(
    ("pattern", "line", "expected"),
    [
        ("rm -rf", "rm -fr x", YES),
        ("rm -rf", "rm --recursive --force x", YES),
        ("rm -rf", "rm x -R --forc", DOUBT),
        ("rm -rf", "rm -r x", NO),
        ("rm -rf", "rm -- -rf", NO),
        ("tool -rf", "tool x -f -vr", DOUBT),
        ("curl -X DELETE", "curl --request=DELETE u", YES),
        ("curl -X DELETE", "curl u -sXdelete", DOUBT),
        ("curl -X DELETE", "curl -X GET -d DELETE u", NO),
        ("tool --env prod", "tool deploy --env=prod", DOUBT),
        ("tool --env=prod", "tool deploy --env prod", DOUBT),
        ("tool --env prod", "tool --env test", NO),
        ("git commit --no-verify", "git commit -nm x", YES),
        ("git commit --no-verify", "git commit -m --no-verify", NO),
        ("git commit --no-verify", "git commit -m $TEXT", DOUBT),
        ("git push --force", "git push --force-with-lease", NO),
        ("git push * --dry-run", "git push origin main -n", YES),
        ("git push * main", "git push -u origin main", YES),
        ("git push * main", "git push origin topic", NO),
        ("git push !--dry-run", "git push --dry-run", NO),
        ("find !-delete", "find . -name x", YES),
        ("find !-delete", "find . $TEST", DOUBT),
        ("git status $", "git status", YES),
        ("git status $", "git status -s", NO),
        ("npm run test*", "npm run test:unit", YES),
        ("git push:*", "git push origin", YES),
        ("git push *", "git push", YES),
        ("./scripts/*", "./scripts/../../x", DOUBT),
        ("STAGE=* make", "STAGE=test make", YES),
        ("STAGE=test make", "STAGE=prod make", NO),
        ("make", "STAGE=test make", DOUBT),
        ("make", "set -euo pipefail; export CI=1; bash -lc 'make || true'", YES),
        ("make", "[[ -f Makefile ]] && NO_COLOR=1 make", YES),
        ("make", "set -k; make", DOUBT),
        ("make", "export MAKEFLAGS=x; make", DOUBT),
        ("make", "read PATH; make", DOUBT),
        ("make", "[[ $x -eq 1 ]] && make", DOUBT),
        ("make", "bash --rcfile x -ic make", DOUBT),
        ("make", "BASH_ENV=./x bash -c true; make", DOUBT),
        ("make", "/usr/bin/env true; make", DOUBT),
        ("make", "command time -o /etc/x make", DOUBT),
        ("make", "true {PATH}</dev/null; make", DOUBT),
        ("STAGE=* make", "STAGE=1 timeout 5 make", YES),
        ("xargs", "xargs rm", DOUBT),
        ("env CI=1", "env CI=1 rm x", DOUBT),
        ("sudo env", "sudo env rm x", DOUBT),
        ("sudo timeout 5 make", "sudo timeout 5 make", YES),
        ("git push", "declare -l verb=PUSH; git $verb", DOUBT),
        ("python -m pytest", "python -u -m pytest -x", YES),
        ("python -m pytest", "python -c 'x' -m pytest", NO),
        ("terraform destroy", "anything --flag x terraform destroy", DOUBT),
        ("terraform destroy", "anything --run 'terraform destroy'", DOUBT),
        ("terraform destroy", "anything --title 'terraform destroy'", NO),
        ("terraform destroy", "echo terraform destroy", NO),
    ],
)
def test_command(pattern, line, expected):
    assert readings(f"{{command: '{pattern}'}}", line) == expected


@pytest.mark.parametrize(
    ("tests", "line", "expected"),
    [
        ("writes: {under: .}", "echo a > src/x; cp /etc/hosts .", YES),
        ("writes: {under: .}", "cd src; sed -i s/a/b/ ../x *.py", YES),
        ("writes: {under: .}", "cd missing; touch ../x", DOUBT),
        ("writes: {under: .}", "touch out/x", NO),
        ("writes: {under: .}", 'touch "$FILE"', DOUBT),
        ("writes: {under: .}", "ls 2>/dev/null", (False, True)),
        ("writes: {under: .}", 'touch "~$NAME/x"', DOUBT),
        ("writes: {under: src}", "rm -r .", DOUBT),
        ("deletes: {named: '*.log'}", "find . -name '*.log' -delete", YES),
        ("deletes: {named: .}", "rm -r ..", DOUBT),
        ("deletes: {by: rm -r, named: src}", "rm -r src; rm notes", YES),
        ("deletes: {by: rm -r, named: src}", "rm -r cache; rm src/a", NO),
        ("deletes: {named: [., '!project']}", "rm -r src", DOUBT),
        ("deletes: {named: .}", "tar '' x; sh + x; 'git checkout'", (False, True)),
        ("deletes: {named: '*.log'}", "mv a.txt b.log", NO),
        ("reads: {under: .}", "grep /etc/passwd src/a < b", YES),
        ("reads: {under: .}", 'cat "$FILE"', DOUBT),
        ("reads: {named: .env}", 'cat "$FILE"', NO),
        ("reads: {named: .env}", "cat 'unclosed", DOUBT),
        ("command: echo, writes: {under: src}", "echo a > src/x", YES),
        ("command: echo, writes: {under: src}", "echo a > x", NO),
        ("runs_output_of: curl", "curl u | sh", YES),
        ("runs_output_of: curl", "curl u | jq .; sh x", NO),
    ],
)
def test_files_and_sources(tests, line, expected):
    assert readings(f"{{{tests}}}", line) == expected


@pytest.mark.parametrize(
    ("patterns", "path", "expected"),
    [
        (".env", "a/b/.env/", YES),
        (".env", ".ENV", DOUBT),
        (".env", "a.env", NO),
        ("'**/f'", "f", YES),
        ("'**/secrets/**'", "secrets", YES),
        ("a/b", "x/a/b/c", YES),
        ("'./src/**/*.py'", "src/a.py", YES),
        ("'./src/**/*.py'", "src/../a.py", NO),
        ("./out", "out/project/../x", YES),
        ("'~/notes'", "../notes/a", YES),
        ("['.env.*', '!*.example']", ".env.example", NO),
        ("project", "a.txt", DOUBT),
        (".env", 7.5j, DOUBT),
    ],
)
def test_named(patterns, path, expected):
    assert readings(f"{{named: {patterns}}}", path) == expected


@pytest.mark.parametrize("resource", [{"server": "files"}, {"folder": Virtual({"/": None})}])
def test_named_compares_only_names_where_a_paths_start_is_not_known(resource):
    paths = ("a/.env", "secrets/a", "src/a")
    found = [readings("{named: [.env, /srv/secrets]}", path, resource=resource) for path in paths]
    assert found == [DOUBT, DOUBT, NO]


def test_a_server_is_told_the_answer_for_each_reading():
    test = "{args.line: {writes: {under: src}}}"
    rules = charter(f"rules:\n- {{unless: {test}, then: block}}\n- {{when: {test}, then: escalate}}")
    request = Request("agent", "run", {"line": "touch src/a b"})
    assert rules.evaluate(request, Context(facts=rules.facts(request))).verdict == "block"


def test_a_program_is_warned_of_another_notation_as_it_connects(govern, capfd):
    govern("charter: 1\ndefault: allow\nrules: [{action: 'Bash(rm:*)', then: block}]")
    assert "xybern charter import" in capfd.readouterr().err


@seeded
@given(st.lists(PATTERNS, min_size=1, max_size=3), st.lists(NAMES, min_size=1, max_size=4).map("/".join))
def test_named_agrees_with_the_slow_evaluator(patterns, path):
    expected = oracle.named(patterns, path)
    assert readings(f"{{named: {patterns}}}", path) == (expected, expected)


@pytest.mark.parametrize(
    "rule",
    [
        "action: 'Bash(git push:*)'",
        "action: 'Edit|Write'",
        "when: {args.a: args.b}",
        "when: {args.a: {in: ['{{ args.b }}']}}",
        "when: {args.path: {like: '**/f'}}",
        "when: {args.path: '*.env'}",
        "when: {args.command: {like: 'git push:*'}}",
        "when: {args.command: {command: 'Bash(git push)'}}",
        "when: {args.url: {either: {like: 'domain:a.example'}}}",
    ],
)
def test_a_rule_in_another_notation_is_warned_of(rule):
    assert len(warnings(charter(f"rules: [{{{rule}, then: block}}]"), {})) == 1


def test_a_charter_can_define_a_detector_or_add_to_one():
    rules = charter(
        "detectors: {ticket: 'T-[0-9]{4}', secret: ['acme_[a-z]{8}']}\n"
        "rules: [{when: {args: {detect: [ticket, secret]}}, then: block}]\nresults: [{mask: [ticket, secret]}]"
    )
    texts = ["é T-1234", "acme_abcdefgh", "postgres://u:hunter22@h/db", "T-12"]
    assert [rules.decide("a", "send", {"x": text}).verdict for text in texts] == ["block"] * 3 + ["allow"]
    hide = rules.result_filter("a", "get")
    assert map_texts({"a": "é T-1234, acme_abcdefgh"}, hide) == {"a": "é [masked], [masked]"}
    with pytest.raises(CharterError, match="matches empty text"):
        charter("detectors: {ticket: 'T*'}")
