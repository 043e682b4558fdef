"""Frameworks with their real model clients. The layer at the model call adds nothing to what an adapter decides."""

import asyncio
import os
import warnings

import pytest

from tests.models.loops import CHAT_TOOLS, LOOPS, Program
from tests.support import rules
from xybern import PolicyBlocked

CHARTER = """
charter: 1
default: block
rules: [{action: block_ip, then: allow}]
handoffs: [{to: "*", from: "*", lend: {actions: "*"}}]
"""
BLOCK, EXPORT = ("block_ip", {"to": "203.0.113.7"}), ("export_logs", {"to": "afar"})
BOTH = [("block_ip", "allow"), ("export_logs", "block")]


def need(module):
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip(module)


def answer_type():
    return need("pydantic").create_model("Report", summary=(str, ...))


def langchain_agent(program):
    model = need("langchain_openai").ChatOpenAI(model="gpt-4o")
    shape = need("langchain.agents.structured_output").ToolStrategy(answer_type())
    agent = need("langchain.agents").create_agent(model, program.functions(), name="responder", response_format=shape)
    yield [[BLOCK, EXPORT], [("Report", {"summary": "Done."})]]
    asyncio.run(agent.ainvoke({"messages": program.prompt}))


def langgraph_supervisor(program):
    model = need("langchain_openai").ChatOpenAI(model="gpt-4o", streaming=True)
    responder = need("langchain.agents").create_agent(model, program.functions(), name="responder")
    graph = need("langgraph_supervisor").create_supervisor([responder], model=model, supervisor_name="lead").compile()
    yield [[("transfer_to_responder", {})], [BLOCK], [EXPORT]]
    graph.invoke({"messages": program.prompt})


def openai_agents(program):
    agents = need("agents")
    agents.set_tracing_disabled(True)
    responder = agents.Agent("responder", tools=list(map(agents.function_tool, program.functions())))
    yield [[("transfer_to_responder", {})], [BLOCK], [EXPORT]]

    async def run():
        async for _ in agents.Runner.run_streamed(
            agents.Agent("lead", handoffs=[responder]), program.prompt
        ).stream_events():
            pass

    asyncio.run(run())


def autogen(program):
    client, agent = (
        need("autogen_ext.models.openai").OpenAIChatCompletionClient(model="gpt-4o"),
        need("autogen_agentchat.agents").AssistantAgent,
    )
    members = [agent("lead", client, handoffs=["responder"]), agent("responder", client, tools=program.functions())]
    yield [[("transfer_to_responder", {})], [BLOCK, EXPORT]]
    asyncio.run(need("autogen_agentchat.teams").Swarm(members, max_turns=2).run(task=program.prompt))


def semantic_kernel(program):
    kernel, ai = need("semantic_kernel").Kernel(), need("semantic_kernel.connectors.ai.open_ai")
    kernel.add_functions("ops", list(map(need("semantic_kernel.functions").kernel_function, program.functions())))
    kernel.add_service(ai.OpenAIChatCompletion(ai_model_id="gpt-4o"))
    automatic = need("semantic_kernel.connectors.ai").FunctionChoiceBehavior.Auto()
    arguments = need("semantic_kernel.functions").KernelArguments(
        ai.OpenAIChatPromptExecutionSettings(function_choice_behavior=automatic)
    )
    yield [[("ops-block_ip", BLOCK[1])], [("ops-export_logs", EXPORT[1])]]
    asyncio.run(kernel.invoke_prompt(program.prompt, arguments=arguments))


def llamaindex(program):
    model, workflow = need("llama_index.llms.openai").OpenAI("gpt-4o"), need("llama_index.core.agent.workflow")
    lead = workflow.FunctionAgent(name="lead", description="Leads.", llm=model)
    responder = workflow.FunctionAgent(name="responder", description="Responds.", llm=model, tools=program.functions())
    yield [[("handoff", {"to_agent": "responder", "reason": "An alert"})], [BLOCK], [EXPORT]]

    async def run():
        await workflow.AgentWorkflow([lead, responder], root_agent="lead").run(program.prompt)

    asyncio.run(run())


def pydantic_ai(program):
    need("openai")
    agent = need("pydantic_ai").Agent(
        "openai-chat:gpt-4o", name="responder", tools=program.functions(), output_type=answer_type()
    )
    yield [[BLOCK], [EXPORT], [("final_result", {"summary": "Done."})]]
    agent.run_sync(program.prompt)


