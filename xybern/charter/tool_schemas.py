"""This module reads what a tool's JSON Schema says about a path into its arguments."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]


def absent_step(schema: Schema, steps: tuple[str, ...]) -> tuple[str, list[str]] | None:
    """Give the first step that the schema rules out, with the names that it offers there."""
    shapes = list(_shapes(schema, schema, set()))
    for step in steps:
        if any(map(_is_open, shapes)):
            return None
        fields = [shape["properties"] for shape in shapes if isinstance(shape.get("properties"), dict)]
        if not any(step in properties for properties in fields):
            return step, sorted({name for properties in fields for name in properties})
        seen: set[int] = set()
        shapes = [shape for properties in fields for shape in _shapes(properties.get(step, False), schema, seen)]
    return None


def choices(schema: Schema, name: str) -> list[Any] | None:
    """Give the only values that an argument can have, if the schema lists them."""
    properties = schema.get("properties")
    shapes = list(_shapes(properties.get(name, True) if isinstance(properties, dict) else True, schema, set()))
    shapes = [shape for shape in shapes if shape.get("type") != "null"]
    if shapes and all(isinstance(shape.get("enum"), list) for shape in shapes):
        return [value for shape in shapes for value in shape["enum"]]
    return None


def _is_open(shape: Schema) -> bool:
    """Say whether it may have fields that it does not name."""
    if shape.get("additionalProperties", False) is not False or "patternProperties" in shape:
        return True
    return "properties" not in shape and shape.get("type") not in ("string", "number", "integer", "boolean", "null")


def _shapes(schema: Any, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """Give what a value may look like, with references followed and lists replaced by their elements."""
    if schema is False or id(schema) in seen:
        return
    if not isinstance(schema, dict):
        yield {}
        return
    seen.add(id(schema))
    inner = [part for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list) for part in schema[key]]
    if "$ref" in schema:
        target: Any = root
        for key in str(schema["$ref"]).split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        inner.append(target)
    if "items" in schema:
        inner.append(schema["items"])
    for part in inner:
        yield from _shapes(part, root, seen)
    if not inner or "properties" in schema:
        yield schema
