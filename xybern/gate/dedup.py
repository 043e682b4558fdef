"""One call is one decision, however many layers see it, and also when it pauses and is entered again."""

import threading
import time
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from xybern.gate.calls import AgentRun, Call, ToolCall
from xybern.gate.context import ActiveCall, Scope, process_session
from xybern.gate.policy import ActivePolicy
from xybern.gate.validation import Validation
from xybern.model.decided import Decided
from xybern.model.evaluation import STRICTNESS, BuiltIn
from xybern.model.names import action_key, agent_key
from xybern.util.bounded_cache import BoundedCache
from xybern.values.form import OverLimit, encode, snapshot

_MAX_PENDING = 256
_PENDING_SECONDS = 600  # After this, a call that looks the same is taken to be another.


class Paused(BoundedCache):
    def remember(self, call: Call, scope: Scope, decided: tuple[Decided, ...]) -> None:
        if call.id is not None or isinstance(call, ToolCall):  # A tool call with no id is known by its arguments.
            self.put(_key(call, scope), (scope, decided))

    def resume(self, call: Call, scope: Scope, policy: ActivePolicy) -> tuple[Scope, tuple[Decided, ...]] | None:
        """Give what this call paused with, if it is unchanged and today's rules are no stricter with it."""
        earlier, decided = self.pop(_key(call, scope), (None, ()))
        if earlier is None or not all(_still_stands(each, policy) for each in decided):
            return None
        if isinstance(call, ToolCall):
            same_caller = (earlier.agent, earlier.hops) == (scope.agent, scope.hops)
            if not decided or not same_caller or _arguments(call) != decided[0].request.arguments:
                return None
        return earlier, decided


class Pending(Struct, eq=False):
    """A call that was decided when a model asked for it, and that the program has yet to run."""

    key: tuple[object, ...]
    id: str | None
    scope: Scope
    decided: Decided
    taken: threading.Lock = field(default_factory=threading.Lock)  # Whoever takes it records how the call ends.


class DecidedAhead(BoundedCache):
    """These wait for an adapter or `@protected` to meet them, by who would make the call and its name."""

    def add(self, outer: Scope, id: str | None, scope: Scope, decided: Decided) -> Pending:
        key = _caller(outer, scope.agent or "", decided.request.action)
        pending = Pending(key, id, scope, decided)
        self.put(key, (*self.get(key, ())[-_MAX_PENDING:], pending))
        return pending

    def remove(self, pending: Pending) -> bool:
        """This is true for only the first to ask."""
        is_first = pending.taken.acquire(blocking=False)
        if others := tuple(other for other in self.get(pending.key, ()) if not other.taken.locked()):
            self[pending.key] = others
        else:
            self.pop(pending.key, None)
        return is_first

    def take(self, call: ToolCall, scope: Scope, policy: ActivePolicy) -> tuple[Scope, tuple[Decided, ...]]:
        """Give the scope that the call was asked for in, and its decision unless the rules would see a difference."""
        waiting: tuple[Pending, ...] = self.get(_caller(scope, scope.agent or "", call.action), ())
        if not waiting or call.target is not None or call.objection or call.pin or (given := _arguments(call)) is None:
            return scope, ()
        for pending in sorted(waiting, key=lambda each: (each.id != call.id, each.decided.request.arguments != given)):
            stands = _covers(pending.decided, call, given, policy)
            if (stands or (call.id is not None and call.id == pending.id)) and self.remove(pending):
                asked_in = replace(scope, session=pending.scope.session, chain=pending.scope.chain)
                return asked_in, (pending.decided,) if stands else ()
        return scope, ()


def _caller(scope: Scope, agent: str, action: str) -> tuple[object, ...]:
    session = scope.session or process_session()
    return session.id, session.user, agent_key(agent), scope.hops, action_key(action)


def _covers(decided: Decided, call: ToolCall, given: dict[str, Any], policy: ActivePolicy) -> bool:
    request = decided.request
    if time.time() - request.time > _PENDING_SECONDS or request.enforced != policy.enforcing:
        return False
    if not _keeps_keys(request.arguments, given) or not _alike(request.arguments, given):
        return False
    again = replace(request, arguments=given, encoded=encode(given), resource=call.context, server=call.server)
    return policy.evaluate(again, decided.context) == decided.evaluation


