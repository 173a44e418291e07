"""Computes a value for each row, and writes the rows with their values."""

import math
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import leaves
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, Written, check_target, write
from soup_tui.engine.data.output_chunks import as_piece, changed_line, copy_row
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.storage.file_types import Line

_MODEL_BATCH_SIZE = 64
_DECIMALS = 4

# Takes some rows, and returns a number or a label for each.
Measure = Callable[[list[Sample]], ArrayLike]


@dataclass(frozen=True, kw_only=True)
class _OutputAndField:
    output: Path | None = option(
        "Write the rows to this file, each with its value.",
        None,
        short="-o",
        aliases=("--out",),
        role="output",
        purpose="main_output",
    )
    field: str | None = option("Read only this field of each row.", None)


@dataclass(frozen=True, kw_only=True)
class MeasureOptions(WriteOptions, _OutputAndField):
    pass


@dataclass
class Measured:
    """The positions, row numbers and values of the curated rows that can be decoded."""

    positions: NDArray[np.int64]
    numbers: NDArray[np.int64]
    values: NDArray[Any]  # Numbers or strings.

    def rows_where(self, mask: NDArray[np.bool_]) -> list[int]:
        return list(self.numbers[mask].tolist())

    def value_of(self, row: Row) -> object:
        """A row's value as it is written: rounded, and None if it is not finite."""
        value = self.values[self.positions.searchsorted(row.position)].item()
        if not isinstance(value, float):
            return value
        return round(value, _DECIMALS) if math.isfinite(value) else None

    def save(self, data: Dataset, column: str) -> None:
        """Keep the values as a computed column of the dataset."""
        save_column(data, column, self.positions, self.values)

    def to_json(self, name: str) -> list[dict[str, object]]:
        return [
            {"row": row, name: None if isinstance(value, float) and math.isnan(value) else value}
            for row, value in zip(self.numbers.tolist(), self.values.tolist(), strict=True)
        ]


def check_measure_options(data: Dataset, options: MeasureOptions) -> None:
    """Refuse an output that cannot be written or a field that no row has, before any work is done."""
    if options.output:
        check_target(data, options.output, options)
    if options.field and all(lookup(row.record, options.field) is None for row in data.rows()):
        raise InputError(
            f"No row of {data.name} has the field {options.field}{suggestion(options.field, data.columns)}"
        )


def sample_of(row: Row, field: str | None) -> Sample:
    """A row's texts or, with a field, only those of that field."""
    sample = Sample(row)
    if field:
        sample.texts = [text for _, text in leaves(lookup(row.record, field))]
        sample.prompt = ""
        sample.reply = ""
        sample.replies = []
    return sample


def measure_rows(
    data: Dataset, measure: Measure, field: str | None, stage: str, progress: Progress, *, cost: float = 0
) -> Measured:
    """Measure every row. With a `cost`, the work is spread over the cores.

    Without one it runs here in small batches, as suits a model that has a process of its own.
    """
    work = partial(_measure_batch, measure, field)

    def in_this_process() -> Iterator[Measured | None]:
        for batch in data.batches(progress, _MODEL_BATCH_SIZE):
            yield work(batch)
            progress.update(stage, batch.done, 1)

    results = data.map(work, stage, progress, cost=cost) if cost else in_this_process()
    batches = [result for result in results if result]
    if not batches:
        raise InputError(f"{data.name} has no rows left to read: all of them are dropped or unreadable.")
    return Measured(
        np.concatenate([batch.positions for batch in batches]),
        np.concatenate([batch.numbers for batch in batches]),
        np.concatenate([batch.values for batch in batches]),
    )


def _measure_batch(measure: Measure, field: str | None, batch: Batch) -> Measured | None:
    samples = [sample_of(row, field) for row in batch if row.example or row.record is not None]
    if not samples:
        return None
    return Measured(
        np.array([sample.row.position for sample in samples]),
        np.array([sample.row.number for sample in samples]),
        np.asarray(measure(samples)),
    )


def write_with_fields(
    data: Dataset,
    options: MeasureOptions,
    fields: Mapping[str, Callable[[Row], object]],
    progress: Progress,
    only_rows: Container[int] | None = None,
) -> Written:
    """Write the rows with these fields added, if there is an output.

    The result's summary is empty or starts with a space, so that it can follow the command's own.
    """
    if not options.output:
        return Written(rows=0, summary="", written=0, output=None)

    def lines_of(row: Row, tally: Tally) -> list[Line]:
        if only_rows is not None and row.number not in only_rows and row.record is not None:
            tally.passed_over += 1
            return []
        lines = copy_row(row, tally)
        if row.record is None or not fields:
            return lines
        return [changed_line(row, row.record | {name: value(row) for name, value in fields.items()})]

    pieces = (as_piece(lines_of, batch) for batch in data.batches(progress))
    written = write(data, {options.output: pieces}, options)
    return replace(written, summary=f" {written.summary}")
