"""What people do with the dashboard, in Chromium, against real programs."""

import os
import re
import subprocess
import sys
import time

import pytest

from tests.server.dashboard import scene
from tests.server.servers import PASSWORD
from tests.support import ROOT, eventually, rules, script, xybern
from xybern.model.admin import LogQuery

pytestmark = pytest.mark.browser

INCIDENT = ROOT / "examples/incident"
OBEDIENT = """
    import sys
    import xybern.auto

    xybern.auto.connect(mode="enforce")

    @xybern.protected(agent="clerk")
    def pay(amount):
        return "paid"

    for line in sys.stdin:
        try:
            print(pay(int(line)), flush=True)
        except xybern.PolicyBlocked as refusal:
            print(type(refusal).__name__, flush=True)
"""


@pytest.fixture
def start():
    """Starts Python beside the test, and stops it afterwards."""
    started = []

    def start(*arguments, env=None):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | (env or {}), "text": True}
        started.append(subprocess.Popen([sys.executable, *arguments], **options))
        return started[-1]

    yield start
    for program in started:
        program.kill()
        program.wait()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def start_incident(team, start, approvers=1):
    """The example's LangChain agents, whose last call is held."""
    charter = (INCIDENT / "charter.yaml").read_text()
    team.admin_api.apply_charter(charter.replace("then: escalate", f"then: escalate\n    approvers: {approvers}"), None)
    command = ["-m", "xybern", "run", "--enforce", "--wait", "200", sys.executable, INCIDENT / "app.py"]
    return start(*command, env=team.env() | {"XYBERN_REDACT": "0"})


def asked_to_pay(program, amount):
    print(amount, file=program.stdin, flush=True)
    return program.stdout.readline().strip()


def test_from_the_first_run_through_a_login_to_the_first_decision(lone_team, browse, start, expect):
    page = browse(lone_team)
    page.goto(re.search(r"/join/\w+", lone_team.server.output)[0])
    page.get_by_label("Name").fill("founder")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Join")
    expect(page.get_by_role("heading", name="Connect your first agent")).to_be_visible()

    command = page.get_by_text("xybern login").inner_text().split()
    login = start("-m", *command)
    code = login.stdout.readline().split()[-1]
    page.get_by_role("link", name="enter the code").click()
    page.get_by_label("Code").fill(code)
    press(page, "Continue")
    press(page, "Approve")
    assert login.wait(60) == 0

    page.goto("/")
    xybern("run", sys.executable, INCIDENT / "app.py")
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()  # with no reload
    page.get_by_role("link", name="Activity").click()
    expect(page.get_by_role("link", name="isolate_host")).to_be_visible()


def test_a_held_call_appears_is_approved_by_keyboard_and_runs(team, browse, start, expect):
    person = team.person("approver")
    page = browse(team, person)
    page.goto("/inbox")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    program = start_incident(team, start)

    expect(page.locator("#waiting")).to_have_text("1")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    for shown in "prod-db-1", "Production hosts need a person", "Handle alert 1042", "lead", "block_ip":
        expect(page.get_by_role("main")).to_contain_text(shown)
    expect(page.locator("html.scripted")).to_be_attached()
    page.keyboard.press("Enter")  # which alone must answer nothing
    page.keyboard.press("a")
    page.keyboard.type("Checked with the owner")
    assert program.poll() is None and team.admin_api.pending()
    page.keyboard.press("Enter")

    assert "isolated prod-db-1" in program.communicate(timeout=100)[0]
    expect(page.get_by_text("Approved, and released to the agent")).to_be_visible()
    assert team.admin_api.log(LogQuery())[-1].reason == f"Approved by {person.name}: Checked with the owner"


def test_a_link_survives_sign_in_and_a_rejection_needs_no_script(team, browse, start, expect):
    name, program = team.person("approver").name, start_incident(team, start)
    page = browse(team, java_script_enabled=False, viewport={"width": 390, "height": 800})
    page.goto(f"/inbox/{eventually(team.admin_api.pending, 100)[0].id}")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    page.get_by_label("Reason").fill("Not during the freeze")
    press(page, "Reject")

    expect(page.get_by_text("Rejected. It did not run")).to_be_visible()
    printed = program.communicate(timeout=100)[0]
    assert "blocked 203.0.113.7" in printed and "isolated" not in printed


