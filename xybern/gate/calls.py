"""What an adapter hands to the gate: a tool call, or the start of an agent's run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from xybern.decision import Decision
from xybern.gate.context import Scope
from xybern.gate.validation import Validation
from xybern.model.agents import Pin, Tool
from xybern.model.decision_point import EscalationStatus
from xybern.model.evaluation import Evaluation
from xybern.values.results import Filter

Ending = Literal["ran", "failed", "paused"]
Parameters = tuple[tuple[Any, ...], dict[str, Any]]


class Call(Struct, kw_only=True):
    """What both kinds have in common. Everything but the names is optional."""

    # The framework's own id for it. With `ending`, one that pauses and is entered again is decided once.
    id: str | None = None
    # The framework's conversation or thread id, which becomes the session.
    conversation: str | None = None
    # True if the framework has made that id up for this run, so that a retry of the run will have another.
    conversation_is_generated: bool = False
    # Where it stands, if context variables do not reach this point.
    scope: Scope | None = None
    # Turns the text of a refusal into what the patched function returns (or raises) to tell the model.
    # Leave it out when no model asked for the call.
    tell: Callable[[str], Any] | None = None
    # Raising here would hang, be retried or kill a server, so always tell.
    must_tell: bool = False
    # The framework catches whatever is raised here, so a refusal that is to be raised ends the enclosing run instead.
    swallowed: bool = False
    # Waits for the answer to a held decision, for so many seconds, in place of the gate. Gives None if none came.
    wait: Callable[[Any, float, Decision], EscalationStatus | None] | None = None
    # How it ended, given its result or its exception. By default, any exception but a cancellation is a failure.
    ending: Callable[[Any], Ending | None] | None = None
    # The caller's own reason to block it, which stands unless the Charter refuses it too.
    objection: Evaluation | None = None
    # The tool's definition, if the workspace has yet to say that it trusts it.
    pin: Pin | None = None
    # What else says what it acts on: the `folder` that its paths start from, the `server` that runs it, and its
    # `receiver`, which is an object or the tool's function. An approval is bound to these, and the approver sees them.
    context: Mapping[str, object] = {}


class ToolCall(Call):
    action: str
    arguments: Any  # as the tool will receive them: the live objects, without injected context
    agent: str | None = None  # by default, the agent whose run this is
    # Set for a framework's own transfer tool, which is then a hand-off and not an action.
    target: str | None = None
    # True for a framework's own tool that runs a sub-agent. It is no action: the run that it starts is the hand-off.
    # Also for one that only ends a run or builds its answer.
    delegates: bool = False
    # Picks out the item of a stream that is the call's result, where the framework stops reading at it.
    is_result: Callable[[Any], bool] | None = None
    # The tool's description and schema. Asked for once.
    describe: Callable[[], Tool] | None = None
    # Asked before a person is: the framework's own error if it would reject these arguments, to raise or to tell.
    validate: Callable[[], Exception | str | None] | None = None
    # The patched function's parameters with these arguments instead. Without it, a call whose arguments change
    # while it waits is refused.
    rebuild: Callable[[Any], Parameters] | None = None
    # The tool's validators, where they could change a value. The gate runs them, and judges what they make.
    validation: Validation | None = None
    # Applies a function to each text of a result, where the default (text, lists, mappings, models) would not do.
    reshape: Callable[[Any, Filter], Any] | None = None
    # The id() of the client, server or mount that passes the call on. Behind it, any layer may see the call again.
    through: int | None = None
    # False if an agent that it starts is handed work only by the call's own agent, never by the default one.
    hands_off: bool = True


class AgentRun(Call):
    """It is a hand-off if another agent caused it."""

    agent: str | None  # None for an unnamed agent, which acts as its caller
    # The text that it is given: at the top the person's request, further down the hand-off's instruction.
    request: Callable[[], str | None] | None = None
    # Members of the same team that pass control to it. By default that is the agent whose run encloses it.
    after: Sequence[Scope] = ()
    # It goes on with the conversation's paused run.
    resumes: bool = False
    # The chain and team that it goes on with, where its saved state tells of them.
    saved: Scope | None = None
    # Given the run's scope, returns the adapter's own `Scope.state` for it.
    begin: Callable[[Scope], Any] | None = None
