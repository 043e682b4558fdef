"""The OpenAPI 3.1 description is made from the same declarations as the routes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from xybern._version import __version__
from xybern.protocol.wire import PREFIX, SIGNATURE_HEADER, Problem
from xybern.server.api.endpoints import Endpoint

Schema = dict[str, Any]


def describe(endpoints: Sequence[Endpoint]) -> Schema:
    kinds = list({kind: None for endpoint in endpoints for kind in (endpoint.takes, endpoint.returns, Problem)})
    made, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(kinds, made, strict=True))
    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        paths.setdefault(endpoint.path, {})[endpoint.method.lower()] = _operation(endpoint, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Xybern", "version": __version__},
        "servers": [{"url": PREFIX}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(endpoint: Endpoint, schemas: dict[Any, Schema], components: dict[str, Schema]) -> Schema:
    takes = components[schemas[endpoint.takes]["$ref"].rpartition("/")[2]] if endpoint.takes else {}
    fields, required = takes.get("properties", {}), takes.get("required", [])
    in_path = {name for name in fields if f"{{{name}}}" in endpoint.path}
    parameters = [
        {"name": name, "in": "path" if name in in_path else "query", "required": name in required, "schema": schema}
        for name, schema in fields.items()
        if name in in_path or endpoint.method == "GET"
    ]
    if endpoint.signed:
        parameters.append({"name": SIGNATURE_HEADER, "in": "header", "required": True, "schema": {"type": "string"}})
    operation: Schema = {
        "summary": endpoint.summary,
        "security": [] if endpoint.role == "anyone" else [{"key": [endpoint.role]}],
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": _json(schemas[endpoint.returns])},
            "default": {"description": "Refused", "content": _json(schemas[Problem])},
        },
    }
    if endpoint.method != "GET" and (rest := {name: fields[name] for name in fields if name not in in_path}):
        body = takes | {"properties": rest, "required": [name for name in required if name in rest]}
        operation["requestBody"] = {"required": True, "content": _json(body)}
    return operation


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
