"""The gate: takes what an adapter has read, and answers with a permit or a refusal."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from xybern.config import Settings
from xybern.exceptions import PolicyBlocked, XybernUnavailable
from xybern.gate import custody, faults
from xybern.gate.calls import AgentRun, Call, ToolCall
from xybern.gate.context import SCOPE, Chain, Frame, Scope
from xybern.gate.handoffs import Handoffs
from xybern.gate.judge import Invalid, Judge
from xybern.gate.permit import Permit
from xybern.gate.repeats import Paused, inner_scope, is_inner_layer
from xybern.gate.roster import Roster
from xybern.gate.rules import Rules
from xybern.gate.ruling import Ruling
from xybern.gate.steps import Blocking, Steps
from xybern.ledger.courier import Courier
from xybern.model import forks
from xybern.model.agents import CUSTOM
from xybern.model.authority import Authority
from xybern.model.desk import Desk
from xybern.model.match import Match
from xybern.model.names import agent_key

_CHANGED = Match("block", "arguments-changed", "The arguments changed while the call was waiting")


class Site:
    """One place where calls are intercepted. `read` takes the parameters of the function there, and says what the
    call is, or None if it is nothing to authorise."""

    def __init__(self, read: Callable[..., Call | None], framework: str = CUSTOM) -> None:
        self.read = read
        self.framework = framework


class Gate:
    def __init__(self, settings: Settings, rules: Rules, authority: Authority, courier: Courier, desk: Desk | None):
        self.settings = settings
        self.rules = rules
        self.courier = courier
        self.roster = Roster(settings, courier)
        self.paused = Paused()
        self._judge = Judge(settings, rules, authority, courier, desk)
        self._handoffs = Handoffs(self._judge, self.roster, authority, settings.agent)

    def admit(self, site: Site, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Steps[Permit]:
        """The one boundary for our own faults: harmless when observing, a refusal when enforcing."""
        call = None
        try:
            forks.notice()
            call = site.read(*args, **kwargs) if self.roster.covers(site.framework) else None
            if call is None:
                return Permit(self, None, SCOPE.get())
            self._refresh_rules()
            if self.rules.wants_look:
                yield Blocking(self.rules.look)
                self._refresh_rules()
                if type(call) is ToolCall:  # its arguments may have changed during the wait
                    call = site.read(*args, **kwargs) or call
            scope = call.scope or SCOPE.get()
            if call.conversation is not None:
                scope = scope.in_conversation(call.conversation)
            if type(call) is not ToolCall:
                assert isinstance(call, AgentRun)
                return (yield from self._admit_run(call, site, scope))
            permit = yield from self._admit_tool(call, site, scope)
            if permit.rulings and permit.rulings[0].kept is not None:
                self._hold_to_judged(permit, permit.rulings[0], site.read(*args, **kwargs))
            return permit
        except PolicyBlocked as error:
            refusal = error
        except Invalid as invalid:
            return self._rejected(call, invalid.args[0])
        except Exception as error:
            with suppress(Exception):  # a call that could not be read has not yet looked at the mode
                self.rules.refresh()
            if not self.rules.enforcing:
                faults.note(error, "A call went unobserved")
                return Permit(self, None, SCOPE.get())
            faults.note(error, "A call could not be authorised")
            refusal = XybernUnavailable(getattr(call, "action", "The call"), faults.describe(error))
            refusal.__cause__ = error
        permit = Permit(self, call, (call and call.scope) or SCOPE.get())
        if permit.tells(refusal):
            return permit
        raise refusal

    def _refresh_rules(self) -> None:
        try:
            self.rules.refresh()
        except Exception as error:
            if self.rules.enforcing:
                raise
            faults.note(error, "Observing goes on with the last rules known")

    def _admit_tool(self, call: ToolCall, site: Site, outer: Scope) -> Steps[Permit]:
        if outer.frame is not None and is_inner_layer(call, site, outer, self.rules):
            return Permit(self, call, inner_scope(call, site, outer))

        agent, hops = call.agent or outer.agent or self.settings.agent, outer.hops
        if outer.team is not None and agent != outer.agent:
            hops = outer.team.hops.get(agent_key(agent), hops)
        frame = Frame(call, None, [call.through or site])
        scope = Scope(agent, hops, outer.session, outer.chain or Chain(), outer.team, frame)

        rulings: tuple[Ruling, ...] = ()
        if self.paused and (paused := self.paused.resume(call, scope, self.rules)):
            rulings = paused[1]
        elif call.target is not None:
            self.roster.introduce(agent, site.framework, {})
            rulings = yield from self._handoffs.transfer(call, call.target, scope)
        elif not call.delegates and self.roster.governs(agent, call.action):
            if (agent, call.action) not in self.roster.introduced:
                self.roster.introduce(agent, site.framework, {call.action: call.describe})
            rulings = ((yield from self._judge.decide(call.action, call.arguments, None, scope, call)),)
        frame.ruling = rulings[0] if rulings else None
        if not call.hands_off:
            scope = replace(scope, agent=call.agent or outer.agent)
        return Permit(self, call, scope, rulings)

    def _admit_run(self, run: AgentRun, site: Site, outer: Scope) -> Steps[Permit]:
        if run.agent is not None:
            self.roster.introduce(run.agent, site.framework, {})
        resumed = self.paused.resume(run, outer, self.rules) if self.paused else None
        scope, rulings = resumed or (yield from self._handoffs.start(run, outer))
        return Permit(self, run, scope, rulings)

    def _hold_to_judged(self, permit: Permit, ruling: Ruling, now: Call | None) -> None:
        try:
            permit.parameters = custody.parameters_as_judged(now, ruling.kept or {}, ruling.encoded)
        except custody.Changed:
            ruling.renew()
            self._judge.conclude(ruling, _CHANGED)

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
