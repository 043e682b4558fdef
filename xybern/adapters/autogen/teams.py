"""In AgentChat's teams, a member is handed work by the member who spoke before it, also in an earlier run."""

from collections.abc import Iterator, Sequence
from functools import partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

from xybern.adapters import AgentRun, Function, Guard, Patch
from xybern.adapters.toolkit.runs import BOOKMARK, SCOPE, ChainState, Scope, Turn, agent_key, bookmark, recall
from xybern.exceptions import PolicyBlocked

_left_at: WeakKeyDictionary[Any, Scope | str | None] = WeakKeyDictionary()  # a team's last run, or loaded bookmark


class Chat:
    """This is the state of a team's run."""

    def __init__(self, team: Any, outer: Scope) -> None:
        self.members: set[str] = {*_members(team), *(outer.state.members if isinstance(outer.state, Chat) else ())}
        graph = getattr(team, "_graph", None)
        self._parents = graph.get_parents() if graph is not None else {}
        self._manager = team._group_chat_manager_name
        self._started: set[str] = set()
        self.recalled = recall(self._turns(_thread(team)), outer)

    def senders(self, agent: str, messages: Any) -> list[str]:
        """Who passes it these messages. It names itself if it only goes on."""
        spoke = [message.source for message in messages if message.source != self._manager]
        if not spoke and agent in self._started:
            return [agent]
        self._started.add(agent)
        return self._givers(agent, spoke) or ([agent] if self.recalled.get(agent_key(agent)) else [])

    def _givers(self, agent: str, spoke: Sequence[str]) -> list[str]:
        """These are a graph's parents that have spoken, or else the last speaker, unless that was a person."""
        parents = [name for name in self._parents.get(agent, ()) if name in spoke]
        return [name for name in dict.fromkeys(parents or spoke[-1:]) if name in self.members]

    def _turns(self, thread: Sequence[Any]) -> Iterator[Turn]:
        spoke: list[str] = []
        heard: dict[str, int] = {}  # how much of it each member had, at its last turn
        for message in (message for message in thread if hasattr(message, "to_model_text")):
            name, target = message.source, getattr(message, "target", None)
            if name in self.members:
                yield name, self._givers(name, spoke[heard.get(name, 0) :])
                if target in self.members:
                    yield target, [name]
            if name != self._manager:
                spoke.append(name)
                heard[name] = len(spoke)


def is_person(agent: Any) -> bool:
    return type(agent).__name__ == "UserProxyAgent"


def task_text(task: Any) -> str | None:
    last = task[-1] if isinstance(task, list | tuple) and task else task
    return last.to_text() if hasattr(last, "to_text") else last if isinstance(last, str) else None


def _members(team: Any) -> Iterator[str]:
    for member in team._participants:
        if hasattr(member, "_participants"):
            yield from _members(member)
        elif not is_person(member):
            yield member.name


def _thread(team: Any) -> Sequence[Any]:
    """This gives what has been said in it. Its manager is built at first use."""
    from autogen_core import AgentId

    manager = team._runtime._instantiated_agents.get(AgentId(team._group_chat_manager_topic_type, team._team_id))
    return manager._message_thread if manager is not None else ()


def _read_team(team: Any, /, *, task: Any = None, **_: Any) -> AgentRun:
    """With no task, or a person's answer to the member that asked, it goes on in the chain that it stopped in."""
    chat, left_at = Chat(team, SCOPE.get()), _left_at.get(team)

    def begin(scope: Scope) -> Chat:
        assert scope.team is not None
        _left_at[team] = Scope(chain=scope.chain, team=scope.team)
        for member, hops in chat.recalled.items():
            scope.team.hops.setdefault(member, hops)
        return chat

    asked = [message for message in _thread(team) if message.source == "user"] if task is None else task
    run = AgentRun(None, request=partial(task_text, asked), begin=begin)
    if task is None or getattr(task, "type", None) == "HandoffMessage":
        run.saved = Scope.restored(ChainState.read(left_at)) if isinstance(left_at, str) else left_at
    return run


def _marking(save: Function) -> Function:
    @wraps(save)
    async def save_with_bookmark(team: Any, /) -> Any:
        return await save(team) | bookmark(_left_at.get(team))

    return save_with_bookmark


def _noting(load: Function) -> Function:
    @wraps(load)
    async def load_and_note(team: Any, /, state: Any) -> None:
        await load(team, state)
        _left_at[team] = dict(state).get(BOOKMARK)

    return load_and_note


def _forgetting(reset: Function) -> Function:
    @wraps(reset)
    async def reset_and_forget(team: Any, /) -> None:
        await reset(team)
        _left_at.pop(team, None)

    return reset_and_forget


def _keeping_refusals(serialise: Function) -> Function:
    """A team passes on only the text of a member's exception."""

    @wraps(serialise)
    def note_and_serialise(cls: type, exc: BaseException) -> Any:
        team = SCOPE.get().team
        if isinstance(exc, PolicyBlocked) and team is not None:
            team.ended = exc
        return serialise(cls, exc)

    return note_and_serialise


_TEAMS = "autogen_agentchat.teams._group_chat"
_BASE = f"{_TEAMS}._base_group_chat"
HOOKS: list[Guard | Patch] = [
    Guard(_BASE, "BaseGroupChat.run_stream", _read_team),
    Patch(_BASE, "BaseGroupChat.save_state", _marking),
    Patch(_BASE, "BaseGroupChat.load_state", _noting),
    Patch(_BASE, "BaseGroupChat.reset", _forgetting),
    Patch(f"{_TEAMS}._events", "SerializableException.from_exception", _keeping_refusals),
]
