"""The gate takes the call that an adapter has read, works out who makes it, and answers with a permit or a refusal."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from msgspec.structs import replace

from xybern.exceptions import PolicyBlocked, PolicyEscalated, XybernUnavailable
from xybern.gate import argument_snapshot, faults
from xybern.gate.calls import AgentRun, Call, Parameters, ToolCall
from xybern.gate.context import SCOPE, ActiveCall, Chain, Origin, Scope
from xybern.gate.dedup import DecidedAhead, Paused, inner_scope, is_inner_layer, validation_for
from xybern.gate.handoffs import Handoffs
from xybern.gate.permit import Permit
from xybern.gate.pipeline import Authorization, Pipeline
from xybern.gate.refusals import InvalidArguments
from xybern.gate.registry import AgentRegistry
from xybern.gate.replays import WORKFLOW
from xybern.model.agents import CUSTOM
from xybern.model.decided import Decided
from xybern.model.evaluation import BuiltIn, refusal
from xybern.model.names import agent_key
from xybern.util import forks
from xybern.util.steps import Blocking, Steps

_CHANGED = refusal(BuiltIn.ARGUMENTS_CHANGED, "The arguments changed while the call was waiting")


class InterceptionPoint:
    """This is one place where calls are intercepted.

    `read` takes the parameters of the function there, and says what the call is, or None if it is nothing to authorise.
    """

    def __init__(self, read: Callable[..., Call | None], framework: str = CUSTOM, is_ahead: bool = False) -> None:
        self.read = read
        self.is_ahead = is_ahead  # Calls are met here when a model asks for them, and run later.
        self.framework = framework


class Gate:
    def __init__(self, pipeline: Pipeline) -> None:
        self.settings = pipeline.settings
        self.policy = pipeline.policy
        self.flusher = pipeline.flusher
        self.journal = pipeline.flusher.journal
        self.registry = AgentRegistry(self.settings, self.journal)
        self.paused = Paused()
        self.ahead = DecidedAhead()
        self.process_has_history = False  # A call in the process's own session has left a mark.
        self._pipeline = pipeline
        self._handoffs = Handoffs(self._pipeline, self.registry)

    def admit(self, point: InterceptionPoint, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Permit]:
        steps, workflow = self._admit(point, args, kwargs), WORKFLOW.get()
        return steps if workflow is None else workflow.admit(steps)

    def _admit(self, point: InterceptionPoint, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Permit]:
        """This is the one boundary for our own faults, which are harmless when observing and refuse when enforcing."""
        call = None
        try:
            forks.notice()
            call = point.read(*args, **kwargs) if self.registry.covers(point.framework) else None
            if call is None:
                return Permit(self, None, SCOPE.get())
            self.policy.refresh_for_call()
            if self.policy.needs_sync:
                yield from self.sync()
                if type(call) is ToolCall:  # Its arguments may have changed during the wait.
                    call = point.read(*args, **kwargs) or call
            if type(call) is ToolCall and call.validation is not None and not call.validation.done:
                yield from self._validate(call)
            outer = (call.scope or SCOPE.get()).vouched()
            if call.conversation is not None:
                outer = outer.in_conversation(call.conversation, call.conversation_is_generated)
            if isinstance(call, AgentRun):
                return (yield from self._admit_run(call, point, outer))
            assert isinstance(call, ToolCall)
            return (yield from self._admit_tool(call, point, outer, (args, kwargs)))
        except Exception as error:
            failure = error
        try:
            return self._answer(call, failure)  # Outside the handler, new exceptions are not chained to this one.
        finally:
            del failure  # It would keep the caller's objects alive through its traceback.

    def admit_model_call(self, call: ToolCall, scope: Scope, counts_tokens: bool) -> Steps[Decided]:
        """This raises unless the call may be sent. The tokens of earlier calls may still be in the journal."""
        if counts_tokens and (self.policy.enforcing or self.settings.base_url is None):
            yield Blocking(self._pipeline.decision_point.catch_up)
        return (
            yield from Authorization(self._pipeline, call, scope, call.arguments).run(call.agent or "", call.action)
        )

    def sync(self) -> Steps[None]:
        yield Blocking(self.policy.sync)
        self.policy.refresh_for_call()

    def _validate(self, call: ToolCall) -> Steps[None]:
        validation = call.validation = validation_for(call, call.scope or SCOPE.get())
        if not validation.done and not validation.certain and not self.policy.enforcing:
            call.validation = None
        elif not validation.done and validation.in_thread:
            yield Blocking(copy_context().run, validation.run)
        elif not validation.done:
            validation.run()
        if validation.passed:
            call.arguments, call.validate, call.rebuild = validation.arguments(), None, None

    def _admit_run(self, run: AgentRun, point: InterceptionPoint, outer: Scope) -> Steps[Permit]:
        if run.agent is not None:
            self.registry.register(run.agent, point.framework, {})
        resumed = self.paused.resume(run, outer, self.policy) if self.paused else None
        scope, decided = resumed or (yield from self._handoffs.start(run, outer))
        return Permit(self, run, scope, decided)

    def _admit_tool(self, call: ToolCall, point: InterceptionPoint, outer: Scope, given: Parameters) -> Steps[Permit]:
        if call.server is None and self.policy.reads_server:  # Searching a framework's tool for it takes time.
            call.server = getattr(call.context, "server_name", None)
        if outer.active_call is not None and is_inner_layer(call, point, outer, self.policy):
            return Permit(self, call, inner_scope(call, point, outer))
        agent, hops = call.agent or outer.agent or self.settings.agent, outer.hops
        if outer.team is not None and agent != outer.agent:
            hops = outer.team.hops.get(agent_key(agent), hops)
        active = ActiveCall(call, [call.through or point])
        scope = Scope(agent, hops, outer.session, outer.chain or Chain(), outer.team, active)

        if self.ahead and not point.is_ahead:
            scope, active.decided = self.ahead.take(call, scope, self.policy)
        if active.decided:
            pass
        elif self.paused and (paused := self.paused.resume(call, scope, self.policy)):
            active.decided = paused[1]
        elif call.target is not None:
            self.registry.register(agent, point.framework, {})
            active.decided = yield from self._handoffs.transfer(call, call.target, scope)
        elif not call.delegates and (names := self.registry.names(agent, point.framework, call.action, call.describe)):
            active.decided = ((yield from Authorization(self._pipeline, call, scope, call.arguments).run(*names)),)
            if active.decided[0].evaluation.marks and (scope.session is None or scope.session.origin is Origin.PROCESS):
                self.process_has_history = True

        parameters = None if active.kept is None else self._as_decided(call, scope, point, given)
        inside = scope if call.hands_off else replace(scope, agent=call.agent or outer.agent)
        return Permit(self, call, inside, active.decided, parameters)

    def _as_decided(
        self, call: ToolCall, scope: Scope, point: InterceptionPoint, given: Parameters
    ) -> Parameters | None:
        """Give other parameters to run the call with, if the caller's objects changed while it waited."""
        active, now = scope.active_call, point.read(*given[0], **given[1])
        assert active is not None and active.kept is not None
        if isinstance(now, ToolCall) and call.validation is not None and call.validation.passed:
            now.arguments, now.rebuild = call.validation.arguments(), None
        try:
            return argument_snapshot.parameters_as_judged(now, active.kept, active.decided[0].request.encoded)
        except argument_snapshot.Changed:
            Authorization(self._pipeline, call, scope, call.arguments).overrule(active.decided[0], _CHANGED)
            raise

    def _answer(self, call: Call | None, error: Exception) -> Permit:
        if isinstance(error, InvalidArguments):
            return self._rejected(call, error.args[0])
        refused = error if isinstance(error, PolicyBlocked) else self._refusal_for_fault(call, error)
        if refused is None:
            return Permit(self, None, SCOPE.get())
        if (workflow := WORKFLOW.get()) is not None:
            workflow.note(refused)
        elif isinstance(refused, PolicyEscalated) and call and call.pause and self._pipeline.approvals.pauses(call):
            call.pause(refused)
        permit = Permit(self, call, (call and call.scope) or SCOPE.get())
        if permit.tells(refused):
            return permit
        try:
            raise refused
        finally:
            del refused, error

    def _refusal_for_fault(self, call: Call | None, error: Exception) -> PolicyBlocked | None:
        with suppress(Exception):  # A call that could not be read has not yet looked at the mode.
            self.policy.confirm()
        if not self.policy.enforcing:
            faults.note(error, "A call went unobserved")
            return None
        faults.note(error, "A call could not be authorised")
        unavailable = XybernUnavailable(getattr(call, "action", "The call"), faults.describe(error))
        unavailable.__cause__ = error
        return unavailable

    def _rejected(self, call: Call | None, problem: Exception | str) -> Permit:
        """Give the framework's own answer to arguments that it does not accept."""
        assert isinstance(call, ToolCall)
        if isinstance(problem, Exception):
            raise problem from None
        if call.tell is None:
            raise PolicyBlocked(call.action, problem) from None
        return Permit(self, None, SCOPE.get(), refused=True, reply=call.tell(problem))
