"""A bulk change that the user's own Python function makes."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from soup_tui.engine.core.errors import InputError, SoupError, explain
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.notebook_output import shown
from soup_tui.engine.core.output_guard import guarding
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.records import Record, decode
from soup_tui.engine.curation.patches import differs
from soup_tui.engine.data.bulk_batches import BulkChange, Outcome, unreadable
from soup_tui.engine.data.bulk_changes import Transformed, save_in_journal, write_to_file
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import recording
from soup_tui.engine.data.output import WriteOptions
from soup_tui.engine.data.row import Batch, Row

RowFunction = Callable[[Record], object]


def function_outcomes(function: RowFunction, _: Batch, rows: list[Row]) -> Iterator[Outcome]:
    for row in rows:
        if row.record is None:
            yield unreadable(row)
            continue
        records = _call(function, row)
        if len(records) != 1 or differs(row.record, records[0]):
            yield Outcome(row, records)


def _call(function: RowFunction, row: Row) -> list[Record]:
    """Return the records that a function makes of a row. It gets its own copy, which it may change."""
    try:
        with redirect_stdout(sys.stderr):  # Stdout is for results.
            result = function(dict(decode(row.raw)))
            results = list(result) if isinstance(result, Iterator | list | tuple) else [result]
    except (Exception, SystemExit) as error:
        raise SoupError(f"Your function raised {explain(error)}, on row {row.number:,}.") from error
    if result is None:
        return []
    for each in results:
        if not isinstance(each, dict):
            raise SoupError(
                f"Your function returned {type(each).__name__} for row {row.number:,}. "
                "Return a dict, a list of dicts, or None to drop the row."
            )
    try:
        return [decode(_as_json(each)) for each in results]
    except (RowError, TypeError, ValueError, RecursionError) as error:
        raise SoupError(f"What your function returned for row {row.number:,} is not JSON: {error}.") from None


def _as_json(record: object) -> bytes:
    return json.dumps(record, allow_nan=False, default=_plain_value).encode()


def _plain_value(value: Any) -> object:
    """Convert what a model or a library returns: NumPy's numbers and arrays, tensors and dates."""
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise TypeError(f"it holds a {type(value).__name__}")


def transform_with(
    data: Dataset, function: RowFunction, *, output: str | os.PathLike[str] | None, force: bool
) -> Transformed:
    """Do the work of `Dataset.transform`. The function runs in this process, on the rows in order."""
    if not callable(function):
        raise InputError("Dataset.transform takes a function. engine.transform has the built-in changes.")
    name = getattr(function, "__name__", "")
    change = BulkChange(
        f"run {name if name.isidentifier() else 'a function'}",
        partial(function_outcomes, function),
        may_change_format=True,
        has_user_function=True,
    )
    with shown(SILENT) as progress:
        if output is None:
            return save_in_journal(data, change, None, progress, allow_loss=False)
        with (
            guarding(data.files, sources=data.files, is_raw=data.options.raw),
            recording("transform", {}, data),
        ):
            path = Path(output).expanduser()
            return write_to_file(data, change, None, path, WriteOptions(force=force), progress)
