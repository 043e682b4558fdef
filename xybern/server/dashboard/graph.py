"""This module lays out who hands off to whom, in columns by distance from the first agent."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xybern.model.names import agent_key
from xybern.model.reports import Tally

_BOX_WIDTH, _BOX_HEIGHT = 120, 38
_COLUMN, _ROW, _MARGIN = 184, 62, 4
_BULGE = 44
_MAX_ARROWS = 40


class EdgePath(NamedTuple):
    source: str
    target: str
    allowed: int
    stopped: int  # These were held or refused, or would have been.


class Box(NamedTuple):
    name: str
    x: int
    y: int
    width: int = _BOX_WIDTH
    height: int = _BOX_HEIGHT


class Picture(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    arrows: list[tuple[EdgePath, str]]  # Each has its SVG path.


def routes(tallies: Iterable[Tally]) -> list[EdgePath]:
    """List the routes, busiest first."""
    names: dict[str, str] = {}
    counts: defaultdict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    for tally in tallies:
        if tally.target:
            source, target = (names.setdefault(agent_key(name), name) for name in (tally.agent, tally.target))
            counts[source, target][tally.verdict == "allow"] += tally.decisions
    found = [EdgePath(*ends, allowed[True], allowed[False]) for ends, allowed in counts.items()]
    return sorted(found, key=lambda route: -route.allowed - route.stopped)


def draw(routes: list[EdgePath]) -> Picture:
    """Draw the busiest routes."""
    routes = routes[:_MAX_ARROWS]
    boxes = {
        name: Box(name, _MARGIN + column * _COLUMN, _MARGIN + round(row * _ROW))
        for name, (column, row) in _places(routes).items()
    }
    pairs = [(boxes[route.source], boxes[route.target]) for route in routes]
    reaches = [box.x for box in boxes.values()] + [start.x + _BULGE for start, end in pairs if start.x == end.x]
    return Picture(
        max(reaches, default=0) + _BOX_WIDTH + _MARGIN,
        max((box.y for box in boxes.values()), default=0) + _BOX_HEIGHT + _MARGIN,
        list(boxes.values()),
        [(route, _path(*pair)) for route, pair in zip(routes, pairs, strict=True)],
    )


def _places(routes: list[EdgePath]) -> dict[str, tuple[int, float]]:
    """Give each agent's column and row. Each group that one agent starts has rows of its own."""
    places: dict[str, tuple[int, float]] = {}
    targets, top = {route.target for route in routes}, 0
    for first in sorted((route.source for route in routes), key=lambda name: name in targets):
        if first in places:
            continue
        columns, seen = [[first]], {first, *places}
        while reached := [*{r.target: None for r in routes if r.source in columns[-1] and r.target not in seen}]:
            columns.append(reached)
            seen.update(reached)
        rows = max(map(len, columns))
        for column, names in enumerate(columns):
            places |= {name: (column, top + (rows - len(names)) / 2 + n) for n, name in enumerate(names)}
        top += rows
    return places


def _path(start: Box, end: Box) -> str:
    if start.x == end.x:
        x, y1, y2 = start.x + _BOX_WIDTH, start.y + 6, end.y + _BOX_HEIGHT - 6
        return f"M{x} {y1}C{x + _BULGE} {y1} {x + _BULGE} {y2} {x + 2} {y2}"
    if start.x < end.x:
        x1, x2, down = start.x + _BOX_WIDTH, end.x - 2, _BOX_HEIGHT // 2
    else:  # It runs lower, to miss the arrow that goes the other way.
        x1, x2, down = start.x, end.x + _BOX_WIDTH + 2, _BOX_HEIGHT - 8
    middle, y1, y2 = (x1 + x2) // 2, start.y + down, end.y + down
    return f"M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"
