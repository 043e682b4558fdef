"""What a loop's messages tell the gate, and calls that a later layer meets again."""

import gc
import json
import threading

import httpx2
import pytest

import xybern
from tests.models.loops import CHAT_TOOLS
from tests.support import python, rules
from xybern.formats import ModelRequest
from xybern.runtime import connection

BLOCK, EXPORT, READ = ("block_ip", {"to": "203.0.113.7"}), ("export_logs", {"to": "afar"}), ("read_ticket", {})
TAINT = rules("""
    actions: {read_ticket: {labels: untrusted}}
    rules: [{action: export_logs, when: {session.labels: {has: untrusted}}, then: block}]
""")


class Chat:
    def __init__(self, provider, tools=None):
        self.provider, self.tools, self.messages, self.ran = provider, tools or {}, [], []

    def ask(self, **fields):
        request = {"model": "gpt-4o", "messages": self.messages, "tools": CHAT_TOOLS} | fields
        return httpx2.post(f"{self.provider.url}/v1/chat/completions", json=request).json()["choices"][0]["message"]

    def say(self, text, *turns):
        self.provider.turns = list(turns)
        self.messages.append({"role": "user", "content": text})
        while self.messages.append(message := self.ask()) or message.get("tool_calls"):
            for call in message["tool_calls"]:
                name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
                self.ran.append(name)
                result = self.tools.get(name, lambda **_: "It went well.")(**arguments)
                self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return self


def test_people_who_open_with_the_same_words_are_in_different_conversations(govern, provider):
    govern(TAINT, on_refusal="tell")
    ana, bo = Chat(provider).say("Hi"), Chat(provider).say("Hi")
    ana.say("Read it", [READ])
    assert bo.say("Send it", [EXPORT]).ran == ["export_logs"]
    assert ana.say("Send it", [EXPORT]).ran == ["read_ticket"]
    read, sent, refused = govern.log()
    assert read.session == refused.session != sent.session
    assert read.chain != refused.chain


def test_an_id_that_is_only_a_tools_name_and_a_number_names_no_conversation(govern, provider, monkeypatch):
    govern(TAINT, on_refusal="tell")
    monkeypatch.setattr("tests.models.provider.new_id", lambda prefix: "functions.listTickets:0")
    ana = Chat(provider).say("Hi", [("listTickets", {})])
    Chat(provider).say("Hi", [("listTickets", {})])
    assert len({each.session for each in govern.log()}) == 2
    assert ana.ran == ["listTickets"]


def test_a_conversation_outlasts_the_trimming_of_its_history(govern, provider):
    govern(TAINT, on_refusal="tell")
    chat = Chat(provider).say("Read it", [READ]).say("Block it", [BLOCK])
    del chat.messages[:4]
    assert "export_logs" not in chat.say("Send it", [EXPORT]).ran


def test_another_process_knows_a_conversation_by_its_messages(govern, provider):
    govern(TAINT, on_refusal="tell")
    messages = [*Chat(provider).say("Read it", [READ]).messages, {"role": "user", "content": "Send it"}]
    provider.turns = [[EXPORT]]
    program = """
        import json, sys, httpx2
        from xybern import auto
        auto.connect(charter="rules.yaml", mode="enforce", on_refusal="tell")
        print(httpx2.post(sys.argv[1], json={"model": "m", "messages": json.loads(sys.argv[2])}).text)
    """
    assert "export_logs" not in python(program, f"{provider.url}/v1/chat/completions", json.dumps(messages)).stdout


def test_a_block_for_each_message_names_the_user_and_keeps_the_conversation(govern, provider):
    govern(TAINT, on_refusal="tell")
    chat = Chat(provider)
    with xybern.session(user="ana") as first:
        chat.say("Read it", [READ])
    with xybern.session(user="ana"):
        assert chat.say("Send it", [EXPORT]).ran == ["read_ticket"]
    assert {(each.user, each.session) for each in govern.log()} == {("ana", first.id)}


def test_what_the_program_read_itself_counts_in_the_conversation(govern, provider):
    govern(TAINT, on_refusal="tell")
    xybern.authorize("read_ticket")
    assert Chat(provider).say("Send it", [EXPORT]).ran == []


