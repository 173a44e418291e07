"""Lines up short cells of text in columns."""

from collections.abc import Sequence

from soup_tui.display.cells import drawable_line
from soup_tui.display.document import Block, Document, Span, Styled, Tone, width_of

_COLUMN_GAP = "  "


def table(rows: Sequence[Sequence[Span]], align: str) -> Document:
    """A line for each row. `align` has < or > for each column."""
    cells = [[(drawable_line(text), tone) for text, tone in row] for row in rows]
    widths = [max(width_of([cell]) for cell in column) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        spans: Styled = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = " " * (width - width_of([cell])), Tone.PLAIN
            spans += [cell, padding] if side == "<" else [padding, cell]
            spans.append((_COLUMN_GAP, Tone.PLAIN))
        while spans and not spans[-1][0].strip():
            spans.pop()
        lines.append(Block(spans))
    return lines
