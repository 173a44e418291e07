"""The digests of a run's rows, which tell later whether a row is still the one that was trained."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.data.dataset import Dataset

_ENTRY = struct.Struct("<qq")


class RowDigest(NamedTuple):
    """The digests of a record as its file had it, and as it was trained, after any edit."""

    original: int
    trained: int


def write_digests(path: Path, data: Dataset, last_row: int, progress: Progress) -> None:
    """Write an entry for each row number up to `last_row`. That of a blank line is all zeros."""
    written = 0
    with path.open("wb") as file:
        for batch in data.batches(progress, stop=data.index.position(last_row) + 1):
            rows = batch.slice
            for position, (number, raw) in enumerate(zip(rows.numbers, rows.read(), strict=True), rows.start):
                original = digest(raw)
                rewritten = batch.rewrites.get(position)
                file.write(bytes(_ENTRY.size * (number - written - 1)))
                file.write(_ENTRY.pack(original, digest(rewritten) if rewritten else original))
                written = number
            progress.update("fingerprinting", written, last_row)


def read_original_digests(path: Path) -> NDArray[np.uint64]:
    """The `original` digest of each row number from 1, as unsigned. There are none if the file is gone."""
    return _read_entries(path)[::2].copy()


def read_trained_digests(path: Path) -> NDArray[np.int64]:
    """The `trained` digest of each row number from 1. There are none if the file is gone."""
    return _read_entries(path)[1::2].astype(np.int64)


def _read_entries(path: Path) -> NDArray[np.uint64]:
    try:
        return np.fromfile(path, "<u8")
    except OSError:
        return np.empty(0, np.uint64)


def read_digest(path: Path, row: int) -> RowDigest | None:
    """The digests of the row with this number, unless they have been deleted."""
    try:
        with path.open("rb") as file:
            file.seek(_ENTRY.size * (row - 1))
            return RowDigest(*_ENTRY.unpack(file.read(_ENTRY.size)))
    except (OSError, struct.error):
        return None
