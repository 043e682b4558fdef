"""The gate: takes what an adapter has read, and answers with a permit or a refusal."""

import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from msgspec.structs import replace

from xybern.config import Settings
from xybern.exceptions import PolicyBlocked, XybernUnavailable
from xybern.gate import argument_snapshot, faults
from xybern.gate.calls import AgentRun, Call, Parameters, ToolCall
from xybern.gate.clerk import Clerk
from xybern.gate.context import SCOPE, ActiveCall, Chain, Scope
from xybern.gate.dedup import Paused, inner_scope, is_inner_layer, validation_for
from xybern.gate.handoffs import Handoffs
from xybern.gate.judge import Judge
from xybern.gate.permit import Permit
from xybern.gate.policy import ActivePolicy
from xybern.gate.referral import InvalidArguments, Referral
from xybern.gate.registry import AgentRegistry
from xybern.gate.steps import Blocking, Rest, Steps
from xybern.journal.flusher import JournalFlusher
from xybern.model.admin import AdminApi
from xybern.model.agents import CUSTOM
from xybern.model.decision_point import DecisionPoint
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.names import agent_key
from xybern.util import forks

_CHANGED = Evaluation("block", BuiltIn.ARGUMENTS_CHANGED, "The arguments changed while the call was waiting")


class InterceptionPoint:
    """One place where calls are intercepted. `read` takes the parameters of the function there, and says what the
    call is, or None if it is nothing to authorise."""

    def __init__(self, read: Callable[..., Call | None], framework: str = CUSTOM) -> None:
        self.read = read
        self.framework = framework


