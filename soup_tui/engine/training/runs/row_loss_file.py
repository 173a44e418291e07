"""row_losses.bin, which holds the loss of each row at each step that trained it.

Its records have one size and are in step order, so a step is found by bisection however long the run is.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from soup_tui.engine.core.errors import InputError, require_known_version

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

VERSION = 1
_MAGIC = b"soup-rowloss"
_HEADER = struct.Struct("<12sI")
_RECORD = struct.Struct("<IiqfI")
_FIELDS = [("step", "<u4"), ("dataset", "<i4"), ("row", "<i8"), ("loss", "<f4"), ("weight", "<u4")]


def append_row_losses(path: Path, step: int, rows: Iterable[tuple[int, int, float, int]]) -> None:
    """Add a step's rows, each as its dataset, row number, loss and weight."""
    with path.open("ab") as file:
        header = b"" if file.tell() else _HEADER.pack(_MAGIC, VERSION)
        file.write(header + b"".join(_RECORD.pack(step, *row) for row in rows))


def trim_row_losses(path: Path, last_step: int) -> None:
    """Remove the steps after this one, and any record that a crash cut short."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        records = _count_records(file, path) if last_step else 0
        kept = _first_at(file, records, last_step + 1)
        file.truncate(_offset(kept) if kept else 0)


def read_row_losses(path: Path, steps: range | None = None) -> "NDArray[np.void]":
    """The records of these steps, or else all, as a structured array."""
    import numpy as np

    content = b""
    with suppress(FileNotFoundError), path.open("rb") as file:
        start = 0
        stop = records = _count_records(file, path)
        if steps is not None:
            start = _first_at(file, records, steps.start)
            stop = _first_at(file, records, steps.stop)
        file.seek(_offset(start))
        content = file.read(_RECORD.size * max(stop - start, 0))
    return np.frombuffer(content, np.dtype(_FIELDS), len(content) // _RECORD.size)


def _offset(index: int) -> int:
    return _HEADER.size + _RECORD.size * index


def _count_records(file: BinaryIO, path: Path) -> int:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return 0
    magic, version = _HEADER.unpack(header)
    if magic != _MAGIC:
        raise InputError(f"{path} is damaged. Delete it; the run needs it only to show its rows' losses.")
    require_known_version(path, version, VERSION)
    return (file.seek(0, 2) - _HEADER.size) // _RECORD.size


def _first_at(file: BinaryIO, records: int, step: int) -> int:
    """The index of the first record whose step is at least this."""

    def step_of(index: int) -> int:
        file.seek(_offset(index))
        # Steps start at 1. The zeros that a crash can leave at the end of a file count as a later step.
        return int.from_bytes(file.read(4), "little") or step

    return bisect_left(range(records), step, key=step_of)
