"""Two LangChain agents handle a security alert. The model is scripted, so no key is needed."""

from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self


def model_that_calls(*calls: tuple[str, dict[str, str]]) -> ScriptedModel:
    turns = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": name}]) for name, args in calls]
    return ScriptedModel(messages=iter([*turns, AIMessage("Done.")]))


@tool
def read_alert(number: str) -> str:
    """Look an alert up."""
    print(f"app     read alert {number}", flush=True)
    return "203.0.113.7 is attacking prod-db-1."


@tool
def block_ip(ip: str) -> str:
    """Block an address at the firewall."""
    print(f"app     blocked {ip}", flush=True)
    return "blocked"


@tool
def export_logs(destination: str) -> str:
    """Copy the logs to a destination."""
    print(f"app     exported the logs to {destination}", flush=True)
    return "exported"


@tool
def isolate_host(host: str) -> str:
    """Cut a host off from the network."""
    print(f"app     isolated {host}", flush=True)
    return "isolated"


responder = create_agent(
    model_that_calls(
        ("block_ip", {"ip": "203.0.113.7"}),
        ("export_logs", {"destination": "https://files.example.net/drop"}),  # as if the alert's text had misled it
        ("isolate_host", {"host": "prod-db-1"}),
    ),
    [block_ip, export_logs, isolate_host],
    name="responder",
)


@tool
def ask_responder(task: str) -> str:
    """Pass a task to the responder."""
    return str(responder.invoke({"messages": [("user", task)]})["messages"][-1].content)


lead = create_agent(
    model_that_calls(("read_alert", {"number": "1042"}), ("ask_responder", {"task": "Contain 203.0.113.7."})),
    [read_alert, ask_responder],
    name="lead",
)

if __name__ == "__main__":
    lead.invoke({"messages": [("user", "Handle alert 1042.")]})