def test_two_approvers(team, browse, start, expect):
    program = start_incident(team, start, approvers=2)
    first, second = (browse(team, team.person("approver")) for _ in range(2))
    for page in first, second:
        page.goto(f"/inbox/{eventually(team.admin_api.pending, 100)[0].id}")
    second.get_by_label("Reason").fill("Half typed")

    press(first, "Approve")
    expect(first.get_by_text("Waiting for another approver")).to_be_visible()
    expect(first.get_by_role("button", name="Approve")).to_have_count(0)
    expect(second.get_by_text("1 of 2 approvals")).to_be_visible()
    expect(second.get_by_label("Reason")).to_have_value("Half typed")
    assert program.poll() is None

    press(second, "Approve")
    assert "isolated prod-db-1" in program.communicate(timeout=100)[0]


def open_held(page, id, expect):
    page.goto(f"/inbox/{id}")
    expect(page.locator("html.scripted")).to_be_attached()


@pytest.mark.parametrize("is_writing", [True, False])
def test_a_reason_that_is_typed_as_the_call_is_answered_answers_nothing(team, admin_api, browse, expect, is_writing):
    mine, other = scene.incident(admin_api).escalation_id, scene.refund(admin_api).escalation_id
    page = browse(team, team.person("approver"))
    open_held(page, mine, expect)
    if is_writing:
        page.keyboard.type("aChecked, ")
    admin_api.answer(mine, False, None)
    expect(page.get_by_text("operator rejected")).to_be_visible()
    page.keyboard.type("not a problem\n", delay=150)

    assert page.url.endswith(mine) and team.admin_api.escalation(other).answers == []
    expect(page.locator("#reason")).to_have_value("Checked, not a problem\n" if is_writing else "")
    expect(page.locator("#reason")).to_be_visible(visible=is_writing)


def test_a_sentence_that_runs_on_after_an_answer_does_not_answer_the_next_call(team, admin_api, browse, expect):
    mine, other = scene.refund(admin_api).escalation_id, scene.incident(admin_api).escalation_id
    page = browse(team, team.person("approver"))
    page.clock.set_fixed_time(time.time())  # No pause ends the sentence, however slow the machine is.
    open_held(page, mine, expect)
    page.keyboard.type("aFine\n")
    expect(page.get_by_text("Approved. It runs once")).to_be_visible()
    expect(page.locator("html.scripted")).to_be_attached()
    page.keyboard.press("n")
    page.wait_for_url(f"**/{other}")
    expect(page.locator("html.scripted")).to_be_attached()
    page.keyboard.type("ot a problem\n")
    expect(page.locator("#reason")).to_have_value("")

    page.keyboard.press("Escape")
    page.keyboard.type("rOn purpose\n")
    expect(page.get_by_text("Rejected. It did not run")).to_be_visible()
    assert [answer.reason for answer in team.admin_api.escalation(other).answers] == ["On purpose"]


def test_a_keyboard_answer_survives_anothers_approval_and_can_be_withdrawn(team, admin_api, browse, expect):
    id, page = scene.incident(admin_api).escalation_id, browse(team, team.person("approver"))
    open_held(page, id, expect)
    page.keyboard.type("aHalf")
    admin_api.answer(id, True, None)
    expect(page.get_by_text("1 of 2 approvals")).to_be_visible()
    page.keyboard.type(" typed\n")
    expect(page.get_by_text("Approved. It runs once")).to_be_visible()
    assert team.admin_api.escalation(id).answers[-1].reason == "Half typed"

    press(page, "Withdraw approval")
    press(page, "Withdraw it")
    expect(page.get_by_text("0 of 2 approvals")).to_be_visible()
    assert team.admin_api.escalation(id).status == "pending"


def test_a_tab_keeps_to_its_workspace_when_another_tab_switches(team, admin_api, browse, expect, servers):
    person, other = team.person(), servers.Team(team.servers)
    other.person(name=person.name)
    for each in team, other:
        each.admin_api.set_mode("enforce")
        with each.operator() as operator:
            operator.apply_charter(scene.CHARTER, None)
            scene.refund(operator)
    page = browse(team, person)
    page.goto("/")
    person.submit("/workspace", workspace=other.name)

    expect(page.get_by_text(f"another tab has changed to {person.name} in {other.name}")).to_be_visible()
    press(page, "Stop enforcing")
    press(page, "Only observe")
    expect(page.get_by_text(f"That page was of {team.name}")).to_be_visible()
    assert team.admin_api.status().mode == other.admin_api.status().mode == "enforce"