def is_inner_layer(call: ToolCall, point: object, scope: Scope, policy: ActivePolicy) -> bool:
    """Say whether an inner layer sees the call in progress again. A recursive tool passes one point twice."""
    active_call = scope.active_call
    if (
        active_call is None
        or not active_call.points
        or point in active_call.points
        or call.through in active_call.points
    ):
        return False
    call.server = _server_of(call, active_call)
    if active_call.call.renames == call.action and active_call.decided:
        return _adds_nothing(call, active_call.decided[0], policy)
    if active_call.call.target != call.target or action_key(active_call.call.action) != action_key(call.action):
        return False
    if call.agent is not None and agent_key(call.agent) != agent_key(scope.agent or ""):
        return False
    if not active_call.decided:
        return True
    outer, arguments = active_call.decided[0], _arguments(call)
    if arguments is None:
        return outer.evaluation.rule == BuiltIn.LIMITS
    judged, encoded = outer.request.arguments, encode(arguments)
    elsewhere = call.through is not None and _is_elsewhere(call, outer)
    if encoded == outer.request.encoded and not elsewhere and call.server == outer.request.server:
        return True
    # Layers fill in defaults and convert types. That is still the same call if the rules see no difference.
    if not _alike(judged, arguments):
        return False
    resource = call.context if elsewhere else outer.request.resource
    again = replace(outer.request, arguments=arguments, encoded=encoded, resource=resource, server=call.server)
    return policy.evaluate(again, outer.context) == outer.evaluation


def _server_of(call: ToolCall, outer: ActiveCall) -> str | None:
    """The name that an outer layer knows a server by stands, but not for another that is called on the way."""
    known, names = outer.call.server, (action_key(outer.call.action), action_key(outer.call.renames or ""))
    if call.server is None:
        return known if action_key(call.action) in names else None
    if not known or call.must_tell:
        return known or call.server
    is_same = call.context.get("server", call.server) == outer.call.context.get("server")
    return known if is_same and not outer.call.must_tell else call.server


def _adds_nothing(call: ToolCall, renamed: Decided, policy: ActivePolicy) -> bool:
    """Say whether the Charter asks nothing of a tool that it did not ask of the same call under its new name."""
    outer, charter, arguments = renamed.request, policy.charter, _arguments(call)
    if arguments is None:
        return False
    again = replace(outer, action=call.action, arguments=arguments, encoded=encode(arguments), resource=call.context)
    again = replace(again, server=call.server)
    if policy.reads_history(again) or (charter and charter.result_filter(outer.agent, call.action) is not None):
        return False
    evaluation = policy.evaluate(again, renamed.context)
    return evaluation == renamed.evaluation or (evaluation.verdict == "allow" and not evaluation.needs_workspace(True))


def validation_for(call: ToolCall, scope: Scope) -> Validation:
    """Give the outcome that an outer layer already has for the same input, or else the call's own."""
    assert call.validation is not None
    outer: Validation | None = scope.active_call.call.validation if scope.active_call is not None else None
    if outer is None or outer.validator is not call.validation.validator:
        return call.validation
    if outer.stands_for(call.validation):
        return outer
    outer.taken = True  # Something between the layers has changed the input.
    return call.validation


def inner_scope(call: ToolCall, point: object, scope: Scope) -> Scope:
    """Note that the call in progress has reached this layer, and give the scope behind it."""
    active_call = scope.active_call
    assert active_call is not None
    active_call.points.append(point)
    active_call.call.validation = call.validation  # The framework takes the innermost layer's.
    if call.through is None:
        return scope
    relays = [layer for layer in active_call.points if isinstance(layer, int)]
    return replace(scope, active_call=ActiveCall(call, [*relays, call.through], active_call.decided))


def _is_elsewhere(call: ToolCall, outer: Decided) -> bool:
    """Say whether it turns out to go to a server, of which the layer that had it decided knew nothing."""
    return type(call.context) is dict and "server" in call.context and "server" not in outer.request.resource


def _arguments(call: ToolCall) -> dict[str, Any] | None:
    try:
        return snapshot(call.arguments)[0]
    except OverLimit:
        return None


def _keeps_keys(judged: Any, given: Any) -> bool:
    """A filter that has lost a key, at any depth, may match far more than the one that was judged."""
    if isinstance(judged, dict) and isinstance(given, dict):
        return all(name in given and _keeps_keys(value, given[name]) for name, value in judged.items())
    return not (isinstance(judged, list) and isinstance(given, list)) or all(map(_keeps_keys, judged, given))


def _alike(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_alike(one[name], other[name]) for name in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, str) and isinstance(other, str):
        return one == other
    return bool(one == other) or _written(one) == _written(other)  # Layers turn "22" into 22, for example.


def _written(value: Any) -> str:
    return (value if isinstance(value, str) else encode(value).decode()).replace(" ", "").removesuffix(".0")


def _still_stands(decided: Decided, policy: ActivePolicy) -> bool:
    now = policy.evaluate(decided.request, decided.context)
    is_no_stricter = STRICTNESS[now.verdict] <= STRICTNESS[decided.evaluation.verdict]
    return decided.request.enforced == policy.enforcing and is_no_stricter and now.rule not in BuiltIn.STOPS


def _key(call: Call, scope: Scope) -> tuple[object, ...]:
    name = call.agent if isinstance(call, AgentRun) else getattr(call, "action", None)
    return scope.chain and scope.chain.id, call.id, type(call), name
