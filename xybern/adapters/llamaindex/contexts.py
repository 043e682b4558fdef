"""A `Context` that is used again, or saved and loaded, goes on with the agents that were last at work in it."""

import re
from collections.abc import Iterable, Sequence
from functools import wraps
from typing import Any

from xybern.adapters import AgentRun, Function, Patch
from xybern.adapters.toolkit.runs import BOOKMARK, ChainState, Scope, bookmark, holders_in

_LAST_RUN, _LOADED = "_xybern_last_run", "_xybern_loaded"


class Past:
    """This says what the context among a run's parameters has been through, if there is one."""

    def __init__(self, given: Iterable[Any]) -> None:
        self._context: Any = next((part for part in given if hasattr(type(part), "collect_events")), None)
        self._loaded = getattr(self._context, _LOADED, {})
        self._mark = ChainState.read(self._loaded[BOOKMARK]) if BOOKMARK in self._loaded else None
        self.holders: Sequence[Scope] = holders_in(self._mark).get("", ()) if self._mark else ()
        self.exists = bool(self._loaded) or hasattr(self._context, _LAST_RUN)
        if last_run := getattr(self._context, _LAST_RUN, None):
            self.holders = last_run.state.holders()

    def resume(self, run: AgentRun) -> bool:
        """A context that was saved half way through a run goes on in its own chain. A new message begins another."""
        if self._mark is not None and self._context.is_running:
            run.saved = Scope.restored(self._mark)
        return run.saved is not None

    def asked_for(self, agents: Iterable[str]) -> list[str]:
        """The targets of `handoff` calls in what was loaded, which each provider nests and escapes differently."""
        names = "|".join(map(re.escape, agents))
        return re.findall(rf"""to_agent[\\"': ]+({names})[\\"']""", str(self._loaded))


def note_run(context: Any, scope: Scope) -> None:
    vars(context).pop(_LOADED, None)
    setattr(context, _LAST_RUN, scope)


def _marking(to_dict: Function) -> Function:
    @wraps(to_dict)
    def to_dict_with_bookmark(context: Any, /, *args: Any, **kwargs: Any) -> Any:
        saved = to_dict(context, *args, **kwargs)
        if last_run := getattr(context, _LAST_RUN, None):
            return saved | bookmark(last_run, {"": last_run.state.holders()})
        return saved | bookmark(getattr(context, _LOADED, {}).get(BOOKMARK))

    return to_dict_with_bookmark


def _noting(from_dict: Function) -> Function:
    @wraps(from_dict)
    def from_dict_and_note(cls: type, workflow: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        context = from_dict(cls, workflow, data, *args, **kwargs)
        setattr(context, _LOADED, data)
        return context

    return from_dict_and_note


HOOKS = [
    Patch("workflows.context.context", "Context.to_dict", _marking),
    Patch("workflows.context.context", "Context.from_dict", _noting),
]
