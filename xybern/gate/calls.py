"""An adapter hands the gate either a tool call or the start of an agent's run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NoReturn

from msgspec import Struct

from xybern.charter.conversation.store import PastMessage
from xybern.decision import Decision
from xybern.exceptions import PolicyEscalated
from xybern.gate.context import Scope
from xybern.gate.validation import Validation
from xybern.model.agents import Pin, Tool
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import Evaluation
from xybern.values.results import Filter

Ending = Literal["ran", "failed", "paused"]
Parameters = tuple[tuple[Any, ...], dict[str, Any]]
Pause = Callable[[PolicyEscalated], NoReturn]


class Call(Struct, kw_only=True):
    """Both kinds of call have these fields. Everything but the names is optional."""

    # This is the framework's own id for it. With `ending`, one that pauses and is entered again is decided once.
    id: str | None = None
    # This is the framework's conversation or thread id, which becomes the session.
    conversation: str | None = None
    # This is True if the framework has made that id up for this run, so that a retry of the run will have another.
    conversation_is_generated: bool = False
    # This is the call's scope, for where context variables do not reach.
    scope: Scope | None = None
    # This turns the text of a refusal into what the patched function returns (or raises) to tell the model. Leave it
    # out when no model asked for the call.
    tell: Callable[[str], Any] | None = None
    # Raising here would hang, be retried or kill a server, so always tell.
    must_tell: bool = False
    # The framework catches whatever is raised here, so a refusal that is to be raised ends the enclosing run instead.
    swallowed: bool = False
    # This waits in the gate's place for a held call's answer, for so many seconds. It gives None if none came.
    wait: Callable[[Any, float, Decision], EscalationStatus | None] | None = None
    # This raises whatever suspends the run until it is resumed, when the call is entered and decided again.
    pause: Pause | None = None
    # This says how it ended, from its result or exception. By default, any exception but a cancellation is a failure.
    ending: Callable[[Any], Ending | None] | None = None
    # This is the caller's own reason to block it, which stands unless the Charter refuses it too.
    objection: Evaluation | None = None
    # This is the tool's definition, if the workspace has yet to say that it trusts it.
    pin: Pin | None = None
    # This names the `folder` that its paths start from, the `server` that runs it, and its `receiver`, which is an
    # object or the tool's function. An approval is bound to these, and the approver sees them.
    context: Mapping[str, object] = {}
    # This is the name of the MCP server whose tool it is, or an empty text if there is one and its name is not known.
    server: str | None = None
    # This gives the conversation so far, oldest first, where the framework has it. It is asked once in a chain.
    messages: Callable[[], Iterable[PastMessage]] | None = None


class ToolCall(Call):
    action: str
    arguments: Any  # These are the live objects that the tool will receive, without injected context.
    agent: str | None = None  # The default is the agent whose run this is.
    # Set for a framework's own transfer tool, which is then a hand-off and not an action.
    target: str | None = None
    # This is true for a framework's own tool that runs a sub-agent, ends a run or builds its answer. Such a tool is not
    # decided itself: the run that it starts is the hand-off.
    delegates: bool = False
    # This picks out the item of a stream that is the call's result, where the framework stops reading at it.
    is_result: Callable[[Any], bool] | None = None
    # This gives the tool's description and schema, and is called once.
    describe: Callable[[], Tool] | None = None
    # Before a person is asked, this gives the framework's own error if it would reject these arguments.
    validate: Callable[[], Exception | str | None] | None = None
    # This gives the patched function's parameters with these arguments instead. Without it, a call whose arguments
    # change while it waits is refused.
    rebuild: Callable[[Any], Parameters] | None = None
    # These are the tool's validators, if they could change a value. The gate runs them, and judges what they make.
    validation: Validation | None = None
    # This applies a function to each text of a result, where the default (text, lists, mappings, models) would not do.
    reshape: Callable[[Any, Filter], Any] | None = None
    # This is the id() of the client, server or mount that passes the call on. Any layer behind it may see it again.
    through: int | None = None
    # It only passes the call on to the tool of this name, perhaps with its arguments renamed.
    renames: str | None = None
    # This is False if an agent that it starts is handed work only by the call's own agent, never by the default one.
    hands_off: bool = True
    # This takes the tool's result out of a wrapper that `values/envelopes.py` cannot recognise.
    content: Callable[[Any], Any] | None = None


class AgentRun(Call):
    """It is a hand-off if another agent caused it."""

    agent: str | None  # An unnamed agent acts as its caller.
    # This gives the run's input, which is the person's prompt at the top and a hand-off's instruction further down.
    request: Callable[[], str | None] | None = None
    # These members of its team pass control to it. By default that is the agent whose run encloses it.
    after: Sequence[Scope] = ()
    # It goes on with the conversation's paused run.
    resumes: bool = False
    # This is the chain and team that it goes on with, where its saved state tells of them.
    saved: Scope | None = None
    # Given the run's scope, this returns the adapter's own `Scope.state` for it.
    begin: Callable[[Scope], Any] | None = None
    # This is True if it runs in another process, which is told of its hand-off.
    is_remote: bool = False
    # Another process says in this written `ChainState` that it has handed this run over.
    received: str | None = None
    # Its model will read earlier turns that `messages` cannot give. Unless they were followed here, they are unknown.
    has_past: bool = False
