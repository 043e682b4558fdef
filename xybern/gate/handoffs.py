"""This module follows control as it passes between agents, and has each new hand-off decided."""

from msgspec import MsgspecError
from msgspec.structs import replace

from xybern.gate import conversations
from xybern.gate.calls import AgentRun, Call, ToolCall
from xybern.gate.context import Chain, Origin, Scope, Team
from xybern.gate.pipeline import Authorization, Pipeline
from xybern.gate.registry import AgentRegistry
from xybern.model.decided import Decided
from xybern.model.names import agent_key
from xybern.model.record import sha256
from xybern.model.request import ChainState, Hop, merged
from xybern.util.bounded_cache import BoundedCache
from xybern.util.steps import Blocking, Steps
from xybern.values.form import clean_text

Hops = tuple[Hop, ...]
Decisions = tuple[Decided, ...]

RECALLED = ""  # A hop from a framework's saved history has this id until it is decided again.
UNKNOWN_SENDER = "unknown-sender"  # This agent stands for a process whose hand-off the workspace does not have.
_MAX_GIVERS = 64
_MAX_INSTRUCTION = 100_000  # No rule reads the instruction, so it can be cut to this many characters.


class Handoffs:
    def __init__(self, pipeline: Pipeline, registry: AgentRegistry) -> None:
        self._pipeline = pipeline
        self._registry = registry
        self._default_agent = pipeline.settings.agent
        self._last_runs = BoundedCache()  # The key is the conversation, or else the run's id.

    def transfer(self, call: ToolCall, target: str, source: Scope) -> Steps[Decisions]:
        """Decide a framework's own transfer tool. Its target starts later, so the team remembers the result."""
        hops, decided = yield from self._pass(call.action, call.arguments, source, target, call)
        if source.team is not None:
            source.team.hops[agent_key(target)] = hops
            source.team.transfers.append((agent_key(source.agent or ""), agent_key(target), hops))
        return decided

    def start(self, run: AgentRun, outer: Scope) -> Steps[tuple[Scope, Decisions]]:
        """Give the scope that a run takes place in."""
        if run.received is not None:
            outer = yield from self._received(run, run.received, outer)
        at_top = outer.team is None
        scope = (yield from self._resumed(run, outer)) if at_top and (run.resumes or run.saved) else None
        if scope is None:
            started_by_tool = outer.active_call is not None and outer.active_call.call.target is None
            team = Team(outer.team, len(outer.hops)) if at_top or started_by_tool or run.is_remote else outer.team
            scope = Scope(outer.agent, outer.hops, outer.session, outer.chain or Chain(), team)
        assert scope.chain is not None
        if at_top and outer.agent is None:
            yield from conversations.begin_turn(scope, run, self._pipeline.policy, self._pipeline.decision_point)

        decided: Decisions = ()
        if run.agent is not None:
            hops, decided = yield from self._take_control(run, run.agent, scope)
            scope = replace(scope, agent=run.agent, hops=hops)
        elif run.after:
            hops, decided = yield from self._confirm(merged([source.hops for source in run.after]), run, scope)
            scope = replace(scope, agent=run.after[0].agent, hops=hops)
        if run.is_remote and scope.hops and self._pipeline.policy.enforcing:  # The receiver looks the hand-off up.
            yield Blocking(self._pipeline.decision_point.catch_up)
        if run.begin is not None:
            scope = replace(scope, state=run.begin(scope))
        if at_top and (key := run.conversation or run.id):
            self._last_runs.put(key, scope)
        return scope, decided

    def _received(self, run: AgentRun, written: str, outer: Scope) -> Steps[Scope]:
        """Only the workspace says who handed work over, for which user and under which grants. A sender could lie."""
        try:
            claimed = ChainState.read(written)
        except (MsgspecError, TypeError, AttributeError):
            claimed = ChainState("", 0, None, {})
        last = [hop for hop in claimed.agent_hops if hop.target == claimed.agent_hops[-1].target]
        found: list[ChainState | None] = []
        if last and not self._pipeline.policy.enforcing:  # An observer's record may not have arrived yet.
            hops_by_agent = {agent_key(last[0].target): claimed.agent_hops}
            found = [ChainState(claimed.chain, claimed.steps, None, hops_by_agent, agent=last[0].target)]
        elif len(last) <= _MAX_GIVERS:
            for hop in last:
                found.append((yield Blocking(self._pipeline.decision_point.handed, hop.id)))
        # With no user, only the instruction tells apart the people for whom one agent sends its messages.
        visitor = sha256(clean_text((run.request and run.request()) or "").encode())
        states = [state for state in found if state is not None]
        if not states or len(states) < len(found):
            return Scope(UNKNOWN_SENDER, (), outer.for_user(None, visitor).session, Chain(has_gap=True))
        hops, state = merged(state.agent_hops for state in states), states[-1]
        return Scope(state.agent, hops, outer.for_user(state.user, visitor).session, Chain.restored(state))

    def _take_control(self, run: AgentRun, agent: str, scope: Scope) -> Steps[tuple[Hops, Decisions]]:
        team, key = scope.team, agent_key(agent)
        assert team is not None
        sources = run.after or ([scope] if scope.agent is not None else [])
        transferred = _claim_transfer(team, key, {agent_key(s.agent or self._default_agent) for s in run.after})
        paths, decided = [transferred[1]] if transferred else [], Decisions()
        for source in sources:
            name = source.agent or self._default_agent
            if transferred is None or (run.after and agent_key(name) != transferred[0]):
                above, confirmed = yield from self._confirm(source.hops, run, scope)
                hops, judged = yield from self._hand(replace(scope, agent=name, hops=above), agent, run)
                paths.append(hops)
                decided += confirmed + judged
        if not paths:
            hops, decided = yield from self._confirm(team.hops.get(key, scope.hops), run, scope)
            paths.append(hops)
        hops = team.hops[key] = merged(paths)
        return hops, decided

    def _confirm(self, hops: Hops, run: AgentRun, scope: Scope) -> Steps[tuple[Hops, Decisions]]:
        """Judge the recalled hops again, outermost first, unless the team has them already."""
        if all(hop.id != RECALLED for hop in hops):
            return hops, ()
        assert scope.team is not None
        outer, decided = tuple(hop for hop in hops if hop.id != RECALLED), Decisions()
        under: dict[str, Hops] = {}
        for hop in (hop for hop in hops if hop.id == RECALLED):
            source, target = agent_key(hop.source), agent_key(hop.target)
            above, path = under.get(source, outer), scope.team.hops.get(target, ())
            if not path or path[:-1] != above or path[-1].id == RECALLED or agent_key(path[-1].source) != source:
                path, judged = yield from self._hand(replace(scope, agent=hop.source, hops=above), hop.target, run)
                decided += judged
            under[target] = scope.team.hops[target] = merged([under.get(target, ()), path])
        return merged(under.values()), decided

    def _hand(self, source: Scope, target: str, run: AgentRun) -> Steps[tuple[Hops, Decisions]]:
        text = run.request() if run.request and target == run.agent else None
        return self._pass("handoff", {"instruction": text[:_MAX_INSTRUCTION]} if text else {}, source, target, run)

    def _pass(
        self, name: str, arguments: object, source: Scope, target: str, call: Call
    ) -> Steps[tuple[Hops, Decisions]]:
        """Give the hops under which `target` goes on, with the decision if this is a new hand-off."""
        giver = source.agent or self._default_agent
        depth = source.team.depth if source.team else 0
        if (kept := kept_or_returned(source.hops, depth, agent_key(giver), agent_key(target))) is not None:
            return kept, ()
        if not self._registry.governs(giver) and not self._registry.governs(target):
            return source.hops, ()
        authorization = Authorization(self._pipeline, call, source, arguments)
        decided = yield from authorization.run(clean_text(giver), clean_text(name), clean_text(target))
        request = decided.request
        assert source.chain is not None
        since = source.chain.first_handed.setdefault((agent_key(giver), agent_key(target)), request.time)
        return (*source.hops, Hop(request.id, request.agent, clean_text(target), since)), (decided,)

    def _resumed(self, run: AgentRun, outer: Scope) -> Steps[Scope | None]:
        """Resuming must not shed grants, so a run goes on with its chain and team, from the ledger if need be."""
        earlier: Scope | None = run.saved or self._last_runs.get(run.conversation or run.id)
        if earlier is None and run.conversation is not None:
            named = outer.session if outer.session and outer.session.origin is Origin.EXPLICIT else None
            trail: ChainState | None = yield Blocking(
                self._pipeline.decision_point.trail, named.id if named else run.conversation
            )
            earlier = Scope.restored(trail) if trail else None
        if earlier is None or earlier.team is None or earlier.chain is None:
            return None
        earlier.team.ended = None  # The next action finds out for itself.
        # A grant is counted by chain, so the new one of a web request or a session would refill it.
        chain = outer.chain if outer.chain and outer.hops else earlier.chain
        chain.prompt = (outer.chain and outer.chain.prompt) or chain.prompt
        return Scope(outer.agent, outer.hops, outer.session, chain, earlier.team, None, earlier.state)


def kept_or_returned(hops: Hops, depth: int, giver: str, target: str) -> Hops | None:
    """Give the target's hops if an agent only goes on itself, or returns control to one that handed it over.

    None returns through the first `depth` hops, which were made outside its team.
    """
    if giver == target:
        return hops
    for index in reversed(range(depth, len(hops))):
        if agent_key(hops[index].source) == target:
            return hops[:index]
    return None


def _claim_transfer(team: Team, target: str, sources: set[str]) -> tuple[str, Hops] | None:
    for transfer in list(team.transfers):
        source, to, hops = transfer
        if to == target and (not sources or source in sources):
            try:
                team.transfers.remove(transfer)
            except ValueError:  # A parallel run of the same target has claimed it.
                continue
            return source, hops
    return None
