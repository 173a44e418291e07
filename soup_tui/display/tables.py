"""Lines up short cells of text in columns."""

from collections.abc import Sequence

from soup_tui.display.cells import drawable_line
from soup_tui.display.document import Block, Document, Span, Styled, Tone, width_of

COLUMN_GAP = "  "


def aligned_cells(rows: Sequence[Sequence[Span]], align: str) -> list[list[Styled]]:
    """Each cell, padded to the width of its column. `align` has < or > for each column."""
    cells = [[(drawable_line(text), tone) for text, tone in row] for row in rows]
    widths = [max(width_of([cell]) for cell in column) for column in zip(*cells, strict=True)]

    def aligned(cell: Span, width: int, side: str) -> Styled:
        padding = " " * (width - width_of([cell])), Tone.PLAIN
        return [cell, padding] if side == "<" else [padding, cell]

    return [[aligned(*column) for column in zip(row, widths, align, strict=True)] for row in cells]


def table(rows: Sequence[Sequence[Span]], align: str) -> Document:
    """A line for each row."""
    lines = []
    for row in aligned_cells(rows, align):
        spans = [span for cell in row for span in (*cell, (COLUMN_GAP, Tone.PLAIN))]
        while spans and not spans[-1][0].strip():
            spans.pop()
        lines.append(Block(spans))
    return lines
