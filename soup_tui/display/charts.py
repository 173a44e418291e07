"""Charts as lines of styled text."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from soup_tui.display.document import Span, Styled, Tone, single_line

if TYPE_CHECKING:
    from soup_tui.engine.query.distribution import Bin

_BRAILLE = 0x2800
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_AXIS_WIDTH = 7


class Series(NamedTuple):
    """With a `marker`, the points stand alone. Without one they are joined."""

    points: Sequence[tuple[float, float]]
    tone: Tone
    marker: str = ""


def line_chart(series: Sequence[Series], last_x: float, width: int, height: int) -> list[Styled]:
    """The x axis runs from 0 to `last_x`, and the y axis over what is drawn."""
    columns, rows = width - _AXIS_WIDTH - 1, height - 1
    if columns < 4 or rows < 2:
        return []
    scale = (2 * columns - 1) / max(last_x, 1e-9)
    averaged = [_by_column(each.points, scale) for each in series]
    if not (values := [y for points in averaged for _, y in points]):
        return []
    low, high = min(values), max(values)
    low, high = (low, high) if high > low else (low - 0.5, high + 0.5)
    cells: dict[tuple[int, int], Span] = {}
    for each, points in zip(series, averaged, strict=True):
        dots = [(x, round((high - y) / (high - low) * (4 * rows - 1))) for x, y in points]
        for x, y in dots if each.marker else _joined(dots):
            before = ord(cells.get((x // 2, y // 4), (chr(_BRAILLE), each.tone))[0]) - _BRAILLE
            if each.marker or 0 <= before < 256:
                cells[x // 2, y // 4] = (
                    each.marker or chr(_BRAILLE + (before | _DOTS[x % 2][y % 4])),
                    each.tone,
                )
    lines: list[Styled] = []
    for row in range(rows):
        labelled = row in (0, rows - 1) or (row % 3 == 0 and row < rows - 2)
        axis = f"{high - (high - low) * row / (rows - 1):#.3g} ┤" if labelled else "│"
        drawn = (cells.get((column, row), (" ", Tone.PLAIN)) for column in range(columns))
        lines.append([(axis.rjust(_AXIS_WIDTH + 1), Tone.DIM), *drawn])
    end = f" {last_x:,.0f}"
    return [*lines, [(" " * _AXIS_WIDTH + "╰ 0 ".ljust(columns + 1 - len(end), "─") + end, Tone.DIM)]]


def _by_column(points: Sequence[tuple[float, float]], scale: float) -> list[tuple[int, float]]:
    """The mean of the points that fall on each column of dots, which smooths a long run."""
    groups: dict[int, list[float]] = {}
    for x, y in points:
        groups.setdefault(round(x * scale), []).append(y)
    return [(column, sum(values) / len(values)) for column, values in groups.items()]


def _joined(dots: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined = dots[:1]
    for (x0, y0), (x1, y1) in pairwise(dots):
        steps = max(abs(x1 - x0), abs(y1 - y0))
        joined += [
            (round(x0 + (x1 - x0) * i / steps), round(y0 + (y1 - y0) * i / steps))
            for i in range(1, steps + 1)
        ]
    return joined


def bar_line(bins: Sequence["Bin"], shown: "Bin", width: int) -> Styled:
    """One bar of a chart, scaled to the longest."""
    most, label_width = (
        max(each.rows for each in bins),
        min(max(cell_len(each.label) for each in bins), width // 2),
    )
    figures = f" {shown.rows:>{len(f'{most:,}')},} {shown.rows / sum(each.rows for each in bins):4.0%} "
    eighths = -(-shown.rows * 8 * max(width - label_width - len(figures), 1) // max(most, 1))
    bar = "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()
    return [*single_line([(shown.label, Tone.PLAIN)], label_width), (figures, Tone.DIM), (bar, Tone.KEY)]


def sparkline(counts: Sequence[float]) -> str:
    most = max(counts, default=0) or 1
    return "".join(" ▁▂▃▄▅▆▇█"[math.ceil(8 * each / most)] for each in counts)


def length_spread(lengths: list[int]) -> Styled:
    """A sample's lengths in a few characters."""
    if len(lengths := sorted(lengths)) < 10:
        return []
    median, high = lengths[len(lengths) // 2], lengths[len(lengths) * 95 // 100]
    counts = Counter(min(length * 10 // max(high, 1), 10) for length in lengths)
    bars = sparkline([counts[step] for step in range(11)])
    return [("chars ", Tone.DIM), (bars, Tone.KEY), (f" p50 {median:,} · p95 {high:,}", Tone.DIM)]
