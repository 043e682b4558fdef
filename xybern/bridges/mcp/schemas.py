"""Arguments are checked against the server's schema, which is trusted no more than the server is."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from xybern.values.form import clean_text, encode
from xybern.values.masking import mask_text

_LONGEST_QUOTE = 200


class InputSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        properties = schema.get("properties")
        self.properties: dict[str, Any] = properties if isinstance(properties, dict) else {}
        declared = {name: part for name, part in self.properties.items() if isinstance(part, dict)}
        self.defaults = {name: part["default"] for name, part in declared.items() if "default" in part}
        self._spellings = {name.casefold(): name for name in self.properties}
        draft: Any = Draft202012Validator
        with suppress(ValueError):  # The name of its draft is no address.
            draft = validators.validator_for({"$schema": str(schema.get("$schema"))}, default=draft)
        self._validator = _with_safe_patterns(draft)(schema, registry=Registry())  # It fetches no $ref.

    def fault(self, arguments: dict[str, Any]) -> str | None:
        """Say what is wrong without the values, since it goes into a part of the ledger that cannot be erased."""
        for name in arguments.keys() - self.properties.keys():
            if name.casefold() in self._spellings:  # A server that ignores case would use what no rule had read.
                return f"args.{name} must be spelt {self._spellings[name.casefold()]}"
        with suppress(Exception):  # A broken schema promises nothing, and the Charter still decides.
            for error in self._validator.iter_errors(arguments):
                return mask_text(clean_text(_described(error)))
        return None


def _described(error: ValidationError) -> str:
    declared = error.absolute_schema_path  # Any other key is the caller's data.
    steps = (str(step) if isinstance(step, int) or step in declared else "*" for step in error.absolute_path)
    where = ".".join(["args", *steps])[:_LONGEST_QUOTE]
    if error.validator == "required":
        return f"in {where}, {error.message}"
    return f"{where} does not meet {error.validator}: {encode(error.validator_value).decode()[:_LONGEST_QUOTE]}"


@cache
def _with_safe_patterns(draft: Any) -> Any:
    return validators.extend(draft, {"pattern": _check_pattern})  # type: ignore[no-untyped-call]


def _check_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Match in linear time. A pattern that RE2 lacks the means for is left to the server."""
    if isinstance(value, str) and (compiled := _compiled(pattern)) and not compiled.search(clean_text(value)):
        yield ValidationError("no match")


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    with suppress(re2.error):
        return re2.compile(pattern, options)
    return None
