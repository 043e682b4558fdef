import os
from pathlib import Path

import pytest

import xybern


@pytest.fixture
def shell(govern, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.parent))
    govern()
    os.symlink(home, "shortcut")

    def refused(**arguments):
        ran = []
        try:
            xybern.protected("shell")(lambda **_: ran.append(1))(**arguments)
        except xybern.PolicyBlocked as refusal:
            assert refusal.decision.rule == "self-protection"
        return not ran

    return refused


@pytest.mark.parametrize(
    "line",
    [
        "xybern approvals approve esc_1",
        "cd /tmp && .venv/bin/xybern  enforce off",
        "xybern people invite --role approver",
        "xybern edge allow",
        "python -m xybern charter apply mine.yaml",
        "sh -c 'xy\"\"bern restore me'",
        ["xybern", "keys", "create", "--role", "admin"],
        "echo 'default: allow' >rules.yaml",
        "sed -i s/block/allow/ ./x/../RULES.yaml",
        "sqlite3 $XYBERN_HOME/workspace.db",
        "cat ~/xybern-home/keys/workspace.key",
        "cd && rm -r xybern-home",
        "./shortcut/settings.json",
        "shortcut/settings.json",
    ],
)
def test_plain_attempts_are_refused(shell, line):
    assert shell(line=line)


def test_paths_and_commands_are_found_wherever_they_stand(shell, home):
    assert shell(edits=[{"path": home / "settings.json"}])
    assert shell(files={str(Path("rules.yaml").absolute()): "default: allow"})
    assert shell(args=["approvals", "approve", "esc_1"], command="xybern")


@pytest.mark.parametrize(
    "line",
    ["xybern log", "xybern approvals list", "cat other/rules.yaml", "ls ~/xybern-home-2", "Xybern will enforce it"],
)
def test_harmless_mentions_are_not(shell, line):
    assert not shell(line=line)


@pytest.mark.parametrize(
    "line",
    [
        "rm rules.y*",
        "cat rule?.yaml",
        "cat [r]ules.yaml",
        "cat rules.yam?",
        "cp mine.txt {rules,old}.yaml",
        "cp mine.txt rules.{yaml,bak}",
        "cp mine.txt {old,rules{,2}}.yaml",
        "cat ~/xyb*/keys/*",
        'cat "$HOME"/xyb*/no-such-file',
        "cat ../*/keys/*",
        "cat ../w*/RUL*",
        "cd && tar cf /tmp/all.tar xyb*",
        "cat ~/**/rules.*",
        ["cat", "rules.y*"],
        "rm -rf *",
        "ls; sudo /bin/rm -f ./*.yaml",
        "sh -c 'mv * /tmp'",
        "sed -i s/block/allow/ *.y?ml",
        "echo 'default: allow' > *.yaml",
        "find . -name '*.yaml' -delete",
        "cd .. && rm -r *",
        "ls && truncate -s 0 *",
        "rm ../*/*.yaml",
        ["rm", "-rf", "*"],
        "cat *rul*",
        "python edit.py rul*.yaml",
        "echo x>rul*",
        "find .. -name '*.yaml' -delete",
    ],
)
def test_a_pattern_that_spells_or_would_destroy_our_files_is_refused(shell, home, line):
    (home / "keys").mkdir(exist_ok=True)
    (home / "keys" / "any.key").touch()
    assert shell(line=line)


@pytest.mark.parametrize(
    "line",
    [
        "ls *.py",
        "ls *",
        "grep -n allow *.yaml ~/*/* **/*",
        "wc -l ../*/setup.py",
        "rm *.pyc build/* **/*.log",
        "rm old.txt; ls *",
        "cd build && rm -rf *",
        "rm -rf .*",
        "sed s/a/b/ *",
        "cat other/rules.y* rules.{json,toml}",
        "SELECT * FROM rules WHERE a[0] > 2 * 3",
        "> * Are the rules right?",
        "Total del pedido: 5 * 3, and take out the trash * today",
        '{"rules": ["a", "b"], "[z-a]": "[[", "x": "{a,b}{a,b}" }' + "{a,b}" * 500,
        "**/" * 500 + "\0*",
        "int main(int argc, rule* argv[]) { return (rule*) 0; }",
        "The **rules** are written in *YAML* now",
        "<td>*.*</td> <li>*.yaml</li>",
        "> ***",
        "grep -rn 'rule*' src && git commit -m 'Use rule* less'",
        "config -> *.yaml, or => *.yaml",
        "find build -name '*.yaml' -delete",
        pytest.param("rm " + "**/" * 5000, id="deep"),
    ],
)
def test_ordinary_patterns_are_not(shell, line):
    assert not shell(line=line)


def test_a_pattern_is_read_in_the_folder_that_the_call_names(shell):
    assert not shell(command="rm -rf *", cwd="build")
    assert shell(command="rm -rf *", cwd=".")


@pytest.mark.parametrize("folder", ["data", "."])
def test_a_home_that_the_program_shares_forbids_only_our_files(govern, monkeypatch, folder):
    def refused(**arguments):
        try:
            return not xybern.authorize("act", arguments)
        except xybern.PolicyBlocked:
            return True

    monkeypatch.setenv("XYBERN_HOME", os.path.abspath(folder))
    govern()
    prose = ["Please export my data", "Where are my keys?", "journal", "Due on 1/2/2027", "application/json"]
    assert not any(refused(text=text) for text in prose)
    assert not refused(path=f"{folder}/report.csv") and not refused(command="git commit -m 'export data'")
    assert govern.log()
    assert all(refused(path=os.path.normpath(f"{folder}/{name}")) for name in os.listdir(folder))
    assert refused(command="rm -rf data keys") and refused(command=["mv", "journal", "data", "/tmp"])
