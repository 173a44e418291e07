"""A range of consecutive records, described by offsets so that any process can read it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.records import DAMAGED_FILE, MAX_BYTES, Oversized, broken_line
from soup_tui.engine.storage.origins import file_version

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_OVERSIZED_PREVIEW_BYTES = 1 << 16

# glibc gives freed memory back at once until it has seen a larger block freed, and until then each
# slice costs more in page faults than in work. This block is never touched.
bytes(30 << 20)


class SourceChangedError(SoupError):
    """The index no longer describes the file."""


@dataclass(frozen=True)
class Extent:
    """The JSON file behind one origin. `version` is None for a cached copy, which only ever grows."""

    name: str
    path: Path
    version: tuple[int, int] | None
    one_per_line: bool
    folder: Path | None


@dataclass(frozen=True)
class Slice:
    """Consecutive records of one file.

    `start` is the first record's position in the source, `bounds` are the records' byte offsets, and
    `numbers` are their row numbers. `done` is the fraction of the source up to the slice's end.
    """

    extent: Extent
    start: int
    bounds: Sequence[int]
    numbers: Sequence[int]
    done: float = 1
    ends_truncated: bool = False
    # The bytes themselves, when the slice is sent to a machine that lacks the file.
    carried: bytes | None = None

    @property
    def is_oversized(self) -> bool:
        # Slices stop at a size limit, so a record this large is alone in its slice.
        return self.bounds[-1] - self.bounds[0] > MAX_BYTES + len(b"\r\n")

    def indexes_of(self, positions: "NDArray[np.int64]") -> "NDArray[np.int64]":
        """Return the indexes in this slice of those of the sorted positions that it holds."""
        first, stop = positions.searchsorted((self.start, self.start + len(self.numbers)))
        return positions[first:stop] - self.start

    def block(self) -> bytes:
        """Read the slice's bytes, including the separators between its records."""
        if self.carried is not None:
            return self.carried
        size = _OVERSIZED_PREVIEW_BYTES if self.is_oversized else self.bounds[-1] - self.bounds[0]
        try:
            with self.extent.path.open("rb", buffering=0) as file:
                data = os.pread(file.fileno(), size, self.bounds[0])
                if len(data) == size and self.extent.version in (None, file_version(os.fstat(file.fileno()))):
                    return data
        except FileNotFoundError:
            pass
        raise SourceChangedError(
            f"{self.extent.name} changed on disk while it was being read. Open it again."
        )

    def read(self) -> list[bytes]:
        """Read the bytes of each record."""
        data = self.block()
        first = self.bounds[0]
        if self.is_oversized:
            return [Oversized(data.lstrip())]
        if not self.extent.one_per_line:
            records = [
                data[start - first : end - first].strip(b" \t\r\n,") for start, end in pairwise(self.bounds)
            ]
            if self.ends_truncated:
                reason = "the JSON array is truncated or damaged, and all the rest of it is missing"
                records[-1] = broken_line(DAMAGED_FILE, reason, records[-1]).rstrip(b"\n")
            return records
        lines = data.split(b"\n")
        if not lines[-1]:
            lines.pop()
        return lines if len(lines) == len(self.numbers) else [line for line in lines if line.strip()]
