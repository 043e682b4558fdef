"""This module reads a request's values, and renders pages on which no character can hide."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

import jinja2
import msgspec
from starlette.responses import HTMLResponse, Response, StreamingResponse

from xybern.exceptions import ConfigError
from xybern.model.evaluation import BuiltIn
from xybern.model.names import time_of
from xybern.server.dashboard import display, listings
from xybern.server.web.pages import Visit, templates
from xybern.util.text import visible

T = TypeVar("T")

_PAGE = 50


class Paged(NamedTuple, Generic[T]):
    items: list[T]
    total: int
    number: int
    last: int


class _Paging(msgspec.Struct):
    page: Annotated[int, msgspec.Meta(ge=1)] = 1


def render(visit: Visit, template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(visit=visit, **values), status)


def download(name: str, pieces: Iterable[str | bytes], media_type: str = "text/plain") -> Response:
    plain = re.sub(r"[^A-Za-z0-9._-]", "_", name)
    disposition = f'attachment; filename="{plain}"'
    return StreamingResponse(pieces, headers={"content-disposition": disposition}, media_type=media_type)


def read(visit: Visit, kind: type[T]) -> T:
    """Read the path's, query's and form's fields. One that was left blank counts as not given."""
    given = {**visit.form, **visit.request.query_params, **visit.request.path_params}
    try:
        return msgspec.convert({name: value for name, value in given.items() if value}, kind, strict=False)
    except msgspec.ValidationError as error:
        name = str(error).rpartition("`$.")[2].removesuffix("`")
        problem = f"`{name}` cannot be `{str(given[name])[:100]}`" if name in given else "Something is missing"
        raise ConfigError(f"{problem}. Check the address or the form.") from None


def listed(typed: str) -> list[str]:
    return [name.strip() for name in typed.split(",") if name.strip()]


def paged(visit: Visit, items: list[T]) -> Paged[T]:
    last = max(1, -(-len(items) // _PAGE))
    number = min(read(visit, _Paging).page, last)
    return Paged(items[(number - 1) * _PAGE : number * _PAGE], len(items), number, last)


def link(path: str, **query: object) -> str:
    """Names go in the query, where any text survives, as it would not in a path or a hidden field."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def _spelled_out(value: object) -> object:
    return visible(value) if type(value) is str else value  # Markup is already safe.


_templates = templates.overlay(
    loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (__package__, "xybern.server.web")]),
    finalize=_spelled_out,
)
_templates.globals = {**templates.globals, "link": link, "TOOL_CHANGED": BuiltIn.TOOL_CHANGED}
_templates.filters = {**templates.filters, **display.FILTERS, "highlighted": listings.highlighted, "time_of": time_of}
