"""Lays out a Markdown table in a given width: as columns if they fit, and otherwise as one record a row."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from rich.cells import cell_len

from soup_tui.display.document import (
    MIN_TEXT_WIDTH,
    Span,
    Styled,
    Tone,
    drawable_spans,
    text_of,
    width_of,
    wrap_spans,
)
from soup_tui.display.markdown.inline import BLANKS, style_line
from soup_tui.engine.core.words import UNSPACED

_SEPARATOR: Span = (" │ ", Tone.DIM)
_CROSSING = "─┼─"
# A reviewer must still be able to tell that the reply had a table, which the prompt may have asked for.
_RECORDS_CAPTION = "table, shown row by row"
_RECORD_INDENT = [("  ", Tone.PLAIN)]
# A column is never made narrower than its longest word, unless that is longer than this.
_MAX_UNBROKEN_WIDTH = 16
_MIN_COLUMN_WIDTH = 2
# Only so many cells decide the widths, so that a huge table opens at once. Later ones wrap to fit.
_MAX_MEASURED_CELLS = 400
# A pipe that is escaped or inside a code span does not end a cell.
_CELL = re.compile(r"((?:\\.|`[^`]*+`|[^|])*+)\|")
_WORD = re.compile(rf"[^\s{UNSPACED}]+")


def render_table(source: str, width: int) -> Iterator[Styled]:
    """Yield the lines of a table, given its source: a header, a row of dashes, and the other rows."""
    header, alignments, *rows = map(_cells, source.split("\n"))
    columns = max(map(len, [header, *rows]))
    room = width - len(_CROSSING) * (columns - 1)
    widths = None
    if 0 < columns * _MIN_COLUMN_WIDTH <= room:
        measured = [_styled(row) for row in [header, *rows[: _MAX_MEASURED_CELLS // columns]]]
        widths = _column_widths(measured, columns, room)
    if widths is None:
        yield from _records(header, rows, width)
        return
    rule = [(_CROSSING.join("─" * column for column in widths), Tone.DIM)]
    # Without rules, there would be no telling a wrapped cell from the next row.
    wraps = any(
        width_of(cell) > column for row in measured[1:] for cell, column in zip(row, widths, strict=False)
    )
    yield from _row_lines(_styled(header, Tone.BOLD), widths, alignments)
    yield rule
    for index, row in enumerate(rows):
        if wraps and index:
            yield rule
        yield from _row_lines(_styled(row), widths, alignments)


def _cells(row: str) -> list[str]:
    cells = [cell.strip(BLANKS) for cell in _CELL.findall(row.strip(BLANKS).removeprefix("|") + " |")]
    return cells if cells[-1] else cells[:-1]


def _styled(row: Iterable[str], tone: Tone = Tone.PLAIN) -> list[Styled]:
    return [drawable_spans(style_line(cell, tone)) for cell in row]


def _column_widths(rows: list[list[Styled]], columns: int, room: int) -> list[int] | None:
    """Share the room among the columns, or return None if they could not be read in it."""
    wanted = [_MIN_COLUMN_WIDTH] * columns
    widths = [_MIN_COLUMN_WIDTH] * columns
    for row in rows:
        for column, cell in enumerate(row):
            cell_width = width_of(cell)
            longest_word = max(map(cell_len, _WORD.findall(text_of(cell))), default=0)
            needed = max(min(longest_word, _MAX_UNBROKEN_WIDTH), min(cell_width, MIN_TEXT_WIDTH))
            wanted[column] = max(wanted[column], cell_width)
            widths[column] = max(widths[column], needed)
    if sum(wanted) <= room:
        return wanted
    if sum(widths) > room:
        return None
    for _ in range(room - sum(widths)):
        narrowest = min(
            (index for index in range(columns) if widths[index] < wanted[index]), key=widths.__getitem__
        )
        widths[narrowest] += 1
    return widths


def _row_lines(cells: list[Styled], widths: list[int], alignments: list[str]) -> Iterator[Styled]:
    wrapped = [
        wrap_spans(cell, width) for cell, width in zip(chain(cells, [[]] * len(widths)), widths, strict=False)
    ]
    for parts in zip_longest(*wrapped):
        line: Styled = []
        for part, width, dashes in zip(parts, widths, chain(alignments, [""] * len(widths)), strict=False):
            line += [*_aligned(part or [], width, dashes), _SEPARATOR]
        yield line[:-1]


def _aligned(spans: Styled, width: int, dashes: str) -> Styled:
    """Pad a line of a cell, as the colons around its column's dashes ask."""
    padding = width - width_of(spans)
    left = 0
    if dashes.endswith(":"):
        left = padding // 2 if dashes.startswith(":") else padding
    return [(" " * left, Tone.PLAIN), *spans, (" " * (padding - left), Tone.PLAIN)]


def _records(header: list[str], rows: list[list[str]], width: int) -> Iterator[Styled]:
    """Yield each row as lines of "heading: cell", with a rule between the rows."""
    indent = _RECORD_INDENT if width > MIN_TEXT_WIDTH else []
    yield from wrap_spans([(_RECORDS_CAPTION, Tone.REASONING)], width)
    for index, row in enumerate(rows or [[]]):
        if index:
            yield [("─" * min(width, MIN_TEXT_WIDTH), Tone.DIM)]
        # Only the first record shows the headings that it has no cell for.
        headings = header[: len(row)] if index else header
        for heading, cell in zip_longest(headings, row, fillvalue=""):
            label = [*style_line(heading, Tone.BOLD), (": ", Tone.DIM)] if heading else []
            yield from wrap_spans([*label, *style_line(cell)], width, indent)
