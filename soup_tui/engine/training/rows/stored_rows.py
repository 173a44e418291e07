"""A run's own copy of its rows, whole, so that it can be evaluated whatever becomes of its sources.

Each row is on the line of the number that it had in its dataset, and the other lines are blank.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from soup_tui.engine.core.errors import require_known_version
from soup_tui.engine.core.numbered_lines import NumberedLines
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.builtin import format_named
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.storage.open_options import OpenOptions

_VERSION = 1
_MANIFEST = "rows.json"
_BUFFER_BYTES = 1 << 20

RowNumbers = NDArray[np.int64]


class RowUse(StrEnum):
    TRAINED = "trained"
    HELD_OUT = "held-out"


class _Reading(msgspec.Struct):
    """How a dataset's records were read. A part of them might be detected as something else."""

    format: str | None
    mapping: tuple[tuple[str, str], ...]
    mapped_alone: bool


class _Manifest(msgspec.Struct):
    version: int
    datasets: list[_Reading]


def _rows_file(folder: Path, use: RowUse, dataset: int) -> Path:
    return folder / f"{use}-{dataset}.jsonl.zst"


def store_rows(
    folder: Path, datasets: Sequence[tuple[Dataset, Mapping[RowUse, RowNumbers]]], progress: Progress
) -> None:
    """Copy the rows with these numbers out of each dataset."""
    readings = []
    for index, (data, numbers_by_use) in enumerate(datasets):
        paths = {use: _rows_file(folder, use, index) for use in RowUse}
        for path in paths.values():
            path.unlink(missing_ok=True)
        wanted = {paths[use]: np.unique(numbers) for use, numbers in numbers_by_use.items() if len(numbers)}
        if wanted:
            _copy_rows(data, wanted, progress)
        reader = data.reader
        format_name = reader.format.name if reader.format else None
        readings.append(_Reading(format_name, reader.mapping, reader.mapped_alone))
    with staged(folder / _MANIFEST) as file:
        file.write(msgspec.json.encode(_Manifest(_VERSION, readings)))


def _copy_rows(data: Dataset, wanted: Mapping[Path, RowNumbers], progress: Progress) -> None:
    last_row = max(int(numbers[-1]) for numbers in wanted.values())
    with ExitStack() as stack:
        files = {}
        for path in wanted:
            compressed = pa.output_stream(path.open("wb"), "zstd", _BUFFER_BYTES)
            files[path] = NumberedLines(stack.enter_context(compressed))
        for batch in data.batches(progress, stop=data.index.position(last_row) + 1):
            raws = batch.raws()
            in_batch = np.asarray(batch.slice.numbers)
            for path, numbers in wanted.items():
                start, stop = numbers.searchsorted([in_batch[0], in_batch[-1] + 1])
                own = numbers[start:stop]
                for number, index in zip(own.tolist(), in_batch.searchsorted(own).tolist(), strict=True):
                    files[path].write(number, raws[index])
            progress.update("storing the rows", int(in_batch[-1]), last_row)


def has_stored_rows(folder: Path) -> bool:
    return (folder / _MANIFEST).exists()


def open_stored_rows(folder: Path, use: RowUse) -> dict[int, Dataset]:
    """The stored rows of each dataset that has any, by the dataset's number in the run."""
    manifest = msgspec.json.decode((folder / _MANIFEST).read_bytes())
    require_known_version(f"The rows in {folder}", manifest["version"], _VERSION)
    datasets = {}
    for index, reading in enumerate(msgspec.convert(manifest, _Manifest).datasets):
        path = _rows_file(folder, use, index)
        if path.exists():
            row_format = format_named(reading.format) if reading.format else None
            reader = Reader(row_format, reading.mapping, reading.mapped_alone)
            datasets[index] = Dataset([str(path)], OpenOptions(raw=True), reader=reader)
    return datasets
