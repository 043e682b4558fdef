"""A tool's validators run once: before the decision, so that it is made on the values that the body will get.

The adapter then has the framework take their outcome in place of running them again (`adapters/_core/validators.py`).
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from xybern.values.form import UNREADABLE, OverLimit, plain

_SCALARS = (str, int, float, bool, type(None))
_EMPTY_BY_DEFAULT = (None, list, dict, set, tuple)


class Validation(Struct, eq=False):
    validator: object  # The framework's own validating step is recognised by this tool, model or function.
    given: Any
    check: Callable[[], Any]  # This runs that step on the given input.
    read: Callable[[Any], Any]  # This turns its result into the arguments that the body gets.
    # This is false if the call may never reach its validators, so that observing must leave them alone.
    certain: bool = True
    in_thread: bool = False  # The framework runs them off the event loop.
    done: bool = False
    taken: bool = False
    result: Any = None
    error: Exception | None = None

    def run(self) -> None:
        try:
            self.result = self.check()
        except Exception as error:
            self.error = error
        self.done = True

    def stands_for(self, other: "Validation") -> bool:
        """Say whether `other` is the same step with the same input, as a layer further in sees it."""
        with suppress(Exception):  # Some values, such as arrays, cannot be compared.
            return self.done and not self.taken and self.validator is other.validator and self.given == other.given
        return False

    @property
    def passed(self) -> bool:
        return self.done and self.error is None

    def arguments(self) -> Any:
        return _readable(self.read(self.result), self.given)

    def take(self) -> Any:
        self.taken = True
        if self.error is not None:
            raise self.error
        return self.result


def fields_of(model: Any) -> dict[str, Any]:
    """Give a pydantic model's values, less generated ones such as a new id, which no retry would match."""
    is_new = hasattr(type(model), "model_fields")
    fields, sent = (
        (type(model).model_fields, model.model_fields_set) if is_new else (model.__fields__, model.__fields_set__)
    )
    made_up = {name for name, field in fields.items() if field.default_factory not in _EMPTY_BY_DEFAULT}
    return {name: value for name, value in model if name in sent or name not in made_up}


def _readable(value: Any, sent: Any) -> Any:
    """Where a validator makes an object that rules cannot read, such as a database row, what was sent stands for it."""
    if value is sent or type(value) in _SCALARS:
        return value
    if isinstance(sent, Mapping):
        is_model = hasattr(value, "__pydantic_fields_set__") and not value.__pydantic_root_model__
        parts = fields_of(value) if is_model else value
        if type(parts) is dict:
            return {key: _readable(part, sent[key]) if key in sent else part for key, part in parts.items()}
    if type(value) is list and type(sent) is list and len(value) == len(sent):
        return list(map(_readable, value, sent))
    with suppress(OverLimit):
        if type(form := plain(value)) is dict and UNREADABLE in form:
            return sent
    return value
