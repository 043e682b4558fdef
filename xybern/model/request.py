"""A request says who wants to do what, and for whom. Its context is what has to be looked up to decide it."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from xybern.model.access import ApiKey
from xybern.model.agents import Pin
from xybern.model.names import agent_key
from xybern.model.origins import ConversationView
from xybern.model.record import Content, Signature


class Hop(Struct, frozen=True, gc=False):
    """A hop is one hand-off above an action."""

    id: str  # This is the id of the record that allowed it.
    source: str
    target: str
    since: float  # `source` first handed to `target` then, so handing off again in a chain extends no grant.


def merged(paths: Iterable[tuple[Hop, ...]]) -> tuple[Hop, ...]:
    """Work that several agents pass on together is under all of their grants."""
    return tuple({hop: None for path in paths for hop in path})


class History(Struct, frozen=True):
    """These are the marks that allowed actions have left so far (see `Evaluation.marks`)."""

    session: frozenset[str] = frozenset()
    chain: frozenset[str] = frozenset()


class ChainState(Struct, frozen=True, omit_defaults=True):
    """This says how far a chain has got, so that it can go on later or elsewhere under the same grants."""

    chain: str
    steps: int  # The chain has taken this many.
    prompt: str | None
    hops: dict[str, tuple[Hop, ...]]  # These are listed by the key of each agent that was handed work.
    first_handed: list[tuple[str, str, float]] = []  # Each pair of agents has the time of its first hand-off.
    agent: str | None = None  # This agent goes on with the work.
    user: str | None = None
    visitor: str | None = None  # See `Session.visitor`.
    attributes: dict[str, Any] | None = None
    # Each part of a workflow has the agents whose work it passes on.
    holders: dict[str, list[tuple[str | None, tuple[Hop, ...]]]] = {}

    @classmethod
    def read(cls, text: str | bytes) -> "ChainState":
        """This also reads the bookmarks, Celery headers and hook files that release 0.1 wrote."""
        saved = msgspec.json.decode(text, type=dict[str, Any])
        saved.setdefault("steps", saved.get("next_step", saved.get("step", 1)) - 1)
        agent = saved.setdefault("agent", saved.get("target"))
        if not isinstance(hops := saved.get("hops", []), dict):
            saved["hops"] = {agent_key(agent or ""): hops}
        return msgspec.convert({"prompt": None} | saved, cls)

    def written(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def agent_hops(self) -> tuple[Hop, ...]:
        return self.hops.get(agent_key(self.agent or ""), ())


class Binding(Struct, frozen=True):
    """This is what else must be the same for an approval of one call to be spent on another."""

    digest: str = ""  # It covers the context, and the conversation or else the request.
    context: dict[str, Any] = {}  # The approver is shown this, and it is masked.
    resource: str = ""  # This digest covers the context alone, since a standing approval outlasts a request.


class Sender(Struct, frozen=True, gc=False):
    """This says who sent a request to a server, and how far the server has verified it."""

    key: ApiKey
    signature: Signature | None = None
    basis: str | None = None  # See `Record.basis`.


class Context(Struct, frozen=True, gc=False):
    """This is gathered for a request before it is evaluated. A rule reads whatever is missing as unknown."""

    history: History | None = None
    facts: Mapping[str, Any] | None = None  # These come from the acting process, and are None inside it.
    judged: Mapping[str, bool | None] | None = None  # A model gave these answers to `judge` questions.


NO_CONTEXT = Context()
NEW_SESSION = Context(History())


class Request(Struct, frozen=True):
    """A request is a tool call, or with `target` a hand-off."""

    agent: str
    action: str
    arguments: dict[str, Any]  # They are whole, unmasked, and in their JSON form.
    id: str = ""
    time: float = 0.0
    session: str = ""
    chain: str = ""
    step: int = 1
    user: str | None = None
    hops: tuple[Hop, ...] = ()  # The outermost comes first.
    target: str | None = None
    prompt: str | None = None  # This is what the person asked for, which began the chain.
    enforced: bool = True
    encoded: bytes = b""  # These are the same arguments as bytes.
    content: Content | None = None  # This is what the ledger keeps of the arguments and the prompt.
    resource: Mapping[str, object] = {}  # This is `ToolCall.context`: the folder, server or object that it acts on.
    linked_session: str | None = None  # The request shares this session's history too.
    pin: Pin | None = None  # The workspace compares this definition of the tool with those that it trusts.
    trace_id: str | None = None
    binding: Binding = Binding()  # It is worked out only for an enforced request that goes to the workspace.
    held: str | None = None  # The call has waited on this escalation.
    sender: Sender | None = None
    conversation: ConversationView | None = None  # Only the acting process has it.
    attributes: dict[str, Any] | None = None  # The program gave these for its user. They are in their JSON form.
    server: str | None = None  # The tool is this MCP server's. The name is empty if it is not known.

    @property
    def on_behalf_of(self) -> str | None:
        return self.hops[-1].source if self.hops else None

    @property
    def own_session(self) -> str:
        return self.namespaced(self.session)

    def namespaced(self, session: str) -> str:
        """A thread's id may well be "1", so unrelated API keys mean different sessions by one id."""
        return f"{self.sender.key.session_namespace if self.sender else ''}\n{session}"

    @property
    def termination_scope(self) -> str:
        """It is empty in an embedded workspace, where a session ends for everybody."""
        return self.sender.key.termination_scope if self.sender else ""
