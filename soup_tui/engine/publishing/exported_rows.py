"""The rows that an export writes: those that its query matches, with the computed columns that it adds."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.chosen_columns import ChosenColumns
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output_chunks import (
    Piece,
    RowWriter,
    as_piece,
    at_positions,
    changed_line,
    copy_row,
    holds_only_text,
    in_order,
)
from soup_tui.engine.data.row import Batch, Row, decode_or_none
from soup_tui.engine.query.select import Query, select
from soup_tui.engine.storage.file_types import Line


def _fields_like(names: Sequence[str], batch: Batch) -> set[str]:
    """Return the fields of the rows that may have one of these names, with or without leading underscores."""
    spellings = [json.dumps(name, ensure_ascii=is_escaped) for name in names for is_escaped in (True, False)]
    endings = {spelling.removeprefix('"').encode() for spelling in spellings}
    raws = batch.raws()
    block = b"".join(raws)
    suspects = [raw for ending in endings if ending in block for raw in raws if ending in raw]
    return {field for raw in suspects for field in decode_or_none(raw) or ()}


class ExportedRows:
    """Runs an export's query once, over the whole dataset, however many files the rows then go to."""

    def __init__(self, data: Dataset, query: Query, columns: ChosenColumns, progress: Progress) -> None:
        self._data = data
        self._columns = columns
        self._progress = progress
        self._positions = None if query.is_everything else np.array(select(data, query, progress), np.int64)
        fields: set[str] = set()
        if columns.names:
            # A sample could miss the one row whose field a column would overwrite.
            fields.update(*data.map(partial(_fields_like, columns.names), "reading fields", progress))
        self._labels = columns.labels(fields)

    @property
    def note(self) -> str:
        """Says which columns are added, under the names that they get."""
        added = [
            name if label == name else f"{name} (as {label}, since a field has that name)"
            for name, label in self._labels.items()
        ]
        return f"Added {', '.join(added)}." if added else ""

    def pieces(self, path: Path, part: Dataset) -> Iterator[Piece]:
        """Return the lines for this path. `part` is the dataset, or some of its files, such as a split."""
        if self._positions is None and not self._labels:
            return in_order(part, self._progress)
        write_row: RowWriter = copy_row
        if self._labels:
            write_row = partial(self._with_columns, as_text=holds_only_text(path))
        if self._positions is None:
            return self._all_rows(part, write_row)
        is_in_part = self._is_in(part, self._positions)
        return at_positions(self._data, self._positions[is_in_part], self._progress, write_row)

    def _is_in(self, part: Dataset, positions: ArrayLike) -> NDArray[np.bool_]:
        keys = {origin.key for origin in part.origins}
        is_file_in_part = np.array([origin.key in keys for origin in self._data.origins])
        starts = self._data.journal.source.starts[: len(is_file_in_part)]
        return is_file_in_part[np.searchsorted(starts, positions, "right") - 1]

    def _all_rows(self, part: Dataset, write_row: RowWriter) -> Iterator[Piece]:
        for batch in self._data.batches(self._progress):
            if self._is_in(part, [batch.slice.start]).item():
                yield as_piece(write_row, batch)
            self._progress.update("writing", batch.done, 1)

    def _with_columns(self, row: Row, tally: Tally, *, as_text: bool) -> list[Line]:
        lines = copy_row(row, tally)
        if row.record is None:
            return lines
        added: Record = {}
        for name, label in self._labels.items():
            value = self._columns.value(name, row)
            added[label] = json.dumps(value) if as_text and isinstance(value, int | float) else value
        return [changed_line(row, row.record | added)]
