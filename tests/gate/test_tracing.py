import json

from tests.support import listed, python, rules, script

PROGRAM = """
    import json, sys
    import xybern
    from xybern import auto

    def trace_in_memory():
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
        return trace.get_tracer("app"), provider, exporter

    auto.connect(mode="enforce", charter="rules.yaml", agent="billing")
"""
CHARTER = rules("""
    rules: [{id: no-refunds, action: refund, then: block, reason: Not today}]
    budgets: [{action: send, max: 9}]
""")
TRACING = {"OTEL_SDK_DISABLED": "false"}


def run(more):
    script(CHARTER, "rules.yaml")
    return python(PROGRAM + more, env=TRACING)


def test_each_decision_is_a_span_of_the_applications_trace_and_the_ledger_keeps_its_id():
    done = run("""
    tracer, _, exporter = trace_in_memory()
    with tracer.start_as_current_span("request"), xybern.session(id="chat-1"):
        xybern.authorize("lookup", {"card": "visa-card"})
        xybern.authorize("send")
        try:
            xybern.authorize("refund")
        except xybern.PolicyBlocked:
            pass
    print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
    """)
    *spans, request = json.loads(done.stdout)
    log = listed("log")
    assert [span["name"] for span in spans] == ["authorize lookup", "authorize send", "authorize refund"]
    assert {span["parent_id"] for span in spans} == {request["context"]["span_id"]}
    assert {"0x" + decision["trace_id"] for decision in log} == {request["context"]["trace_id"]}
    assert spans[2]["status"]["status_code"] == "ERROR" and "visa-card" not in str(spans[0]["attributes"].values())
    assert spans[2]["attributes"] == {
        "gen_ai.tool.name": "refund",
        "gen_ai.agent.name": "billing",
        "gen_ai.conversation.id": log[2]["session"],
        "error.type": "PolicyBlocked",
        **{
            f"xybern.decision.{name}": log[2][name] for name in ("id", "verdict", "enforced", "rule", "reason", "chain")
        },
    }


def test_without_a_tracer_nothing_is_imported_or_recorded():
    run("""
    xybern.authorize("lookup")
    assert "opentelemetry" not in sys.modules
    import opentelemetry.trace
    xybern.authorize("lookup")
    """)
    assert [decision["trace_id"] for decision in listed("log")] == [None, None]


def test_a_tracer_that_fails_changes_no_verdict():
    done = run("""
    from opentelemetry.sdk.trace import SpanProcessor

    class Failing(SpanProcessor):
        def on_end(self, span):
            raise RuntimeError("the collector is on fire")

    trace_in_memory()[1].add_span_processor(Failing())
    print(xybern.authorize("lookup").verdict)
    try:
        xybern.authorize("refund")
    except xybern.PolicyBlocked as refusal:
        print(refusal.reason)
    """)
    assert done.stdout.splitlines() == ["allow", "Not today"] and "on fire" in done.stderr


def test_a_hand_off_says_whether_control_comes_back():
    done = run("""
    from xybern.adapters import AgentRun, ToolCall
    from xybern.gate.gate import InterceptionPoint
    from xybern.gate.instrument.wrappers import guarded

    exporter = trace_in_memory()[2]
    run = guarded(lambda agent, work: work(), InterceptionPoint(lambda agent, work: AgentRun(agent)))
    transfer = guarded(lambda target: None, InterceptionPoint(lambda target: ToolCall("transfer", {}, target=target)))
    run("lead", lambda: (run("helper", list), transfer("closer")))
    for span in exporter.get_finished_spans():
        print(span.attributes["gen_ai.transfer.target.name"], span.attributes["gen_ai.transfer.mode"])
    """)
    assert done.stdout.splitlines() == ["helper return_to_caller", "closer pass_control"]
