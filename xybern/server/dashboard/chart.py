"""This module lays out the chart of verdicts over time. Widths are in per cent, so that it fits any page."""

from collections import Counter
from datetime import UTC, datetime
from itertools import count
from typing import NamedTuple

from xybern.model.evaluation import Verdict

_TOP, _HEIGHT = 10, 180
_THINNEST = 2  # One refusal among a million calls must still show.
# The first is at the bottom, where sizes compare best.
_STACKED: tuple[Verdict, ...] = ("terminate", "block", "escalate", "allow")
_GRID_LINES = 4


class Segment(NamedTuple):
    verdict: Verdict
    y: float
    height: float
    decisions: int


class Bar(NamedTuple):
    start: datetime
    segments: list[Segment]


class Chart(NamedTuple):
    bars: list[Bar]
    grid: list[tuple[float, str]]  # This has each line's y and label.


def draw(counts: dict[int, Counter[Verdict]]) -> Chart:
    tallest = max(verdicts.total() for verdicts in counts.values())
    round_numbers = (digit * 10**power for power in count() for digit in (1, 2, 3, 5))
    step = next(step for step in round_numbers if step * _GRID_LINES >= tallest)
    scale = _HEIGHT / (step * _GRID_LINES)
    bars = [Bar(datetime.fromtimestamp(start, UTC), _stack(verdicts, scale)) for start, verdicts in counts.items()]
    return Chart(bars, [(_TOP + _HEIGHT - n * step * scale, _short(n * step)) for n in range(_GRID_LINES + 1)])


def _stack(verdicts: Counter[Verdict], scale: float) -> list[Segment]:
    segments, y = [], float(_TOP + _HEIGHT)
    for verdict in _STACKED:
        if verdicts[verdict]:
            height = max(_THINNEST, verdicts[verdict] * scale)
            y -= height
            segments.append(Segment(verdict, round(y, 1), round(height, 1), verdicts[verdict]))
    return segments


def _short(number: int) -> str:
    return f"{number / 1e6:g}M" if number >= 1e6 else f"{number / 1e3:g}k" if number >= 1e3 else str(number)
