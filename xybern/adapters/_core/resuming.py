"""Going on from saved state must shed no grant, and refill none.

Who handed work to whom is recalled from the framework's own history, and the gate judges those hand-offs again. When
enforcing, saved state also gets a bookmark, so that it goes on in its own chain, with what that has been allowed and
has used. Observing may not change what a program saves, and spends no enforced grant.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from xybern.gate import active
from xybern.gate.context import Chain, Scope, Team
from xybern.gate.handoffs import RECALLED, Hops, kept_or_returned
from xybern.model.names import agent_key
from xybern.model.request import ChainState, Hop, merged

BOOKMARK = "xybern"  # its key in saved state

Turn = tuple[str, Sequence[str]]  # an agent, and those who passed it work


def in_turn(agents: Sequence[str]) -> list[Turn]:
    """In these turns, each was passed work by the one before."""
    return [(agent, agents[max(index - 1, 0) : index]) for index, agent in enumerate(agents)]


def recall(turns: Iterable[Turn], outer: Scope, known: Mapping[str, Hops] = {}) -> dict[str, Hops]:
    """The hops that these turns, in a run inside `outer`, leave each agent under. By its key."""
    under = dict(known)

    def passed(giver: str, hops: Hops, agent: str) -> Hops:
        kept = kept_or_returned(hops, len(outer.hops), agent_key(giver), agent_key(agent))
        if kept is None:
            return (*hops, Hop(RECALLED, giver, agent, 0))
        for ended in hops[len(kept) :]:
            under.pop(agent_key(ended.target), None)
        return kept

    def hops_of(agent: str) -> Hops:
        if (hops := under.get(agent_key(agent))) is not None:
            return hops
        return outer.hops if outer.agent is None else passed(outer.agent, outer.hops, agent)

    for agent, givers in turns:
        paths = [passed(giver, hops_of(giver), agent) for giver in givers]
        under[agent_key(agent)] = merged(paths) if paths else hops_of(agent)
    return under


def left_in_control(agent: str, earlier: Sequence[str], outer: Scope) -> list[Scope]:
    """This is for `AgentRun.after`, where control has passed through the `earlier` agents and this one only goes on."""
    hops = recall(in_turn(earlier), outer).get(agent_key(agent))
    return [] if hops is None else [Scope(agent, hops)]


def holders_in(state: ChainState) -> dict[str, list[Scope]]:
    """Each part of a saved workflow has the agents whose work it passes on."""
    return {part: [Scope(agent, hops) for agent, hops in holders] for part, holders in state.holders.items()}


def restore(mark: str, chain: Chain, team: Team) -> dict[str, list[Scope]]:
    """This puts a run that has already begun back where a bookmark left it, and returns the bookmark's holders."""
    saved = Chain.restored(state := ChainState.read(mark))
    if chain.id != saved.id:  # A grant is counted by chain.
        chain.id, chain.steps = saved.id, saved.steps
    chain.first_handed.update(saved.first_handed)
    team.hops.update(state.hops)
    return holders_in(state)


def bookmark(scope: Scope | str | None, holders: Mapping[str, Sequence[Scope]] = {}) -> dict[str, str]:
    """This gives what to add to saved state, given its run's scope, or the bookmark that it was loaded with."""
    if scope is None or not active.gate().policy.enforcing:
        return {}
    if isinstance(scope, str):
        return {BOOKMARK: scope}
    chain, team = scope.chain, scope.team
    if chain is None or team is None:  # its framework is not among those selected
        return {}
    parts = {part: [(holder.agent, holder.hops) for holder in scopes] for part, scopes in holders.items()}
    state = replace(chain.state(team.hops), holders=parts)
    chain.steps = itertools.count(state.steps + 1)  # Saving takes no step.
    return {BOOKMARK: state.written()}
