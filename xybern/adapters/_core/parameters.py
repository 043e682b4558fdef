"""This turns the arguments that a model sent into those that the tool will receive, and runs none of its code."""

import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec import Struct

from xybern.gate.instrument.signatures import FunctionSignature

_MISSING: Any = object()
_MAPPINGS = (dict, Mapping)  # the first is far quicker to recognise
_REWRITING = re.compile(r"'function-|'(str_)?(to|strip)_|'post_init'|'custom_init': True")


class Parameter(Struct, frozen=True):
    name: str
    keys: tuple[str, ...]  # under which a caller may give it, in order of preference
    default: Any = _MISSING
    kind: Any = None  # its annotation
    made_up: bool = False  # whether the tool's own code makes its default


class ToolParameters:
    def __init__(
        self,
        declared: tuple[Parameter, ...] = (),
        injected: frozenset[str] = frozenset(),
        closed: bool = False,
        rewritten: bool = False,
        takes_any_key: bool = False,
        signature: FunctionSignature | None = None,
    ) -> None:
        self.signature = signature
        self.declared = declared
        self.injected = injected  # context from the framework, which is no argument
        self.closed = closed  # whether keys that are not declared are dropped on the way to the tool
        self.rewritten = rewritten  # whether validators of the tool's own may change values on the way
        self.takes_any_key = takes_any_key  # whether a lone value goes to the first parameter, whatever its key
        self._aliased = [each for each in declared if each.keys != (each.name,)]
        # Of the rest, in their declared order, which is how the words of a command are read.
        self._defaults = {each.name: each.default for each in declared if each.keys == (each.name,)}
        self._names = set(self._defaults)
        self._kinds = {key: each.kind for each in declared for key in each.keys}
        self._required = [name for name, default in self._defaults.items() if default is _MISSING]

    @property
    def first(self) -> str:
        """This gives the name that a bare value takes."""
        return self.declared[0].name if self.declared else "input"

    def received(self, given: Any, as_declared: bool = True) -> Any:
        """`as_declared` is False where the tool's own code may read the raw input, so that no key is left out."""
        if not isinstance(given, _MAPPINGS):
            return self.received({}) | {self.first: given}
        arguments = {**self._defaults, **given}
        for name in self._required:
            if name not in given:
                del arguments[name]
        if not self._names.issuperset(given):
            others = given.keys() - self._names
            for key in others if self.closed and as_declared else others & self.injected:
                del arguments[key]
        if self._aliased:
            self._resolve_aliases(given, arguments, as_declared)
        return arguments

    def converts(self, given: Any) -> bool:
        """Validation could change any value that is not already of its parameter's class."""
        if not isinstance(given, _MAPPINGS):
            return False
        for name, value in given.items():
            if self._kinds.get(name, type(value)) is not type(value):
                return True
        return self.rewritten

    def validated(self, values: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
        """This is like `received`, for what validation has made of `given`. Made-up values are left out."""
        made_up = {each.name for each in self.declared if each.made_up and not any(key in given for key in each.keys)}
        arguments = {each.name: each.default for each in self.declared} | dict(values)
        left_out = made_up | self.injected
        return {name: value for name, value in arguments.items() if value is not _MISSING and name not in left_out}

    def _resolve_aliases(self, given: Mapping[Any, Any], arguments: dict[str, Any], as_declared: bool) -> None:
        values = {}
        for parameter in self._aliased:
            key = next((key for key in parameter.keys if key in given), _MISSING)
            values[parameter.name] = parameter.default if key is _MISSING else given[key]
            if key not in self._names:
                arguments.pop(key, None)
        for name, value in values.items():
            if value is not _MISSING and (as_declared or name not in arguments):
                arguments[name] = value

    def bound(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """This is like `received`, for a call that may give arguments by position."""
        if args and self.signature is not None and self.declared:
            named = self.signature.arguments(args, dict(kwargs))
            return self.received({name: value for name, value in named.items() if not _is_field(value)})
        names = [parameter.name for parameter in self.declared] or [self.first]  # A schema has only its order.
        named = dict(zip(names, args, strict=False)) | ({"args": args[len(names) :]} if args[len(names) :] else {})
        return self.received(named | {f"**{k}" if k in named else k: v for k, v in kwargs.items()} if args else kwargs)

    def given(self, received: Mapping[str, Any], original: Mapping[str, Any]) -> dict[str, Any]:
        """This does the reverse, and gives input that leads to `received`, with the injected context of `original`."""
        keys = {parameter.name: parameter.keys[0] for parameter in self.declared if parameter.keys}
        context = {key: value for key, value in original.items() if key in self.injected}
        return context | {keys.get(name, name): value for name, value in received.items()}


def of_model(model: Any, injected: Collection[str] = ()) -> ToolParameters:
    """This is for a pydantic model, of either version."""
    if hasattr(model, "model_fields"):
        config, fields = model.model_config, model.model_fields
        by_name = config.get("populate_by_name") or config.get("validate_by_name")
        rewrites = config.get("extra") == "allow" or bool(model.__pydantic_decorators__.model_validators)
        declared = [
            _field(name, _aliases(field.validation_alias, name), by_name, field) for name, field in fields.items()
        ]
    else:
        config, fields = model.__config__, model.__fields__
        rewrites = config.extra == "allow" or bool(model.__pre_root_validators__)
        declared = [_field(name, [f.alias], config.allow_population_by_field_name, f) for name, f in fields.items()]
    closed = not rewrites and all(parameter.keys for parameter in declared)
    return ToolParameters(
        tuple(p for p in declared if p.name not in injected), frozenset(injected), closed, _is_rewriting(model)
    )


def of_function(function: Callable[..., Any], injected: Collection[str] = ()) -> ToolParameters:
    signature = FunctionSignature(function, injected)
    declared = [_declared(p) for p in signature.parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return ToolParameters(tuple(declared), frozenset(injected), signature=signature)


def of_json_schema(schema: Mapping[str, Any] | None, injected: Collection[str] = ()) -> ToolParameters:
    declared = [
        Parameter(name, (name,), part.get("default", _MISSING) if isinstance(part, Mapping) else _MISSING)
        for name, part in ((schema or {}).get("properties") or {}).items()
        if name not in injected
    ]
    return ToolParameters(tuple(declared), frozenset(injected))


def from_json(text: str | None) -> dict[str, Any]:
    """Anything that a model sent but a JSON object is kept whole, for a tool that reads it in its own way."""
    try:
        given = json.loads(text or "{}")
    except ValueError:
        given = None
    return given if isinstance(given, dict) else {"input": text}


def has_validators(core_schema: Any) -> bool:
    """This says whether validation runs the program's own code, or changes text."""
    return _REWRITING.search(repr(core_schema)) is not None


def _is_rewriting(model: Any) -> bool:
    if hasattr(model, "model_fields"):
        return has_validators(model.__pydantic_core_schema__)
    config = model.__config__
    if config.anystr_lower or config.anystr_upper or config.anystr_strip_whitespace:
        return True
    return bool(model.__validators__ or model.__pre_root_validators__ or model.__post_root_validators__)


def _is_field(default: Any) -> bool:
    return type(default).__name__ == "FieldInfo" and hasattr(default, "is_required")  # `minutes: int = Field(5)`


def _declared(parameter: inspect.Parameter) -> Parameter:
    name, default = parameter.name, parameter.default
    if _is_field(default):
        return _field(name, [name], False, default)
    return Parameter(name, (name,), _MISSING if default is parameter.empty else default, parameter.annotation)


def _aliases(alias: Any, name: str) -> list[str] | None:
    """This gives None for a path into the input, which is left for the rules to see as it was sent."""
    choices = getattr(alias, "choices", [alias or name])
    return choices if all(isinstance(choice, str) for choice in choices) else None


def _field(name: str, aliases: list[str] | None, by_name: bool, field: Any) -> Parameter:
    if aliases is None:
        return Parameter(name, ())
    required = field.is_required() if hasattr(field, "is_required") else field.required
    default = _MISSING if required or name in ("args", "kwargs") else field.default
    if field.default_factory is not None:  # any other factory is the tool's own code
        default = field.default_factory() if field.default_factory in (list, dict, set, tuple) else _MISSING
    kind = getattr(field, "outer_type_", field.annotation)
    made_up = field.default_factory is not None and default is _MISSING
    return Parameter(name, (*aliases, *([name] if by_name else [])), default, kind, made_up)