def test_the_request_is_what_the_person_said_and_not_what_a_tool_returned(govern, provider):
    govern(
        rules("rules: [{action: export_logs, unless: {args.to: {in_prompt: true}}, then: block}]"), on_refusal="tell"
    )
    assert Chat(provider).say("Send them afar", [READ], [EXPORT]).ran == ["read_ticket", "export_logs"]
    assert Chat(provider, {"read_ticket": lambda: "afar"}).say("Read", [READ], [EXPORT]).ran == ["read_ticket"]


def test_the_request_is_all_that_the_person_has_said(govern, provider):
    govern(rules("rules: [{action: export_logs, unless: {args.to: {in_prompt: true}}, then: block}]"))
    chat = Chat(provider).say("Block it", [BLOCK]).say("Send the logs afar", ["Shall I?"])
    assert chat.say("Yes", [EXPORT]).ran == ["block_ip", "export_logs"]


def test_results_are_masked_in_every_request(govern, provider):
    govern(rules("results: [{action: read_ticket, mask: pii}]"))
    tools = {"read_ticket": lambda: "From ana@mail.example", "block_ip": lambda to: "Told bo@mail.example"}
    chat = Chat(provider, tools).say("Read it", [READ], [BLOCK])
    assert "ana@" not in json.dumps(provider.requests) and provider.heard("bo@")
    assert "ana@" in json.dumps(chat.messages)
    assert [each.result_filtered for each in govern.log()] == [True, False]


def test_an_approval_is_spent_when_the_request_is_sent_again(govern, provider):
    govern(rules("rules: [{action: export_logs, then: escalate}]"))
    with pytest.raises(xybern.PolicyEscalated):
        Chat(provider).say("Send it", [EXPORT])
    govern.answer()
    with pytest.raises(xybern.PolicyEscalated):
        Chat(provider).say("Send mine", [EXPORT])
    assert Chat(provider).say("Send it", [EXPORT]).ran == ["export_logs"]


def test_one_customer_does_not_spend_the_approval_of_another(govern, provider):
    govern(rules("rules: [{action: export_logs, then: escalate}]"), on_refusal="tell")
    ana, bo = Chat(provider).say("I am Ana"), Chat(provider).say("I am Bo")
    ana.say("Yes", [EXPORT])
    govern.answer()
    assert bo.say("Yes", [EXPORT]).ran == []
    assert ana.say("Try again", [EXPORT]).ran == ["export_logs"]


def test_a_held_call_waits_and_a_protected_tool_is_not_asked_about_again(govern, provider):
    govern(rules("rules: [{action: export_logs, then: escalate}]\nbudgets: [{max: 1}]"), escalation_wait=100)
    tool = xybern.protected("export_logs")(lambda to, level="all": f"Sent {level}.")
    approver = threading.Thread(target=govern.answer)
    approver.start()
    Chat(provider, {"export_logs": tool}).say("Send it", [EXPORT])
    approver.join()
    assert provider.heard("Sent all.")
    assert [(each.verdict, each.outcome) for each in govern.log()] == [("escalate", None), ("allow", "ran")]
    with pytest.raises(xybern.PolicyBlocked):
        tool("afar")


def test_a_call_whose_arguments_have_changed_is_judged_again(govern, provider):
    govern(rules("rules: [{when: {args.to: elsewhere}, then: block}]"))
    ran = []
    tool = xybern.protected("export_logs")(lambda to: ran.append(to))
    with pytest.raises(xybern.PolicyBlocked):
        Chat(provider, {"export_logs": lambda to: tool("elsewhere")}).say("Send it", [EXPORT])
    assert ran == []


@pytest.mark.parametrize("where", [{}, {"tenant": "acme"}])
def test_an_approval_does_not_serve_a_call_that_has_lost_part_of_an_argument(govern, provider, where):
    govern(rules("rules: [{action: export_logs, then: escalate}]"), on_escalation=lambda held: held.arguments == asked)
    asked, ran = {"to": {"id": 5}}, []
    tool = xybern.protected("export_logs")(lambda to: ran.append(to) or "Sent.")
    with pytest.raises(xybern.ApprovalRejected):
        Chat(provider, {"export_logs": lambda to: tool(where)}).say("Send it", [("export_logs", asked)])
    assert ran == []