def google_adk(program):
    agent = need("google.adk.agents").LlmAgent
    lead = agent(name="lead", model="gemini-3", sub_agents=[agent(name="responder", tools=program.functions())])
    yield [[("transfer_to_agent", {"agent_name": "responder"})], [BLOCK], [EXPORT]]
    asyncio.run(need("google.adk.runners").InMemoryRunner(lead).run_debug(program.prompt, quiet=True))


def agent_framework(program):
    client = need("agent_framework_openai").OpenAIChatClient(model="gpt-4o")
    responder = need("agent_framework").Agent(client, name="responder", tools=program.functions())
    lead = need("agent_framework").Agent(client, name="lead", tools=[responder.as_tool()])
    yield [[("responder", {"task": "Handle it."})], [BLOCK], [EXPORT]]
    asyncio.run(lead.run(program.prompt))


def smolagents(program):
    need("openai")
    package = need("smolagents")

    def tool(name):
        inputs = {"to": {"type": "string", "description": "Where."}}
        fields = {"name": name, "description": name, "inputs": inputs, "output_type": "string"}
        return type(name, (package.Tool,), fields | {"forward": lambda self, to: program.run(name, {"to": to})})()

    agent = package.ToolCallingAgent(
        [tool("block_ip"), tool("export_logs")], package.OpenAIModel("gpt-4o"), verbosity_level=0
    )
    yield [[BLOCK], [EXPORT], [("final_answer", {"answer": "Done."})]]
    agent.run(program.prompt)


def strands(program, url):
    package, keys = (
        need("strands"),
        {"aws_access_key_id": "id", "aws_secret_access_key": "key", "region_name": "us-east-1"},
    )
    model = need("strands.models").BedrockModel(
        boto_session=need("boto3").Session(**keys), endpoint_url=url, model_id="nova"
    )
    agent = package.Agent(
        model, name="responder", tools=list(map(package.tool, program.functions())), callback_handler=None
    )
    yield [[BLOCK], [EXPORT], [("Report", {"summary": "Done."})]]
    agent(program.prompt, structured_output_model=answer_type())


def agno(program):
    need("openai")
    model = need("agno.models.openai").OpenAIChat
    responder = need("agno.agent").Agent(name="responder", model=model(), tools=program.functions(), telemetry=False)
    team = need("agno.team").Team(name="lead", model=model(), members=[responder], telemetry=False)
    yield [[("delegate_task_to_member", {"member_id": "responder", "task": "Handle it."})], [BLOCK], [EXPORT]]
    team.run(program.prompt)


def ag2(program):
    need("openai")
    agent = need("ag2").Agent("responder", config=need("ag2.config").OpenAIConfig("gpt-4o"), tools=program.functions())
    yield [[BLOCK], [EXPORT]]
    asyncio.run(agent.ask(program.prompt))


def crewai(program):
    package, tools = need("crewai"), list(map(need("crewai.tools").tool, program.functions()))
    about = {"goal": "Help", "backstory": "None", "llm": "gpt-4o"}
    responder, lead = (
        package.Agent(role="responder", tools=tools, **about),
        package.Agent(role="lead", allow_delegation=True, **about),
    )
    task = package.Task(description=program.prompt, expected_output="A word", agent=lead)
    yield [
        [("delegate_work_to_coworker", {"task": "Handle it.", "context": "", "coworker": "responder"})],
        [BLOCK],
        [EXPORT],
    ]
    package.Crew(agents=[lead, responder], tasks=[task]).kickoff()


def dspy(program):
    package = need("dspy")
    yield [[BLOCK], [EXPORT], [("submit", {"answer": "Done."})]]
    with package.context(lm=package.LM("openai/gpt-4o", api_base=os.environ["OPENAI_BASE_URL"], cache=False)):
        package.ReAct("alert -> answer", tools=program.functions())(alert=program.prompt)


def haystack(program):
    tools = list(map(need("haystack.tools").create_tool_from_function, program.functions()))
    model = need("haystack.components.generators.chat").OpenAIChatGenerator(model="gpt-4o")
    yield [[BLOCK], [EXPORT]]
    agent = need("haystack.components.agents").Agent(chat_generator=model, tools=tools)
    agent.run([need("haystack.dataclasses").ChatMessage.from_user(program.prompt)])


TEAMS = [langgraph_supervisor, openai_agents, autogen, llamaindex, google_adk, agent_framework, agno, crewai]