class Gate:
    def __init__(
        self,
        settings: Settings,
        policy: ActivePolicy,
        decision_point: DecisionPoint,
        flusher: JournalFlusher,
        admin_api: AdminApi | None,
    ):
        self.settings = settings
        self.policy = policy
        self.flusher = flusher
        self.registry = AgentRegistry(settings, flusher.journal)
        self.paused = Paused()
        self._clerk = Clerk(settings, flusher.journal)
        referral = Referral(settings, policy, self._clerk, decision_point, flusher, admin_api)
        self._judge = Judge(settings, policy, self._clerk, referral)
        self._handoffs = Handoffs(self._judge, self.registry, decision_point, settings.agent)

    def admit(self, site: InterceptionPoint, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Permit | Steps[Permit]:
        """Most calls wait for nothing, and have their permit at once. `drive` and `adrive` take either answer."""
        call = None
        try:
            forks.notice()
            call = site.read(*args, **kwargs) if self.registry.covers(site.framework) else None
            if call is None:
                return Permit(self, None, SCOPE.get())
            if time.monotonic() >= self.policy.stale_at:
                self._refresh_rules()
            admit = self._admit_after_look if self.policy.needs_sync else self._admit
            admitted = admit(call, site, (args, kwargs))
            return admitted if isinstance(admitted, Permit) else self._answering(call, admitted)
        except Exception as error:
            failure = error
        return self._answer(call, failure)  # outside the handler, so that what tells a model has no refusal behind it

    def _answering(self, call: Call, steps: Steps[Permit]) -> Steps[Permit]:
        try:
            return (yield from steps)
        except Exception as error:
            failure = error
        return self._answer(call, failure)

    def _answer(self, call: Call | None, error: Exception) -> Permit:
        """The one boundary for our own faults: harmless when observing, a refusal when enforcing."""
        if isinstance(error, InvalidArguments):
            return self._rejected(call, error.args[0])
        refusal = error if isinstance(error, PolicyBlocked) else self._refusal_for_fault(call, error)
        if refusal is None:
            return Permit(self, None, SCOPE.get())
        permit = Permit(self, call, (call and call.scope) or SCOPE.get())
        if permit.tells(refusal):
            return permit
        raise refusal

    def _refusal_for_fault(self, call: Call | None, error: Exception) -> PolicyBlocked | None:
        with suppress(Exception):  # a call that could not be read has not yet looked at the mode
            self.policy.confirm()
        if not self.policy.enforcing:
            faults.note(error, "A call went unobserved")
            return None
        faults.note(error, "A call could not be authorised")
        refusal = XybernUnavailable(getattr(call, "action", "The call"), faults.describe(error))
        refusal.__cause__ = error
        return refusal

    def _refresh_rules(self) -> None:
        try:
            self.policy.refresh()
        except Exception as error:
            if self.policy.enforcing:
                raise
            faults.note(error, "Observing goes on with the last rules known")

    def _admit_after_look(self, call: Call, site: InterceptionPoint, given: Parameters) -> Steps[Permit]:
        yield Blocking(self.policy.sync)
        self._refresh_rules()
        if type(call) is ToolCall:  # its arguments may have changed during the wait
            call = site.read(*given[0], **given[1]) or call
        admitted = self._admit(call, site, given)
        return admitted if isinstance(admitted, Permit) else (yield from admitted)

    def _admit_validated(self, call: ToolCall, site: InterceptionPoint, given: Parameters) -> Steps[Permit]:
        validation = call.validation = validation_for(call, call.scope or SCOPE.get())
        if not validation.done and not validation.certain and not self.policy.enforcing:
            call.validation = None
        elif not validation.done and validation.in_thread:
            yield Blocking(copy_context().run, validation.run)
        elif not validation.done:
            validation.run()
        if validation.passed:
            call.arguments, call.validate, call.rebuild = validation.arguments(), None, None
        admitted = self._admit(call, site, given)
        return admitted if isinstance(admitted, Permit) else (yield from admitted)

    def _admit(self, call: Call, site: InterceptionPoint, given: Parameters) -> Permit | Steps[Permit]:
        if type(call) is ToolCall and call.validation is not None and not call.validation.done:
            return self._admit_validated(call, site, given)
        outer = (call.scope or SCOPE.get()).vouched()
        if call.conversation is not None:
            outer = outer.in_conversation(call.conversation)
        if type(call) is not ToolCall:
            assert isinstance(call, AgentRun)
            return self._admit_run(call, site, outer)
        if outer.active_call is not None and is_inner_layer(call, site, outer, self.policy):
            return Permit(self, call, inner_scope(call, site, outer))

        agent, hops = call.agent or outer.agent or self.settings.agent, outer.hops
        if outer.team is not None and agent != outer.agent:
            hops = outer.team.hops.get(agent_key(agent), hops)
        active_call = ActiveCall(call, [call.through or site])
        scope = Scope(agent, hops, outer.session, outer.chain or Chain(), outer.team, active_call)
        permit = Permit(self, call, scope if call.hands_off else replace(scope, agent=call.agent or outer.agent))

        rest: Rest = ()
        if self.paused and (paused := self.paused.resume(call, scope, self.policy)):
            permit.rulings = active_call.rulings = paused[1]
            return self._hold_to_judged(permit, site, given)
        if call.target is not None:
            self.registry.register(agent, site.framework, {})
            rest = self._transfer(permit, active_call, call.target, scope)
        elif not call.delegates and (
            names := self.registry.recorded_as.get((agent, call.action))
            or self.registry.register_tool(agent, site.framework, call.action, call.describe)
        ):
            ruling, rest = self._judge.decide(names[0], names[1], call.arguments, None, scope, call)
            permit.rulings = active_call.rulings = (ruling,)
        return self._after(rest, permit, site, given) if rest else permit

    def _transfer(self, permit: Permit, active_call: ActiveCall, target: str, scope: Scope) -> Steps[None]:
        permit.rulings = active_call.rulings = yield from self._handoffs.transfer(active_call.call, target, scope)

    def _after(self, rest: Rest, permit: Permit, site: InterceptionPoint, given: Parameters) -> Steps[Permit]:
        yield from rest
        return self._hold_to_judged(permit, site, given)

    def _admit_run(self, run: AgentRun, site: InterceptionPoint, outer: Scope) -> Steps[Permit]:
        if run.agent is not None:
            self.registry.register(run.agent, site.framework, {})
        resumed = self.paused.resume(run, outer, self.policy) if self.paused else None
        scope, rulings = resumed or (yield from self._handoffs.start(run, outer))
        return Permit(self, run, scope, rulings)

    def _hold_to_judged(self, permit: Permit, site: InterceptionPoint, given: Parameters) -> Permit:
        if permit.rulings and (ruling := permit.rulings[0]).kept is not None:
            now, validation = site.read(*given[0], **given[1]), getattr(permit.call, "validation", None)
            if isinstance(now, ToolCall) and validation is not None and validation.passed:
                now.arguments, now.rebuild = validation.arguments(), None
            try:
                permit.parameters = argument_snapshot.parameters_as_judged(now, ruling.kept, ruling.encoded)
            except argument_snapshot.Changed:
                ruling.renew()
                self._clerk.conclude(ruling, _CHANGED)
        return permit

    def _rejected(self, call: Call | None, problem: Exception | str) -> Permit:
        """The framework's own answer to arguments that it does not accept."""
        assert isinstance(call, ToolCall)
        if isinstance(problem, Exception):
            raise problem from None
        if call.tell is None:
            raise PolicyBlocked(call.action, problem) from None
        permit = Permit(self, None, SCOPE.get())
        permit.refused, permit.reply = True, call.tell(problem)
        return permit
