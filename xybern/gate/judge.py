"""From a call to its verdict. Most are matched and concluded at once; the rest are referred."""

import time
from functools import partial

from xybern.config import Settings
from xybern.gate import tracing
from xybern.gate.calls import Call
from xybern.gate.clerk import Clerk
from xybern.gate.context import Scope, process_session
from xybern.gate.policy import ActivePolicy
from xybern.gate.referral import Referral
from xybern.gate.ruling import Ruling
from xybern.gate.steps import Rest, Steps
from xybern.model.evaluation import BuiltIn, Evaluation
from xybern.model.names import record_id
from xybern.model.record import Content, content_of
from xybern.model.request import Request
from xybern.values.form import OverLimit, snapshot


class Judge:
    def __init__(self, settings: Settings, policy: ActivePolicy, clerk: Clerk, referral: Referral) -> None:
        self._policy = policy
        self._clerk = clerk
        self._referral = referral
        self._keeps_arguments = {enforced: settings.keeps_arguments(enforced) for enforced in (False, True)}

    def decide(
        self, agent: str, name: str, arguments: object, target: str | None, scope: Scope, call: Call
    ) -> tuple[Ruling, Rest]:
        """The action may run unless this, or the rest that it returns, raises. The names are clean text."""
        chain, session = scope.chain, scope.session or process_session()
        assert chain is not None
        action = Request(
            agent,
            name,
            {},
            record_id(),
            time.time(),
            session.id,
            chain.id,
            next(chain.steps),
            session.user,
            scope.hops,
            target,
            chain.prompt,
            self._policy.enforcing,
        )
        action.context = call.context
        ruling = Ruling(action, chain, session)
        if tracing.may_be_on():
            return ruling, tracing.traced(partial(self._take, ruling, arguments, call), ruling, scope, call)
        return ruling, self._take(ruling, arguments, call)

    def _take(self, ruling: Ruling, arguments: object, call: Call) -> Rest:
        policy, action = self._policy, ruling.action
        try:
            action.arguments, ruling.encoded = snapshot(arguments)
        except OverLimit as limit:
            ruling.content = Content()
            return self._clerk.conclude(ruling, Evaluation("block", BuiltIn.LIMITS, str(limit)))
        ruling.content = content_of(action, ruling.encoded)
        if not self._keeps_arguments[action.enforced]:
            ruling.content = Content(arguments_sha256=ruling.content.digest_of_arguments())
        if policy.has_stops and (stop := policy.stop(action)):
            return self._clerk.conclude(ruling, stop)
        if policy.has_history and policy.reads_history(action):
            return self._match_with_history(ruling, arguments, call)
        return self._match(ruling, arguments, call)

    def _match_with_history(self, ruling: Ruling, arguments: object, call: Call) -> Steps[None]:
        ruling.keep(arguments)
        yield from self._referral.look_up_history(ruling.action)
        yield from self._match(ruling, arguments, call)

    def _match(self, ruling: Ruling, arguments: object, call: Call) -> Rest:
        policy, action = self._policy, ruling.action
        match = policy.match(action, ruling.encoded)
        asks = policy.asks_always and action.enforced  # and then `match` is only the floor for an outage
        if asks and (objection := policy.objection(action, ruling.encoded)):
            return self._clerk.conclude(ruling, objection)
        if (call.objection or call.pin) and (asks or match.verdict in ("allow", "escalate")):
            if call.objection is not None:
                return self._clerk.conclude(ruling, call.objection)
            action.pin, asks = call.pin, True
        if asks or match.needs_workspace(action.enforced):
            return self._referral.consult(ruling, match, arguments, call)
        return self._clerk.conclude(ruling, match)
