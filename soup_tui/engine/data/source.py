"""Random access to the records of a JSON or JSONL file, through an index that grows as it is scanned."""

import hashlib
import os
import threading
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from soup_tui.engine.data.records import MOST_BYTES, Oversized
from soup_tui.engine.data.scanners import BOM, BracketScanner, Index, Layout, LineScanner
from soup_tui.engine.errors import InputError, SoupError
from soup_tui.engine.work.batch_map import Batches
from soup_tui.engine.work.progress import SILENT, Progress

BLOCK_BYTES = 1 << 20
_SLICE_ROWS = 2048
_SLICE_BYTES = 2 << 20
_HEAD_BYTES = 1 << 16


class SourceChangedError(SoupError):
    """The index no longer describes the file."""


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Slice:
    """Consecutive records that any process can read."""

    path: Path
    version: tuple[int, int]
    layout: Layout
    start: int
    bounds: Sequence[int]
    numbers: Sequence[int]

    def read(self) -> list[bytes]:
        try:
            with self.path.open("rb", buffering=0) as file:
                if _version(os.fstat(file.fileno())) == self.version:
                    return self._read(file)
        except FileNotFoundError:
            pass
        raise SourceChangedError(f"{self.path.name} changed on disk while it was being read.")

    def _read(self, file: BinaryIO) -> list[bytes]:
        first, size = self.bounds[0], self.bounds[-1] - self.bounds[0]
        if size > MOST_BYTES + len(b"\r\n"):
            # Slices stop at a size limit, so a record this large is alone in its slice.
            return [Oversized(os.pread(file.fileno(), _HEAD_BYTES, first).lstrip())]
        data = os.pread(file.fileno(), size, first)
        pieces = (data[start - first : end - first] for start, end in pairwise(self.bounds))
        if self.layout is not Layout.LINES:
            return [piece.strip(b" \t\r\n,") for piece in pieces]
        lines = data.removesuffix(b"\n").split(b"\n")
        return lines if len(lines) == len(self.numbers) else [line for line in lines if line.strip()]


class Source:
    """Positions count records from 0. Row numbers count from 1, and in JSONL they are line numbers."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        try:
            with path.open("rb") as file:
                status, head = os.fstat(file.fileno()), file.read(_HEAD_BYTES)
        except FileNotFoundError:
            raise InputError(f"{path} does not exist.") from None
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from None
        self.size = status.st_size
        self._version = _version(status)
        # Names this version of the file. While it holds, so do the positions in the journal.
        self.stamp = hashlib.sha256(b"%d %d %d " % (*self._version, status.st_ctime_ns) + head).hexdigest()[
            :24
        ]
        self.layout, self._offset = _layout(path, head, self.size)
        self._index = Index(self._offset)
        self._scanner = (
            LineScanner(self._index)
            if self.layout is Layout.LINES
            else BracketScanner(self._index, self.layout)
        )
        self.complete = False
        self._lock = threading.Lock()
        if not self.reach(1):
            raise InputError(f"{path} is empty.")

    def __len__(self) -> int:
        """How many records have been indexed so far."""
        return len(self._index.bounds) - 1

    def reach(self, rows: int) -> bool:
        """Index until there are this many records, and say whether there are."""
        while len(self) < rows and not self.complete:
            self._extend()
        return len(self) >= rows

    def scan(self, progress: Progress = SILENT) -> None:
        while not self.complete:
            self._extend()
            progress.update("indexing", self._offset, self.size)

    def _extend(self) -> None:
        with self._lock, self.path.open("rb", buffering=0) as file:
            if self.complete:
                return
            if block := os.pread(file.fileno(), min(BLOCK_BYTES, self.size - self._offset), self._offset):
                self._scanner.feed(block, self._offset)
                self._offset += len(block)
            if not block or self._offset == self.size:
                self._scanner.finish(self._offset)
                self.complete = True

    def has_changed(self) -> bool:
        return not self.path.exists() or _version(self.path.stat()) != self._version

    def number(self, position: int) -> int:
        return position + 1 + bisect_right(self._index.blanks, position)

    def position(self, number: int) -> int:
        self.reach(number)
        position = self.nearest(number) if self._index.blanks else number - 1
        if not 0 <= position < len(self) or self.number(position) != number:
            raise InputError(f"{self.path.name} has no row {number:,}.")
        return position

    def nearest(self, number: int) -> int:
        """The position of the first row whose number is at least this, or of the last row."""
        return bisect_left(range(len(self) - 1), number, key=self.number)

    def slice(self, start: int, stop: int) -> Slice:
        first, last = self.number(start), self.number(stop - 1)
        unbroken = last - first == stop - start - 1
        numbers = range(first, last + 1) if unbroken else array("q", map(self.number, range(start, stop)))
        return Slice(
            self.path, self._version, self.layout, start, self._index.bounds[start : stop + 1], numbers
        )

    def slices(self, start: int, stop: int) -> Batches[Slice]:
        """These records in pieces of a size that suits one worker."""
        ranges = list(self._ranges(start, stop))
        size = self._index.bounds[stop] - self._index.bounds[start]
        return Batches((self.slice(*each) for each in ranges), len(ranges), size)

    def _ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        bounds = self._index.bounds
        while start < stop:
            fitting = bisect_right(bounds, bounds[start] + _SLICE_BYTES, start) - 1
            end = max(start + 1, min(stop, start + _SLICE_ROWS, fitting))
            yield start, end
            start = end


def _layout(path: Path, head: bytes, size: int) -> tuple[Layout, int]:
    """How the file holds its records, and where the first may begin."""
    if b"\0" in head[:1024]:
        raise InputError(f"{path} is not UTF-8 text: it is a binary file, or was saved as UTF-16.")
    start = len(BOM) if head.startswith(BOM) else 0
    text = head[start:].lstrip()
    if not text and len(head) == size:
        raise InputError(f"{path} is empty.")
    first_line, _, rest = (part.strip() for part in text.partition(b"\n"))
    # A title such as "[draft]" above JSONL rows does not open an array.
    if text.startswith(b"[") and not (rest and first_line.endswith(b"]") and rest[:1] not in b",]"):
        return Layout.ARRAY, len(head) - len(text) + 1
    if text.startswith(b"{") and rest.startswith(b'"'):
        return Layout.OBJECTS, start
    return Layout.LINES, start
