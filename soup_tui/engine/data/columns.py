"""Saved columns: a number, a boolean or a text for each row, such as a loss or a model's answer.

A value may come with a reason and with a quote from its row. Each column is a Parquet file in the cache, with
a line for every position, and belongs to one version of the dataset's files. Every line records the edit that
its row had, so a row that has been edited since has no value.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.files import FileVersion, cache_folder, version_of
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.column_values import ColumnValues, as_series, as_texts
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import ALL, BUILT_IN
from soup_tui.engine.data.row import Row
from soup_tui.engine.storage.origins import fingerprint

if TYPE_CHECKING:
    import polars
    import pyarrow.parquet

VALUE = "value"
REASON = "reason"
QUOTE = "quote"
_EDIT = "edit"
_NOT_EDITED = np.iinfo(np.int64).min
_SUFFIX = ".v1.parquet"
# One row is read at a time, with the others of its group.
_ROWS_PER_GROUP = 2048
_OPEN_FILES = 64
_CACHED_GROUPS = 32
_CACHED_LINES = 1024
_MAX_NAME_BYTES = 200


class Cell(NamedTuple):
    """What a column has for one row."""

    value: float | bool | str | None = None
    reason: str = ""
    quote: str = ""


class Ranking(NamedTuple):
    """The highest-scoring rows of a score column, each after its score, and perhaps the reason for each."""

    column: str
    rows: list[tuple[float, Row]]
    reasons: Sequence[str] = ()


def column_name(name: str) -> str:
    """Return the name under which a column is saved, or raise an InputError if it cannot have this name.

    Queries look columns up in lower case, and without a leading underscore.
    """
    saved_as = re.sub(r"\W+", "_", name).lower().lstrip("_")
    if not saved_as or len(saved_as.encode()) > _MAX_NAME_BYTES:
        raise InputError("A column needs a short name with a letter or a digit in it, such as quality.")
    if saved_as in BUILT_IN:
        raise InputError(f"{name} is a built-in column. Choose another name.")
    if saved_as == ALL:
        raise InputError(f"{name} stands for every column. Choose another name.")
    return saved_as


def name_in_queries(data: Dataset, name: str) -> str:
    """Return what a query calls a computed column: it has a leading underscore if a field has its name."""
    return f"_{name}" if name in map(str.lower, data.columns) else name


def _folder(data: Dataset) -> Path:
    """Return the folder of this version's columns. Those of the files' other versions are beside it."""
    files = fingerprint([origin.key for origin in data.origins])
    return cache_folder() / "columns" / files / data.index.stamp


def _path(data: Dataset, name: str) -> Path:
    return _folder(data) / f"{name}{_SUFFIX}"


def column_versions(data: Dataset) -> list[tuple[int, str]]:
    """Return the time at which each column was saved, and its name, the latest first."""
    versions = []
    with suppress(FileNotFoundError), os.scandir(_folder(data)) as entries:
        for entry in entries:
            if entry.name.endswith(_SUFFIX):
                versions.append((entry.stat().st_mtime_ns, entry.name.removesuffix(_SUFFIX)))
    return sorted(versions, reverse=True)


def saved_column_names(data: Dataset) -> list[str]:
    """Return the names of the saved columns, the latest first."""
    return [name for _, name in column_versions(data)]


def missing_column_error(data: Dataset, name: str, known: Sequence[str], kind: str = "column") -> InputError:
    """Return the error for a column that does not exist, which says so if another version had it."""
    wanted = name.lower().removeprefix("_")
    outdated = {path.name.removesuffix(_SUFFIX) for path in _folder(data).parent.glob(f"*/*{_SUFFIX}")}
    for column in sorted(outdated - set(saved_column_names(data))):
        if wanted in (column, f"{column}_{REASON}", f"{column}_{QUOTE}"):
            return InputError(
                f"The column {column} was computed before {data.name} last changed, or with other options "
                "for reading it, so its values may belong to other rows. Compute it again."
            )
    return InputError(f"There is no {kind} {name}{suggestion(name, known)}")


def _current_edits(data: Dataset, rows: int) -> NDArray[np.int64]:
    """Return the id of the latest edit of each of the first positions."""
    latest = data.journal.latest_edits()
    latest = latest[latest[:, 0] < rows]
    edits = np.full(rows, _NOT_EDITED, np.int64)
    edits[latest[:, 0]] = latest[:, 1]
    return edits


def save_column(
    data: Dataset,
    name: str,
    positions: ArrayLike,
    values: ColumnValues,
    *,
    reasons: "ColumnValues | None" = None,
    quotes: "ColumnValues | None" = None,
) -> str:
    """Save the values of the rows at these positions, in place of any column of that name. Return its name.

    The values are all numbers, all booleans or all text, with None for a row that has none. `reasons` and
    `quotes` have a text or None for each of the rows.
    """
    import polars

    name = column_name(name)
    indexes = np.asarray(positions, np.int64)
    parts = {VALUE: as_series(values)}
    for part, texts in ((REASON, reasons), (QUOTE, quotes)):
        if texts is not None:
            parts[part] = as_texts(texts)
    if any(len(part) != len(indexes) for part in parts.values()):
        raise ValueError(f"The column {name} needs one value, reason and quote for each position.")
    rows = int(indexes.max(initial=-1)) + 1
    sources = polars.Series(dtype=polars.Int64).clear(rows).scatter(indexes, np.arange(len(indexes)))
    table = polars.DataFrame({part: series.gather(sources) for part, series in parts.items()})
    table = table.with_columns(polars.Series(_EDIT, _current_edits(data, rows)))
    with staged(_path(data, name)) as file:
        table.write_parquet(file, row_group_size=_ROWS_PER_GROUP, statistics=False)
    return name


def _existing_path(data: Dataset, name: str) -> Path:
    path = _path(data, name)
    if not path.exists():
        raise missing_column_error(data, name, saved_column_names(data))
    return path


def column_parts(data: Dataset, name: str) -> list[str]:
    """Return the parts that a column has: VALUE, and perhaps REASON and QUOTE."""
    import polars

    schema = polars.scan_parquet(_existing_path(data, name), glob=False).collect_schema()
    return [part for part in schema if part != _EDIT]


def load_column(data: Dataset, name: str, part: str = VALUE) -> "polars.Series":
    """Return a column's values, or another of its parts, by position and up to the last row that has one.

    A row has null if it was given no value, or has been edited since.
    """
    import polars

    table = polars.read_parquet(_existing_path(data, name), columns=[part, _EDIT], glob=False)
    is_current = polars.Series(table[_EDIT].to_numpy() == _current_edits(data, len(table)))
    return table.select(polars.when(is_current).then(polars.col(part)).alias(name)).to_series()


def is_wholly_outdated(data: Dataset, name: str) -> bool:
    """Tell whether edits have taken all of a column's values, as one bulk change can."""
    import polars

    table = polars.read_parquet(_existing_path(data, name), columns=[VALUE, _EDIT], glob=False)
    is_edited = table[_EDIT].to_numpy() != _current_edits(data, len(table))
    had_value = table[VALUE].is_not_null().to_numpy()
    return bool(had_value.any() and is_edited[had_value].all())


