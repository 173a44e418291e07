"""Random access to a dataset's raw records, across all of its files."""

import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import Origin, fingerprint
from soup_tui.engine.storage.part import Part
from soup_tui.engine.storage.slices import Slice

SLICE_ROWS = 2048
_BYTES_PER_ROW = 1024


class Source:
    """The records of several parts, concatenated and indexed on demand.

    Positions count records from 0. Row numbers count from 1, and in JSONL they are line numbers.
    """

    def __init__(self, name: str, origins: Sequence[Origin], options: OpenOptions) -> None:
        self.name = name
        self.parts = [Part(origin, options) for origin in origins]
        self.stamp = fingerprint([part.stamp for part in self.parts])
        self._byte_offsets = [0, *accumulate(origin.size for origin in origins)]
        self.size = self._byte_offsets[-1]
        # For each part that has been reached, its first position and how many row numbers come before it.
        self.starts = [0]
        self.numbers_before = [0]
        self.is_complete = False
        self._lock = threading.Lock()
        if not self.reach(1):
            raise InputError(f"{name} is empty.")

    def __len__(self) -> int:
        """How many records have been indexed so far."""
        last = len(self.starts) - 1
        return self.starts[last] + len(self.parts[last])

    @property
    def header(self) -> bytes | None:
        """The record that describes the first file and is not a row, if it has one."""
        return self.parts[0].header

    def reach(self, rows: int) -> bool:
        """Index until `rows` records are known. Return False if the source has fewer."""
        while len(self) < rows and not self.is_complete:
            self._extend()
        return len(self) >= rows

    def scan(self, progress: Progress = SILENT, *, up_to_part: int | None = None) -> None:
        """Index everything, or as much as it takes to know where a part starts."""
        while not self.is_complete and (up_to_part is None or len(self.starts) <= up_to_part):
            self._extend()
            last = len(self.starts) - 1
            progress.update("indexing", self._fraction_done(last, self.parts[last].fraction), 1)

    def _fraction_done(self, part: int, fraction: float) -> float:
        return (self._byte_offsets[part] + fraction * self.parts[part].origin.size) / max(self.size, 1)

    def _extend(self) -> None:
        with self._lock:
            part = self.parts[len(self.starts) - 1]
            if not part.is_complete:
                part.extend()
            elif len(self.starts) < len(self.parts):
                self.numbers_before.append(self.numbers_before[-1] + len(part) + len(part.index.blanks))
                self.starts.append(self.starts[-1] + len(part))
            self.is_complete = part.is_complete and part is self.parts[-1]

    def has_changed(self) -> bool:
        return any(part.origin.has_changed() for part in self.parts)

    def part_of(self, position: int) -> int:
        """Return the index of the part that holds this position."""
        return bisect_right(self.starts, position) - 1

    def number(self, position: int) -> int:
        """Return the row number of the record at this position."""
        part = self.part_of(position)
        return self.numbers_before[part] + self.parts[part].number(position - self.starts[part])

    def place(self, position: int) -> str:
        """Return "file:row" for a record, or an empty string if the source is a single file."""
        if len(self.parts) <= 1:
            return ""
        index = self.part_of(position)
        part = self.parts[index]
        return f"{part.origin.name}:{part.number(position - self.starts[index])}"

    def position(self, number: int) -> int:
        """Return the position of the row with this number, or raise InputError."""
        self.reach(number)
        position = number - 1
        if not 0 <= position < len(self) or self.number(position) != number:
            position = self.nearest(number)
        if self.number(position) != number:
            raise InputError(f"{self.name} has no row {number:,}. Row numbers start at 1.")
        return position

    def nearest(self, number: int) -> int:
        """Return the position of the first row whose number is at least this, or else of the last row."""
        return bisect_left(range(len(self) - 1), number, key=self.number)

    def slice(self, start: int, stop: int) -> Slice:
        """Return a range of records. They must be indexed already, and lie within one part."""
        index = self.part_of(start)
        part = self.parts[index]
        offset = self.starts[index]
        first = self.number(start)
        last = self.number(stop - 1)
        is_consecutive = last - first == stop - start - 1
        numbers = (
            range(first, last + 1) if is_consecutive else array("q", map(self.number, range(start, stop)))
        )
        bounds = part.index.bounds[start - offset : stop - offset + 1]
        done = self._fraction_done(index, part.fraction_at(bounds[-1]))
        ends_truncated = part.index.is_truncated and stop - offset == len(part)
        return Slice(part.extent, start, bounds, numbers, done, ends_truncated)

    def raw_record(self, position: int) -> bytes:
        return self.slice(position, position + 1).read()[0]

    def slices(self, start: int = 0, stop: int | None = None, rows: int = SLICE_ROWS) -> Iterator[Slice]:
        """Yield slices of a size that suits one worker, indexing as needed.

        Their boundaries are the same on every call.
        """
        while (stop is None or start < stop) and self.reach(start + 1):
            index = self.part_of(start)
            part = self.parts[index]
            bounds = part.index.bounds
            first = start - self.starts[index]
            limit = bounds[first] + rows * _BYTES_PER_ROW
            while not part.is_complete and len(part) < first + rows and bounds[-1] <= limit:
                self._extend()
            fitting = max(min(bisect_right(bounds, limit, first) - 1 - first, rows), 1)
            end = start + fitting if stop is None else min(start + fitting, stop)
            yield self.slice(start, end)
            start = end
