"""A real browser for any test: the Chromium on PATH, driven by Playwright. Nothing downloads one."""

import shutil
import subprocess

import pytest

from tests.support import ROOT

AXE = "axe-core@4.14.1"
TIMEOUT = 60_000  # milliseconds


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: while Playwright is running, no other test could start an event loop."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium")
    assert program, "Chromium is not on PATH. On Debian: apt-get install chromium"
    expect.set_options(timeout=TIMEOUT)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def browse(chromium):
    """Opens a tab on a team's server, as one of its people or as a stranger. A fault in a script fails the test."""
    contexts, faults = [], []

    def browse(team, person=None, **options):
        context = chromium.new_context(base_url=team.url, **options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT)
        for name, value in person.cookies.items() if person else ():
            context.add_cookies([{"name": name, "value": value, "url": team.url}])
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        return page

    yield browse
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="session")
def axe(tmp_path_factory):
    """The source of axe-core, which npm fetches once."""
    kept = ROOT / ".envs" / f"{AXE}.js"
    if not kept.exists():
        folder = ROOT / ".envs" / f"npm-{tmp_path_factory.getbasetemp().name}"  # each worker's own
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "install", "--prefix", folder, *options, AXE], check=True)
        (folder / "node_modules/axe-core/axe.min.js").replace(kept)
        shutil.rmtree(folder)
    return kept.read_text(encoding="utf-8")
