"""Lines of text in which some pieces lead somewhere."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Generic, NamedTuple, TypeVar

from soup_tui.display.document import Document, Span, Styled, Tone, width_of, wrap
from soup_tui.display.tables import COLUMN_GAP, aligned_cells

T = TypeVar("T")


class Link(NamedTuple, Generic[T]):
    """A piece of a line. Without a `target` it is plain text."""

    spans: Styled
    target: T | None = None


def linked_text(document: Document, width: int, target: T | None = None) -> list[list[Link[T]]]:
    """Wrap a document into lines that all lead to one target."""
    return [[Link(spans, target)] for spans in wrap(document, width)]


def linked_table(rows: Sequence[Sequence[tuple[Span, T | None]]], align: str) -> list[list[Link[T]]]:
    """Line up cells as `table` does, each with its own target."""
    padded = aligned_cells([[span for span, _ in row] for row in rows], align)
    gap = Link[T]([(COLUMN_GAP, Tone.PLAIN)])
    return [
        [link for spans, (_, target) in zip(cells, row, strict=True) for link in (Link(spans, target), gap)]
        for cells, row in zip(padded, rows, strict=True)
    ]


def spans_of(links: Iterable[Link[T]]) -> Styled:
    return [span for link in links for span in link.spans]


def beside(left: list[list[Link[T]]], right: list[list[Link[T]]], column: int) -> list[list[Link[T]]]:
    """Put two blocks of lines side by side, with the second starting at this column."""
    lines = []
    for first, second in zip_longest(left, right, fillvalue=list[Link[T]]()):
        padding = " " * (column - width_of(spans_of(first)))
        lines.append([*first, Link([(padding, Tone.PLAIN)]), *second])
    return lines