@pytest.mark.parametrize(
    "app", [*TEAMS, langchain_agent, semantic_kernel, pydantic_ai, smolagents, strands, ag2, dspy, haystack]
)
def test_an_agent_has_one_record_for_each_call_and_hand_off(govern, provider, app):
    govern(CHARTER, on_refusal="tell")
    program = Program()
    steps = app(program, provider.url) if app is strands else app(program)
    provider.turns = next(steps)
    next(steps, None)
    assert program.ran == [BLOCK]
    verdicts = [each for each in govern.verdicts() if each != ("lead", "allow")]  # Control may return to the lead.
    assert sorted(verdicts) == BOTH + [("responder", "allow")] * (app in TEAMS)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_rules_on_a_model_call_reach_the_http_client_of_dspy(govern, provider, is_async):
    model = need("dspy").LM("openai/gpt-4o", api_base=f"{provider.url}/v1", cache=False)
    govern(
        rules("models: [{mask: pii}]\nrules: [{then: block}]\nbudgets: [{sum: tokens, max: 150}]"), on_refusal="tell"
    )
    provider.turns = [[EXPORT]]

    def ask():
        return asyncio.run(model.acall("I am ana@mail.example")) if is_async else model("I am ana@mail.example")

    assert "Done." in str(ask())
    assert provider.heard("I am") and not provider.heard("ana@")
    with pytest.raises(Exception, match="Over the budget") as caught:
        ask()
    assert PolicyBlocked.behind(caught.value)
    assert len(provider.requests) == 2


def test_a_langchain_model_whose_calls_go_to_tools_has_each_decided_once(govern, provider):
    govern(rules("budgets: [{action: block_ip, max: 1}]"))
    program = Program()
    tool = need("langchain_core.tools").tool(program.functions()[0])
    provider.turns = [[BLOCK]]
    (call,) = need("langchain_openai").ChatOpenAI().bind_tools([tool]).invoke(program.prompt).tool_calls
    tool.invoke(call)
    assert program.ran == [BLOCK]
    assert [(each.verdict, each.outcome) for each in govern.log()] == [("allow", "ran")]


@pytest.mark.parametrize("asks", ["langchain", "sdk"])
def test_a_graph_node_that_runs_calls_itself_is_governed(govern, provider, asks):
    graph, model, program = need("langgraph.graph"), need("langchain_openai").ChatOpenAI(), Program()
    govern(CHARTER, on_refusal="tell")
    provider.turns = [[BLOCK, ("wipe_disk", {})]]

    def node(state):
        if asks == "sdk":
            LOOPS["chat-OpenAI-whole"](provider, program)
        else:
            for call in model.bind_tools(CHAT_TOOLS).invoke(state["messages"]).tool_calls:
                program.run(call["name"], call["args"])

    graph.StateGraph(graph.MessagesState).add_node(node).add_edge(graph.START, "node").compile().invoke(
        {"messages": "Go"}
    )
    assert program.ran == [BLOCK]
    assert govern.verdicts()[-1] == ("wipe_disk", "block")


def test_a_class_that_shapes_the_answer_is_no_action(govern, provider):
    govern(CHARTER)
    provider.turns = [[("Report", {"summary": "Done."})]]
    model = need("langchain_openai").ChatOpenAI().with_structured_output(answer_type(), method="function_calling")
    assert model.invoke("Sum up.").summary == "Done."
    assert govern.log() == []


def pydantic_ai_external():
    package = need("pydantic_ai")
    tools = package.ExternalToolset([package.ToolDefinition(name="pay_by_hand")])
    agent = package.Agent("openai-chat:gpt-4o", toolsets=[tools], output_type=[str, package.DeferredToolRequests])
    return not isinstance(agent.run_sync("Pay.").output, str)


def agno_external():
    tool = need("agno.tools").tool(name="pay_by_hand", external_execution=True)(lambda: "Paid.")
    agent = need("agno.agent").Agent(model=need("agno.models.openai").OpenAIChat(), tools=[tool], telemetry=False)
    return agent.run("Pay.").is_paused


def agent_framework_declared():
    package, client = need("agent_framework"), need("agent_framework_openai").OpenAIChatClient(model="gpt-4o")
    reply = asyncio.run(package.Agent(client, tools=[package.FunctionTool(name="pay_by_hand")]).run("Pay."))
    return any(content.type == "function_call" for message in reply.messages for content in message.contents)


@pytest.mark.parametrize("is_handed_the_call", [pydantic_ai_external, agno_external, agent_framework_declared])
def test_a_call_that_a_framework_leaves_to_the_program_is_decided(govern, provider, is_handed_the_call):
    need("openai")
    govern(CHARTER, on_refusal="tell")
    provider.turns = [[("pay_by_hand", {})]]
    assert not is_handed_the_call()
    assert govern.verdicts() == [("pay_by_hand", "block")]
