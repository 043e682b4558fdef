"""Arguments and results are made of these containers, each of which can be opened and rebuilt.

Opening one runs none of the program's own code: what would need its `__getitem__` or a descriptor is not read.
"""

import copy
import gc
import sys
from collections.abc import Callable
from functools import lru_cache
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType
from typing import Any, NamedTuple

Parts = dict[Any, Any] | list[Any]


UNLOADED = object()  # This stands for a field that only the object's own code could give.


class Container(NamedTuple):
    parts: Callable[[Any], Any]  # This gives a new dict or list of its parts, or None if it cannot be opened.
    rebuilt: Callable[[Any, Any], Any]  # This makes a container like the first, with these parts.
    has_fields: bool = False  # Its keys are names in the program, and not data.


def names_of(kind: type) -> list[str]:
    """Give the names of a class and its bases, so that recognising a library's class imports nothing."""
    return [f"{base.__module__}.{base.__name__}" for base in kind.__mro__]


@lru_cache(maxsize=1024)
def container_of(kind: type) -> Container | None:
    if _field_names(kind) is not None and not issubclass(kind, dict | list):
        return _FIELDS
    for base, name in zip(kind.__mro__, names_of(kind), strict=True):
        if container := _TABLE.get(name):
            readers = (_defined(kind, method)[0] for method in ("__getitem__", "__iter__"))
            is_known = all(reader in base.__mro__ or reader.__module__ == "collections" for reader in readers)
            return container if is_known or container is _MODEL else None
    return None


def stored(value: object) -> dict[str, Any]:
    """Give the attributes that an object holds in its `__dict__` and its slots."""
    kind: type = type(value)
    found = dict(_own_dict(value))
    for name, slot in _slots(kind).items():
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            continue
    return found


def with_fields(value: Any, fields: dict[str, Any]) -> Any:
    """Make a copy that is changed past validators, frozen classes and an ORM's tracking of what to write back."""
    kind: type = type(value)
    changed, slots, before = copy.copy(value), _slots(kind), stored(value)
    if changed is value:
        raise TypeError(f"a {kind.__name__} cannot be copied")
    extra = before.get("__pydantic_extra__")
    for name, part in fields.items():
        if extra and name in extra:
            changed.__pydantic_extra__[name] = part
        elif part is UNLOADED or part is before.get(name, UNLOADED):
            continue
        elif name in slots:
            slots[name].__set__(changed, part)
        else:
            _own_dict(changed)[name] = part
    return changed


def _defined(kind: type, name: str) -> tuple[type, Any]:
    """Give the class that gives `kind` this attribute, and the attribute, with no descriptor run."""
    return next(((base, vars(base)[name]) for base in kind.__mro__ if name in vars(base)), (object, None))


def _own_dict(value: object) -> dict[str, Any]:
    getter = _dict_getter(type(value))  # type: ignore[arg-type]
    return {} if getter is None else getter.__get__(value)


@lru_cache(maxsize=1024)
def _dict_getter(kind: type) -> Any:
    getter = _defined(kind, "__dict__")[1]
    return getter if type(getter) in (GetSetDescriptorType, MemberDescriptorType) else None


@lru_cache(maxsize=1024)
def _slots(kind: type) -> dict[str, Any]:
    members = (pair for base in reversed(kind.__mro__) for pair in vars(base).items())
    return {name: slot for name, slot in members if type(slot) is MemberDescriptorType and name != "__dict__"}


@lru_cache(maxsize=1024)
def _field_names(kind: type) -> tuple[str, ...] | None:
    if _defined(kind, "__dataclass_fields__")[1] is not None:
        return tuple(field.name for field in sys.modules["dataclasses"].fields(kind))
    if (attributes := _defined(kind, "__attrs_attrs__")[1]) is not None:
        return tuple(attribute.name for attribute in attributes)
    return kind.__struct_fields__ if "msgspec.Struct" in names_of(kind) else None  # type: ignore[attr-defined]


def _fields(value: object) -> dict[str, Any]:
    kind: type = type(value)
    held = stored(value)
    return {name: held[name] if name in held else _default(kind, name) for name in _field_names(kind) or ()}


def _default(kind: type, name: str) -> object:
    owner, default = _defined(kind, name)
    return UNLOADED if owner is object or hasattr(type(default), "__get__") else default


