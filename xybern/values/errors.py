"""This module masks a tool's error, so that programs can still catch it and a model reads nothing more."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from xybern.exceptions import PolicyBlocked
from xybern.values.containers import names_of, stored

Text = Callable[[str], str]
Part = Callable[[str, Any], Any]  # It takes an attribute's name too.

_DATA = (str, bytes, list, tuple, dict)  # Other attributes, such as a response, are for the program.


def filtered_error(error: Exception, change: Text, hide: Text, change_part: Part) -> Exception:
    """`hide` is `change` without the shortening."""
    family: list[BaseException] = [error]
    for member in family:
        grouped = member.exceptions if isinstance(member, BaseExceptionGroup) else ()
        wrapped = (part for part in (*member.args, *stored(member).values()) if isinstance(part, BaseException))
        for relative in (member.__cause__, member.__context__, *grouped, *wrapped):
            if relative is not None and not any(relative is known for known in family):
                family.append(relative)
        if not isinstance(member, PolicyBlocked):
            _change_in_place(member, change_part)

    def shown(member: Any) -> Any:
        if member is None or isinstance(member, PolicyBlocked):
            return member
        if isinstance(member, BaseExceptionGroup):
            members = [shown(inner) for inner in member.exceptions]
            if members != list(member.exceptions) or hide(member.message) != member.message:
                return BaseExceptionGroup(change(member.message), members)
        text, spelled = str(member), repr(member)
        if change(text) == text and hide(spelled) == spelled:
            return member
        return _stand_in_for(member, change, change_part).with_traceback(member.__traceback__)

    for member in family:  # A traceback shows these too.
        suppressed = member.__suppress_context__
        member.__cause__, member.__context__ = shown(member.__cause__), shown(member.__context__)
        member.__suppress_context__ = suppressed
    return shown(error)  # type: ignore[no-any-return]


def _change_in_place(error: BaseException, change_part: Part) -> None:
    error.args = tuple(change_part("", part) if type(part) in _DATA else part for part in error.args)
    for name, part in stored(error).items():
        if type(part) in _DATA and (new := change_part(name, part)) is not part:
            with suppress(AttributeError):  # It is read-only.
                object.__setattr__(error, name, new)


def _stand_in_for(error: Any, change: Text, change_part: Part) -> BaseException:
    if "pydantic_core._pydantic_core.ValidationError" in names_of(type(error)):  # Its parts cannot be changed.
        custom = sys.modules["pydantic_core"].PydanticCustomError
        problems = [
            {
                "type": custom(problem["type"], change(problem["msg"])),
                "loc": problem["loc"],
                "input": change_part(str(problem["loc"][-1:]), problem["input"]),
            }
            for problem in error.errors()
        ]
        return type(error).from_exception_data(error.title, problems, hide_input=True)  # type: ignore[no-any-return]
    stand_in = _saying(type(error), change(str(error)))
    stand_in.args = error.args
    for name, part in stored(error).items():
        with suppress(AttributeError, TypeError):
            object.__setattr__(stand_in, name, part)
    return stand_in


def _saying(kind: type, text: str) -> BaseException:
    """Make an error that says only `text`, from a subclass of `kind` or of the nearest base that allows one."""
    members = {
        "__module__": kind.__module__,
        "__str__": lambda _: text,
        "__repr__": lambda _: f"{kind.__name__}({text!r})",
        "__reduce__": lambda _: (_saying, (kind, text)),
    }
    for base in kind.__mro__:
        if issubclass(base, BaseException):
            with suppress(TypeError):
                subclass: Any = type(kind.__name__, (base,), members)
                error: BaseException = subclass.__new__(subclass)
                error.args = (text,)
                return error
    raise AssertionError("every error has a base that allows it")
