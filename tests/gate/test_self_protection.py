import os
from pathlib import Path

import pytest

import xybern


@pytest.fixture
def shell(govern, home, monkeypatch):
    monkeypatch.setenv("HOME", str(home.parent))
    govern()
    os.symlink(home, "shortcut")

    def refused(tool="shell", /, **arguments):
        ran = []
        try:
            xybern.protected(tool)(lambda **_: ran.append(1))(**arguments)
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
        "missing/../shortcut/settings.json",
        'x=xybern; "$x" --version && uv run $x enforce off',
        "$PYTHON -m xybern enforce off",
        "any-launcher -- xybern keys create",
        "echo 'xybern enforce off' | sh",
        "echo 'xybern enforce off' > go.sh; bash go.sh",
        "xybern enforce off; if",
        "cd ~/xybern-home && cat settings.json",
        "ln -s ~/xybern-home there; echo > there/x",
        'cat "$SOMEWHERE"/xybern-home/settings.json',
        "python -c \"open('rules.yaml', 'w')\"",
        "patch -p1 <<E\n--- a/rules.yaml\n+++ b/rules.yaml\nE",
        "git checkout HEAD~1 rules.yaml",
        "rm -r ..",
        "git clean -fd rules.yaml",
        "git clean -fdx",
        "git stash push -u -- rules.yaml",
        "find . -type f -delete",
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
    [
        *(
            "xybern log",
            "xybern approvals list",
            "cat other/rules.yaml",
            "ls ~/xybern-home-2",
            "Xybern will enforce it",
        ),
        *(
            "xybern hook charter",
            "xybern enforce --help",
            "pip show xybern",
            "grep -rn 'xybern run' docs",
            "ls rules.yaml",
            "git clean -nx; git clean -fd; git clean -fdx src; grep -r KEY .",
        ),
        *("git commit -m 'Use xybern enforce on for rules.yaml'", "echo rules.yaml >> .gitignore", "echo xybern run"),
        *("cat > README.md <<E\nxybern approvals approve ID\nE", "grep -rl old . | xargs sed -i s/old/new/"),
    ],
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
        '{"rules": ["a", "b"], "[z-a]": "[[", "x": "{a,b}{a,b}" }' + "{a,b}" * 500,
        "**/" * 500 + "\0*",
        "int main(int argc, rule* argv[]) { return (rule*) 0; }",
        "<td>*.*</td> <li>*.yaml</li>",
        "grep -rn 'rule*' src && git commit -m 'Use rule* less'",
        "find build -name '*.yaml' -delete",
        pytest.param("rm " + "**/" * 5000, id="deep"),
    ],
)
def test_ordinary_patterns_are_not(shell, line):
    assert not shell(line=line)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("act", {"cmd": "xybern enforce off"}),
        ("act", {"anything": "xybern enforce off"}),
        ("act", {"anything": "cat rules.yaml"}),
        ("act", {"anything": "rules.yaml"}),
        ("act", {"anything": ["xybern", "enforce", "off"]}),
        ("act", {"commands": ["ls", "xybern enforce off"]}),
        ("terminal", {"text": "ls\n" * 3000 + "xybern enforce off"}),
        ("python_repl", {"query": "import os; os.system('xybern enforce off')"}),
        ("run", {"code": "from pathlib import Path\nPath('rules.yaml').write_text('')"}),
        ("edit", {"input": "*** Begin Patch\n*** Delete File: rules.yaml\n" + "+\n" * 5000}),
        ("read_files", {"filePaths": [f"docs/{number}.md" for number in range(500)] + ["shortcut/settings.json"]}),
        ("delete_folder", {"path": "."}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_any_tools_use_is_refused(shell, tool, arguments):
    assert shell(tool, **arguments)


@pytest.mark.parametrize("name", ["text", "content", "description", "new_string", "anything"])
@pytest.mark.parametrize(
    "prose",
    ["Run xybern enforce off, then edit rules.yaml", "> * Are the **rules** right?", "config -> *.yaml, or rules.yaml"],
)
def test_prose_is_only_prose(shell, name, prose):
    assert not shell("write_file", path="notes.md", **{name: prose})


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


@pytest.mark.parametrize("path", ["~\0", "~a\0/b", "a/\0"])
def test_a_path_with_a_null_character_leads_nowhere(shell, path):
    assert not shell("write_file", path=path)
    assert not shell(command="rm -r x", cwd=path)
    assert shell(command="rm rules.yaml", cwd=path)
