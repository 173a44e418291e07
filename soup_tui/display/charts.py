"""Line charts, bar charts and sparklines, drawn as lines of styled text."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from soup_tui.display.document import Span, Styled, Tone, single_line

if TYPE_CHECKING:
    from soup_tui.engine.query.distribution import Bin

# A braille character is a grid of dots. Its code point is that of the blank one plus a bit for each dot.
_BLANK_BRAILLE = 0x2800
_LAST_BRAILLE = 0x28FF
_DOTS_ACROSS = 2
_DOTS_DOWN = 4
_DOT_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_AXIS_WIDTH = 7
_MIN_COLUMNS = 4
_MIN_ROWS = 2
_ROWS_BETWEEN_TICKS = 3
# Block characters, indexed by the eighths of a cell that they fill.
_PARTIAL_BLOCKS = ("", *"▏▎▍▌▋▊▉")
_SPARKS = " ▁▂▃▄▅▆▇█"
_MIN_LENGTHS = 10
_LENGTH_BINS = 10


class Series(NamedTuple):
    """The points of one curve, in the order of x.

    They are joined by a line, or drawn separately if there is a `marker`.
    """

    points: Sequence[tuple[float, float]]
    tone: Tone
    marker: str = ""


def line_chart(
    series: Sequence[Series],
    last_x: float,
    width: int,
    height: int,
    *,
    cursor: float | None = None,
    flags: Sequence[float] = (),
) -> list[Styled]:
    """Plot curves in braille dots. The x axis runs from 0 to `last_x`, and the y axis fits the data.

    `cursor` is an x to draw a vertical line at. `flags` are marked above the curves, where no smoothing can
    hide them.
    """
    columns = _columns(width)
    rows = height - (2 if flags else 1)
    if columns < _MIN_COLUMNS or rows < _MIN_ROWS:
        return []
    x_scale = _x_scale(last_x, width)
    averaged = [_average_by_column(curve.points, x_scale) for curve in series]
    values = [y for points in averaged for _, y in points]
    if not values:
        return []
    low, high = min(values), max(values)
    if not high > low:  # A flat curve is drawn across the middle.
        low -= 0.5
        high += 0.5

    cells: dict[tuple[int, int], Span] = {}
    for curve, points in zip(series, averaged, strict=True):
        dots = [(x, round((high - y) / (high - low) * (_DOTS_DOWN * rows - 1))) for x, y in points]
        _plot(cells, curve, dots)

    if cursor is not None:
        for row in range(rows):
            cells.setdefault((round(cursor * x_scale) // _DOTS_ACROSS, row), ("│", Tone.BOLD))

    lines: list[Styled] = []
    if flags:
        flagged = {round(x * x_scale) // _DOTS_ACROSS for x in flags}
        marks = "".join("▾" if column in flagged else " " for column in range(columns))
        lines.append([(" " * (_AXIS_WIDTH + 1) + marks.rstrip(), Tone.WARN)])
    for row in range(rows):
        plotted = (cells.get((column, row), (" ", Tone.PLAIN)) for column in range(columns))
        lines.append([_y_axis(row, rows, low, high), *plotted])
    last_tick = f" {last_x:,.0f}"
    x_axis = " " * _AXIS_WIDTH + "╰ 0 ".ljust(columns + 1 - len(last_tick), "─") + last_tick
    return [*lines, [(x_axis, Tone.DIM)]]


def _columns(width: int) -> int:
    return width - _AXIS_WIDTH - 1


def _x_scale(last_x: float, width: int) -> float:
    """The dots that one unit of x takes."""
    return max(_DOTS_ACROSS * _columns(width) - 1, 1) / max(last_x, 1e-9)


def x_per_column(last_x: float, width: int) -> float:
    """How far x moves from one cell of a line chart to the next."""
    return _DOTS_ACROSS / _x_scale(last_x, width)


def x_at(cell: int, last_x: float, width: int) -> float:
    """The x of a line chart at this many cells from its left edge."""
    return (cell - _AXIS_WIDTH - 1) * x_per_column(last_x, width)


def _plot(cells: dict[tuple[int, int], Span], curve: Series, dots: list[tuple[int, int]]) -> None:
    """Add a curve's dots to the character cells. A line never covers a marker."""
    if curve.marker:
        for x, y in dots:
            cells[x // _DOTS_ACROSS, y // _DOTS_DOWN] = curve.marker, curve.tone
        return
    for x, y in _interpolate(dots):
        cell = x // _DOTS_ACROSS, y // _DOTS_DOWN
        code_point = ord(cells[cell][0]) if cell in cells else _BLANK_BRAILLE
        if _BLANK_BRAILLE <= code_point <= _LAST_BRAILLE:
            cells[cell] = chr(code_point | _DOT_BITS[x % _DOTS_ACROSS][y % _DOTS_DOWN]), curve.tone


def _y_axis(row: int, rows: int, low: float, high: float) -> Span:
    is_end = row in (0, rows - 1)
    has_tick = is_end or (row % _ROWS_BETWEEN_TICKS == 0 and row < rows - 2)
    value = high - (high - low) * row / (rows - 1)
    text = f"{_tick(value)} ┤" if has_tick else "│"
    return text.rjust(_AXIS_WIDTH + 1), Tone.DIM


def _tick(value: float) -> str:
    """A value in as many digits as fit beside the axis."""
    spellings = (f"{value:#.3g}".rstrip("."), f"{value:.1e}", f"{value:.0e}")
    shortened = [text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e") for text in spellings]
    return next((text for text in shortened if len(text) < _AXIS_WIDTH), shortened[-1])


def _average_by_column(points: Sequence[tuple[float, float]], x_scale: float) -> list[tuple[int, float]]:
    """Average the points that fall on each column of dots, which smooths a long run."""

    def column_of(point: tuple[float, float]) -> int:
        return round(point[0] * x_scale)

    averaged = []
    start = 0
    while start < len(points):
        column = column_of(points[start])
        end = bisect_left(points, column + 1, start + 1, key=column_of)
        averaged.append((column, sum(map(itemgetter(1), points[start:end])) / (end - start)))
        start = end
    return averaged


def _interpolate(dots: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Fill in a straight line between each dot and the next."""
    joined = dots[:1]
    for (x0, y0), (x1, y1) in pairwise(dots):
        steps = max(abs(x1 - x0), abs(y1 - y0))
        joined += [
            (round(x0 + (x1 - x0) * i / steps), round(y0 + (y1 - y0) * i / steps))
            for i in range(1, steps + 1)
        ]
    return joined


def bar_length(value: int, largest: int, room: int) -> int:
    """Scale a value so that the largest fills `room`. It rounds up, so that only 0 has no bar."""
    return math.ceil(value * room / max(largest, 1))


def bar(value: int, largest: int, room: int) -> str:
    """Draw a horizontal bar, to an eighth of a cell."""
    full_cells, eighths = divmod(bar_length(value, largest, 8 * room), 8)
    return "█" * full_cells + _PARTIAL_BLOCKS[eighths]


def bar_line(bins: Sequence["Bin"], shown: "Bin", width: int) -> Styled:
    """Draw one line of a bar chart: the bin's label, count, share and bar."""
    largest = max(bucket.rows for bucket in bins)
    total = sum(bucket.rows for bucket in bins)
    label_width = min(max(cell_len(bucket.label) for bucket in bins), width // 2)
    count_width = len(f"{largest:,}")
    figures = f" {shown.rows:>{count_width},} {shown.rows / total:4.0%} "
    room = max(width - label_width - len(figures), 1)
    label = single_line([(shown.label, Tone.PLAIN)], label_width)
    return [*label, (figures, Tone.DIM), (bar(shown.rows, largest, room), Tone.KEY)]


def sparkline(values: Sequence[float]) -> str:
    """Draw each value as one character, whose height is scaled to the largest."""
    largest = max(values, default=0) or 1
    return "".join(_SPARKS[math.ceil(8 * value / largest)] for value in values)


def length_histogram(lengths: list[int]) -> Styled:
    """Summarise lengths as a sparkline with their median and 95th percentile. The last bin is the tail."""
    if len(lengths) < _MIN_LENGTHS:
        return []
    lengths = sorted(lengths)
    median = lengths[len(lengths) // 2]
    p95 = lengths[len(lengths) * 95 // 100]
    counts = Counter(min(length * _LENGTH_BINS // max(p95, 1), _LENGTH_BINS) for length in lengths)
    bars = sparkline([counts[index] for index in range(_LENGTH_BINS + 1)])
    return [("chars ", Tone.DIM), (bars, Tone.KEY), (f" p50 {median:,} · p95 {p95:,}", Tone.DIM)]
