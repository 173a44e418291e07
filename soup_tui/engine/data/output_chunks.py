"""Turns rows into the lines that an output is written from, a chunk at a time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.json_spelling import respelled, without_nan
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Lenient, Record, one_line
from soup_tui.engine.data.data_loss import leave_out_unreadable
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.storage.file_types import Line

# A chunk of output: some rows as lines, and the tally of their issues.
Piece = tuple[list[Line], Tally]
RowWriter = Callable[[Row, Tally], list[Line]]

_ROWS_PER_CHUNK = 1024
_NAN = Issue("not_a_number", "NaN was written as null", False)
_INFINITY = Issue(
    "not_a_number", "an infinite number is kept as it is, which some JSON readers refuse", False
)


def copy_row(row: Row, tally: Tally) -> list[Line]:
    """Return a row's line with its bytes unchanged, except that NaN becomes null."""
    if row.record is None:
        leave_out_unreadable(row, tally)
        return []
    if not isinstance(row.record, Lenient):
        tally.add(row.number, ())
        return [(row.number, one_line(row.raw))]
    non_finite = {_NAN: row.record.has_nan, _INFINITY: row.record.has_infinity}
    tally.add(row.number, [issue for issue, is_found in non_finite.items() if is_found])
    return [(row.number, without_nan(one_line(row.raw)))]


def changed_line(row: Row, record: Record) -> Line:
    """Return a row's line with a new record. The values that are unchanged keep their JSON spelling."""
    return row.number, without_nan(respelled(row.raw, record))


def holds_only_text(path: Path) -> bool:
    """Tell whether a file is a grid of cells. A number that is added to its rows would count as lost."""
    return not {".csv", ".tsv", ".xlsx"}.isdisjoint(map(str.lower, path.suffixes))


def as_piece(write_row: RowWriter, rows: Iterable[Row]) -> Piece:
    tally = Tally()
    return [line for row in rows for line in write_row(row, tally)], tally


def copy_batch(batch: Batch, without: Collection[int] = ()) -> Piece:
    """Copy a batch's curated rows, except those whose numbers are in `without`.

    A row that the format's fast decoder accepts is known to be valid JSON, so it is not decoded again.
    """
    plain, others = batch.decoded(finds_markup=False)
    raws = batch.raws() if batch.slice.extent.one_per_line else list(map(one_line, batch.raws()))
    rows = zip(batch.slice.numbers, raws, plain, strict=True)
    lines = [(number, raw) for number, raw, struct in rows if struct is not None and number not in without]
    tally = Tally()
    tally.rows = len(lines)
    for index, row in others.items():
        # No check can have judged a row that cannot be read, so leaving that out is still a loss.
        if row.number not in without or row.record is None:
            # A row that was cut from a block has been stripped of white space, which a copy must keep.
            lines += copy_row(row if row.record is None else batch.row(index, raws[index]), tally)
    tally.passed_over = len(raws) - len(batch.dropped()) - tally.rows
    return sorted(lines) if others else lines, tally


def in_order(data: Dataset, progress: Progress, without: Collection[int] = ()) -> Iterator[Piece]:
    """Yield the curated rows in file order, except those whose numbers are in `without`."""
    for batch in data.batches(progress):
        yield copy_batch(batch, without)
        progress.update("writing", batch.done, 1)


def only_positions(data: Dataset, ascending: NDArray[np.int64], progress: Progress) -> Iterator[Piece]:
    """Yield the rows at sorted positions, which must be readable, in one pass over the file.

    For a large share of the rows, this is quicker than `at_positions`.
    """
    for batch in data.batches(progress):
        start = batch.slice.start
        first, stop = ascending.searchsorted((start, start + len(batch.slice.numbers)))
        raws = batch.raws()
        tally = Tally()
        lines = []
        for index in (ascending[first:stop] - start).tolist():
            if b"NaN" in raws[index] or b"Infinity" in raws[index]:
                lines += copy_row(batch.row(index, raws[index]), tally)
            else:
                lines.append((batch.slice.numbers[index], one_line(raws[index])))
                tally.rows += 1
        yield lines, tally
        progress.update("writing", batch.done, 1)


def at_positions(
    data: Dataset,
    positions: Sequence[int] | NDArray[np.int64],
    progress: Progress,
    write_row: RowWriter = copy_row,
) -> Iterator[Piece]:
    """Yield the rows at these positions in the order given, seeking to each one."""
    rows = (data.row_at(int(position)) for position in positions)
    for done in range(0, len(positions), _ROWS_PER_CHUNK):
        progress.update("writing", done, len(positions))
        yield as_piece(write_row, islice(rows, _ROWS_PER_CHUNK))


def of_lines(lines: Iterable[bytes]) -> Iterator[Piece]:
    """Yield new rows, such as generated ones, numbered from 1 in the order given."""
    numbered = enumerate(lines, 1)
    while chunk := list(islice(numbered, _ROWS_PER_CHUNK)):
        tally = Tally()
        tally.rows = len(chunk)
        yield chunk, tally