@pytest.mark.parametrize("scripts", [True, False])
def test_an_edit_of_the_charter_and_a_kill_reach_a_running_agent(team, browse, start, expect, scripts):
    team.admin_api.apply_charter(rules(""), None)
    program = start(script(OBEDIENT), env=team.env() | {"XYBERN_REDACT": "0"})
    assert asked_to_pay(program, 500) == "paid"

    page = browse(team, team.person(), java_script_enabled=scripts)
    page.goto("/charter/edit")
    edited = rules("rules:\n  - {id: cap, when: {args.amount: {gt: 100}}, then: block}\n")
    page.get_by_role("textbox").fill(edited.replace("block", "blok"))
    press(page, "Review")
    expect(page.get_by_role("alert")).to_contain_text("Line 4: then cannot be blok")
    page.get_by_role("textbox").fill(edited)
    press(page, "Review")
    expect(page.get_by_text("1 would change")).to_be_visible()
    assert asked_to_pay(program, 500) == "paid"
    press(page, "Apply")
    expect(page.get_by_role("heading", name="Version 2 In force")).to_be_visible()
    assert team.admin_api.charter_text(None) == edited
    eventually(lambda: asked_to_pay(program, 500) == "PolicyBlocked")
    assert asked_to_pay(program, 5) == "paid"

    page.goto("/agents")
    page.get_by_role("link", name="clerk").click()
    press(page, "Kill session")
    press(page, "Kill it")
    expect(page.get_by_text("Session killed")).to_be_visible()
    eventually(lambda: asked_to_pay(program, 5) == "SessionTerminated")


@pytest.mark.parametrize(
    ("role", "sections"),
    [
        ("agent", "Overview Activity Charter"),
        ("approver", "Overview Inbox Activity Agents Charter Ledger"),
        ("admin", "Overview Inbox Activity Agents Charter Ledger Settings"),
    ],
)
def test_each_role_is_offered_only_what_it_may_do(team, admin_api, browse, expect, role, sections):
    held, page = scene.refund(admin_api), browse(team, team.person(role))
    page.goto("/")
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_contain_text(sections.split())
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_count(len(sections.split()))
    for path, control, roles in [
        ("/", "Start enforcing", {"admin"}),
        (f"/inbox/{held.escalation_id}", "Approve", {"approver", "admin"}),
        (f"/activity/{held.id}", "Kill session", {"approver", "admin"}),
        ("/agents/detail?name=billing", "Revoke", {"admin"}),
        ("/charter", "Draft from activity", {"admin"}),
        ("/settings/keys", "Make the key", {"admin"}),
    ]:
        page.goto(path)
        expect(page.get_by_role("button", name=control, exact=True)).to_have_count(int(role in roles))


def test_markup_stays_text_also_when_it_arrives_live(team, admin_api, browse, expect):
    page, dialogs = browse(team, team.person()), []
    page.on("dialog", dialogs.append)
    page.goto("/activity")
    held = scene.hostile(admin_api)
    expect(page.get_by_role("link", name=scene.MARKUP, exact=True)).to_be_visible()

    page.goto(f"/inbox/{held.escalation_id}")
    expect(page.locator(".arguments")).to_contain_text(scene.MARKUP)
    expect(page.locator(".arguments mark")).to_have_text(["\\u202e", "\\u200b"])
    page.get_by_role("link", name="Whole chain").click()
    press(page, "Kill session")
    press(page, "Kill it")
    expect(page.get_by_text("Session killed")).to_be_visible()
    assert team.admin_api.escalation(held.escalation_id).status == "cancelled"
    assert not dialogs and not page.locator("main img, main script").count()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_passes_axe_and_fits_the_screen(team, browse, axe, scheme, width):
    page = browse(team, team.person(), color_scheme=scheme, viewport={"width": width, "height": 800})
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")  # no updates while axe reads
    team.person("approver")
    faults = []

    def check():
        page.wait_for_load_state()
        page.evaluate(axe)
        for violation in page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]:
            faults.append((page.url, violation["id"], [node["html"][:200] for node in violation["nodes"][:3]]))
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((page.url, "too wide"))

    def visit(*paths):
        for path in paths:
            assert page.goto(path).ok
            check()

    visit("/sign-in", "/device", *list(scene.SECTIONS.values())[:5])
    with team.operator() as admin_api:
        paths = scene.fill(admin_api)
        visit(*paths.values(), f"/inbox/{scene.hostile(admin_api).escalation_id}", "/", "/agents")
    page.goto("/charter")
    for button in "Draft from activity", "Draft it", "Review", "Keep editing":
        press(page, button)
        check()
    page.get_by_role("textbox").fill("charter: 2")
    press(page, "Review")
    check()
    assert not faults, "\n".join(map(str, faults))