def _model_fields(model: object) -> dict[str, Any]:
    fields = {name: part for name, part in _own_dict(model).items() if not name.startswith("_")}
    return fields | (stored(model).get("__pydantic_extra__") or {})


def _parts_of(inner: object) -> Any:
    kind: type = type(inner)
    container = container_of(kind)
    return container and container.parts(inner)


def _chained(chain: Any) -> dict[Any, Any] | None:
    maps = [_parts_of(one) for one in reversed(chain.maps)]
    return None if None in maps else {key: part for one in maps for key, part in one.items()}


def _refilled(mapping: Any, parts: dict[Any, Any]) -> Any:
    changed = copy.copy(mapping)
    if changed is mapping:  # It is immutable.
        return type(mapping)(parts)
    base: Any = sys.modules["collections"].OrderedDict
    base = base if isinstance(mapping, base) else dict
    base.clear(changed)
    for key, part in parts.items():
        base.__setitem__(changed, key, part)
    return changed


def _of_its_type(value: Any, parts: Parts) -> Any:
    return type(value)(parts)


def _tuple_like(value: Any, parts: Parts) -> Any:
    return getattr(type(value), "_make", type(value))(parts)  # A named tuple is made from its fields.


def _row(row: Any, parts: dict[str, Any]) -> Any:
    """A row takes its columns' names from a cursor, so it takes a query to make one."""
    sqlite3 = sys.modules["sqlite3"]
    columns = ", ".join('0 AS "{}"'.format(name.rstrip("\0").replace('"', '""')) for name in parts)
    connection = sqlite3.connect(":memory:")
    try:
        return type(row)(connection.execute(f"SELECT {columns}"), tuple(parts.values()))
    finally:
        connection.close()


def _columns(names: Any, values: Any) -> dict[str, Any]:
    """A join can give two columns one name, and neither may hide the other."""
    columns: dict[str, Any] = {}
    for name, value in zip(names, values, strict=True):
        while name in columns:
            name += "\0"
        columns[name] = value
    return columns


def _as_built_in(_: Any, parts: Parts) -> Any:
    return parts


_FIELDS = Container(_fields, with_fields, has_fields=True)
_MODEL = Container(_model_fields, with_fields, has_fields=True)
_SEQUENCE = Container(list, _of_its_type)
_IN_MEMORY = Container(dict, _as_built_in)  # These mappings are known to load nothing.
_WRAPPER = Container(lambda value: _parts_of(value.data), lambda value, parts: with_fields(value, {"data": parts}))
_TABLE = {
    "builtins.dict": Container(lambda value: dict(dict.items(value)), _refilled),
    "builtins.list": _SEQUENCE,
    "builtins.tuple": Container(list, _tuple_like),
    "builtins.set": _SEQUENCE,
    "builtins.frozenset": _SEQUENCE,
    "builtins.dict_keys": Container(list, _as_built_in),
    "builtins.dict_values": Container(list, _as_built_in),
    "builtins.dict_items": Container(list, _as_built_in),
    "builtins.mappingproxy": Container(
        lambda proxy: _parts_of(gc.get_referents(proxy)[0]), lambda _, parts: MappingProxyType(parts)
    ),
    "collections.deque": Container(list, lambda value, parts: type(value)(parts, value.maxlen)),
    "collections.ChainMap": Container(_chained, _of_its_type),
    "collections.UserDict": _WRAPPER,
    "collections.UserList": _WRAPPER,
    "types.SimpleNamespace": Container(stored, with_fields, has_fields=True),
    "argparse.Namespace": Container(stored, with_fields, has_fields=True),
    "os._Environ": _IN_MEMORY,
    "sqlite3.Row": Container(lambda row: _columns(row.keys(), row), _row, has_fields=True),
    "pydantic.main.BaseModel": _MODEL,
    "pydantic.v1.main.BaseModel": _MODEL,
    "httpx.Headers": Container(dict, _of_its_type),
    "requests.structures.CaseInsensitiveDict": Container(dict, _of_its_type),
    "starlette.datastructures.Headers": Container(dict, _of_its_type),
    "sqlalchemy.engine.row.RowMapping": _IN_MEMORY,
    "sqlalchemy.engine.row.Row": Container(
        lambda row: _columns(row._fields, row),
        lambda row, parts: type(row)(row._parent, None, row._key_to_index, tuple(parts.values())),
        has_fields=True,
    ),
}
