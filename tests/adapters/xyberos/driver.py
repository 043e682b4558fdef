from importlib import import_module
from importlib.util import find_spec

V2 = find_spec("xyberos.ai") is not None

_version = import_module(f"tests.adapters.xyberos.{'v2' if V2 else 'v1'}")
WAYS, HANDOFFS, HAS, build = _version.WAYS, _version.HANDOFFS, _version.HAS, _version.build
