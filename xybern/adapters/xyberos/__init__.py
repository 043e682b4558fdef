"""xyberos 1.x and 2.x, which are different libraries under one name."""

from collections.abc import Callable
from importlib.util import find_spec

from xybern.adapters import Adapter
from xybern.adapters.xyberos import v1, v2


def _canary(name: str, body: Callable[[], str]) -> object:
    return (v2 if find_spec("xyberos.ai") else v1).canary(name, body)


ADAPTER = Adapter(tested="xyberos 1.0, and 2.0 to 2.1", hooks=[], canary=_canary, by_major={1: v1.HOOKS, 2: v2.HOOKS})
