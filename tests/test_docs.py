"""The manual's code runs, its commands exist, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support import ROOT, listed, python, rules, script, xybern
from xybern import Charter
from xybern.cli import main

PAGES = [page for pages in ("*.md", "docs/**/*.md", "examples/*/*.md") for page in sorted(ROOT.glob(pages))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@each_page
def test_commands_and_their_options_exist(page):
    inline = re.findall(r"`(xybern [^`]+)`", page.read_text(encoding="utf-8"))
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    for line in inline + [line for line in lines if line.startswith("xybern ")]:
        command, context = main, click.Context(main)
        for word in shlex.split(line, comments=True)[1:]:
            if word.startswith("--") and word != "--":
                known = [name for p in command.get_params(context) for name in (*p.opts, *p.secondary_opts)]
                assert word.partition("=")[0] in known, line
            elif isinstance(command, click.Group) and word.islower():
                command = command.get_command(context, word)
                assert command is not None, line
            elif command.name == "run" or word in ("python", "--", "|", ">"):
                break


@each_page
def test_whole_charters_load(page):
    for block in blocks(page, "yaml"):
        if re.search(r"^charter: ", block, re.MULTILINE):
            assert Charter.parse(block, page.name).text == block


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_python_examples_run(name):
    assert "mode        observe" in python("\n".join(blocks(ROOT / name, "python"))).stderr


def test_the_tutorial_gives_the_output_that_it_shows():
    page, held = ROOT / "docs/tutorial.md", None
    script(blocks(page, "python")[0], "shop.py")
    for command, shown in re.findall(
        r"^\$ xybern (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console")), re.MULTILINE
    ):
        printed = xybern(*re.sub(r"esc_\w+", held or "", command).split()).stdout.replace(os.getcwd() + os.sep, "")
        held = next(iter(re.findall(r"esc_\w+", printed)), held)
        assert shown == "...\n" or re.sub(r"esc_\w+", "ID", printed) == re.sub(r"esc_\w+", "ID", shown)
        script(blocks(page, "yaml")[0], "charter.yaml")


def test_the_readmes_first_rules_hold_the_payment_that_it_shows():
    script(blocks(ROOT / "README.md", "yaml")[0], "charter.yaml")
    done = xybern("run", "--enforce", str(ROOT / "examples/payments/app.py"))
    shown = blocks(ROOT / "README.md", "text")[0].partition("  ")[2]
    assert [line for line in shown.splitlines() if line not in done.stdout] == []
    assert "paid 400" in done.stdout and "paid 900" not in done.stdout
    assert done.stderr.count("xybern  mode ") == 1  # The program's own connect() has nothing new to say.


def test_the_readmes_way_from_observing_to_enforcing():
    shutil.copy(ROOT / "examples/incident/app.py", ".")
    [loop] = [block for block in blocks(ROOT / "README.md", "sh") if "charter learn" in block]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", loop], env=os.environ | {"PATH": path}, check=True)
    assert "isolated prod-db-1" in xybern("run", "app.py").stdout
    Path("app.py").write_text(Path("app.py").read_text().replace("files.example.net", "elsewhere.example"))
    assert "exported" not in xybern("run", "--wait", "0", "app.py").stdout


def test_the_contributors_adapter_works():
    [adapter] = blocks(ROOT / "CONTRIBUTING.md", "python")
    script(adapter, "kit_adapter.py")
    Path("kit").mkdir()
    framework = """
        class Tool:
            def __init__(self, name, function):
                self.name, self.function = name, function
            def call(self, arguments, call_id=None):
                return self.function(**arguments)

        class Agent:
            name = "clerk"
            def run(self, prompt):
                return Tool("pay", lambda: "paid").call({}, "1")
    """
    script(framework, "kit/__init__.py")
    Path("kit-1.0.dist-info").mkdir()
    script("Name: kit\n", "kit-1.0.dist-info/METADATA")
    script("[xybern.adapters]\nkit = kit_adapter:FRAMEWORK\n", "kit-1.0.dist-info/entry_points.txt")
    script(rules("rules: [{action: pay, then: block, reason: No paying}]"), "charter.yaml")
    program = script("import kit; print(kit.Agent().run('Pay'))")
    done = xybern("run", "--enforce", program, env={"PYTHONPATH": os.getcwd()})
    assert done.stdout == "Error: pay was refused: No paying\n"
    assert [decision["agent"] for decision in listed("log")] == ["clerk"]