def load_numbers(data: Dataset, name: str) -> NDArray[np.float64]:
    """Do `load_column` as an array of floats, in which a row that has no number has NaN."""
    import polars

    return load_column(data, name).cast(polars.Float64, strict=False).to_numpy()


@lru_cache(maxsize=_OPEN_FILES)
def _open(path: Path, version: FileVersion | None) -> "tuple[pyarrow.parquet.ParquetFile, NDArray[np.int64]]":
    """Return a column's file, and the position at which each of its groups starts, and the last one ends."""
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.OSFile(str(path)))
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    return file, np.cumsum([0, *sizes])


def holds_text(data: Dataset, name: str) -> bool:
    """Tell whether a column's values are text, and not numbers or booleans."""
    path = _existing_path(data, name)
    file, _ = _open(path, version_of(path))
    return bool(file.schema.column(0).physical_type == "BYTE_ARRAY")


@lru_cache(maxsize=_CACHED_GROUPS)
def _read_group(file: "pyarrow.parquet.ParquetFile", group: int) -> "pyarrow.Table":
    return file.read_row_group(group, use_threads=False)


@lru_cache(maxsize=_CACHED_LINES)
def _read_line(path: Path, version: FileVersion, position: int) -> dict[str, Any] | None:
    file, starts = _open(path, version)
    if position >= starts[-1]:
        return None
    group = int(starts.searchsorted(position, "right")) - 1
    return dict(_read_group(file, group).slice(position - starts[group], 1).to_pylist()[0])


def _current_edit(data: Dataset, position: int) -> int:
    edit_id = data.journal.edits.latest_id(position)
    return _NOT_EDITED if edit_id is None else edit_id


def _stored_cell(data: Dataset, name: str, position: int) -> tuple[Cell, bool]:
    """Return what was saved for a row, and whether the row is still as it was then."""
    path = _path(data, name)
    version = version_of(path)
    stored = _read_line(path, version, position) if version else None
    if stored is None:
        return Cell(), True
    cell = Cell(stored[VALUE], stored.get(REASON) or "", stored.get(QUOTE) or "")
    return cell, stored[_EDIT] == _current_edit(data, position)


def load_cell(data: Dataset, name: str, position: int) -> Cell:
    """Return what a column has for one row, without reading the whole column."""
    cell, is_current = _stored_cell(data, name, position)
    return cell if is_current else Cell()


def is_outdated(data: Dataset, name: str, position: int) -> bool:
    """Tell whether a row had a value in this column, and lost it by being edited."""
    cell, is_current = _stored_cell(data, name, position)
    return cell.value is not None and not is_current