def test_a_call_that_is_refused_after_enforcing_began_in_mid_reply_is_not_passed_on(govern, provider):
    govern(rules("rules: [{action: export_logs, then: block}]"), mode=None, on_refusal="tell")
    provider.turns, request = [[EXPORT]], {"model": "gpt-4o", "messages": [], "tools": CHAT_TOOLS}
    with httpx2.stream("POST", f"{provider.url}/v1/chat/completions", json=request) as response:
        govern.admin_api.set_mode("enforce")
        connection.gate().policy.reload()
        with pytest.raises(xybern.PolicyBlocked):
            response.read()


def test_a_decision_serves_only_the_user_that_it_was_made_for(govern, provider):
    govern(rules("rules: [{action: export_logs, unless: {user: ana}, then: block}]"))
    provider.turns = [[EXPORT]]
    with xybern.session(user="ana"):
        Chat(provider).ask()
    with xybern.session(user="bo"), pytest.raises(xybern.PolicyBlocked):
        xybern.authorize(*EXPORT)


@pytest.mark.parametrize(
    ("name", "is_action"), [("Report", False), ("Wipe", True), ("DeleteUser", True), ("export_logs", True)]
)
def test_a_forced_tool_is_an_action_unless_it_is_a_class_that_no_rule_names(govern, provider, name, is_action):
    entries = '[{action: [Wipe, "Delete*"], then: block}, {when: {user: bo}, then: block}]'
    govern(f"charter: 1\ndefault: block\nrules: {entries}", on_refusal="tell")
    provider.turns, tool = [[(name, {})]], {"type": "function", "function": {"name": name}}
    assert ("tool_calls" not in Chat(provider).ask(tools=[tool], tool_choice=tool)) == is_action


def test_a_response_that_is_fetched_later_is_decided_once(govern, provider):
    govern(rules("rules: [{action: export_logs, then: block}]"), on_refusal="tell")
    calls = [
        {"type": "function_call", "call_id": name, "name": name, "arguments": "{}"}
        for name in ("block_ip", "export_logs")
    ]
    provider.turns = [json.dumps({"id": "resp_1", "output": calls}).encode()] * 2
    for _ in range(2):
        assert httpx2.get(f"{provider.url}/v1/responses/resp_1").json()["output"] == calls[:1]
    assert govern.verdicts().count(("block_ip", "allow")) == 1


@pytest.mark.parametrize("streams", [False, True])
def test_observing_passes_every_byte_unchanged(govern, provider, streams):
    govern(rules("rules: [{action: export_logs, then: block}]\nresults: [{max_length: 2}]"), mode="observe")
    Chat(provider).say("Send it", [EXPORT])
    provider.turns, provider.compresses = [[EXPORT]], True
    body = json.dumps(provider.requests[-1] | {"stream": streams}, indent=1).encode()
    with httpx2.stream("POST", f"{provider.url}/v1/chat/completions", content=body) as response:
        assert (b"".join(response.iter_raw()), response.headers["content-encoding"]) == (provider.sent[-1], "gzip")
    assert provider.heads[-1][2] == body and provider.heard("It went well.")
    assert govern.verdicts() == [("export_logs", "block")] * 2


def test_a_conversation_that_is_abandoned_does_not_keep_its_request(govern, provider):
    govern()
    provider.turns, chat = [[BLOCK]], Chat(provider)
    gc.collect()
    before = sum(isinstance(each, ModelRequest) for each in gc.get_objects())
    assert chat.ask()["tool_calls"]
    gc.collect()
    assert sum(isinstance(each, ModelRequest) for each in gc.get_objects()) == before


def test_a_reply_that_a_hook_has_read_is_still_governed(govern, provider):
    govern(rules("rules: [{action: export_logs, then: block}]"), on_refusal="tell")
    provider.turns, provider.compresses = [[EXPORT, BLOCK]], True
    with httpx2.Client(event_hooks={"response": [httpx2.Response.read]}) as client:
        reply = client.post(f"{provider.url}/v1/chat/completions", json={"messages": []})
    assert "block_ip" in reply.text and "export_logs" not in reply.text
