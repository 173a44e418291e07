"""One file or table of a dataset, with an offset index that grows as it is scanned."""

import os
import threading
from array import array
from bisect import bisect_right
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from soup_tui.engine.storage.file_types import for_name
from soup_tui.engine.storage.header_record import find_header_record
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.origins import File, LocalFile, Origin, fingerprint
from soup_tui.engine.storage.read_settings import ReadSettings
from soup_tui.engine.storage.scanners import (
    BracketScanner,
    FileLayout,
    Index,
    LineScanner,
    find_layout,
    scanner_for,
)
from soup_tui.engine.storage.slices import Extent
from soup_tui.engine.storage.spool import Spool, is_converted

if TYPE_CHECKING:
    import pyarrow as pa

BLOCK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
# Increase this whenever a file type would convert the same file to different bytes, or its records
# would get different positions.
_CONVERSION_VERSION = 5


class Part:
    """The records of one origin. Nothing is read until the first `extend`."""

    def __init__(self, origin: Origin, options: OpenOptions) -> None:
        self.origin = origin
        self._options = options
        # Identifies this version of the records. While it is unchanged, the journal's positions are valid.
        self.stamp = fingerprint(origin.stamp, ReadSettings().overridden_by(options), _CONVERSION_VERSION)
        self.index = Index(0)
        self.is_complete = False
        # A first record that describes the file and is not a row. It is known once indexing has begun.
        self.header: bytes | None = None
        self._spool: Spool | None = None
        self._scanner: LineScanner | BracketScanner | None = None
        self._offset = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.index.bounds) - 1

    @property
    def fraction(self) -> float:
        """The fraction of the origin that has been indexed."""
        return self.fraction_at(self._offset)

    def fraction_at(self, offset: int) -> float:
        """Return the fraction of the origin that lies before this offset in its JSON file."""
        spool = self._spool
        if spool:
            return spool.fraction * offset / max(spool.size, 1)
        return offset / max(self.origin.size, 1)

    @cached_property
    def extent(self) -> Extent:
        """The JSON file that holds the records. Its first use detects the layout."""
        origin = self.origin
        path = None if is_converted(self.stamp) else origin.as_json_file(self._options)
        if not path:
            self._spool = Spool(origin, self._options, self.stamp)
            self._spool.grow_to(_HEAD_BYTES)
            path = self._spool.path
        with path.open("rb") as file:
            head = file.read(self._available(_HEAD_BYTES))
        layout, self._offset = find_layout(head)
        if header := find_header_record(head, layout, self._offset):
            self.header = header.raw
            self._offset = header.end
            self.index.blanks = array("q", [0] * header.numbers)
        self.index.bounds[0] = self._offset
        self._scanner = scanner_for(self.index, layout)
        version = origin.version if isinstance(origin, LocalFile) and not self._spool else None
        return Extent(
            origin.name, path, version, layout is FileLayout.LINES, origin.home and origin.home.parent
        )

    def _available(self, wanted: int) -> int:
        """Return how many of the first `wanted` bytes exist, converting more of the origin if needed."""
        if self._spool:
            self._spool.grow_to(wanted)
        return min(wanted, self._spool.size if self._spool else self.origin.size)

    def extend(self) -> None:
        """Index one more block."""
        with self._lock:
            if self.is_complete:
                return
            path = self.extent.path
            assert self._scanner
            end = self._available(self._offset + BLOCK_BYTES)
            with path.open("rb", buffering=0) as file:
                block = os.pread(file.fileno(), end - self._offset, self._offset)
            if block:
                self._scanner.feed(block, self._offset)
                self._offset += len(block)
            if len(block) < BLOCK_BYTES:
                self._scanner.finish(self._offset)
                self.is_complete = True

    def number(self, position: int) -> int:
        """Return a record's row number within this part. In JSONL, that is its line number."""
        return position + 1 + bisect_right(self.index.blanks, position)

    def probes(self, count: int) -> list[bytes]:
        """Return lines from evenly spaced offsets of a large local JSONL file, without indexing it."""
        extent = self.extent
        if not (extent.one_per_line and extent.version and self.origin.size > BLOCK_BYTES):
            return []
        lines = []
        with extent.path.open("rb", buffering=0) as file:
            for probe in range(count):
                block = os.pread(file.fileno(), _HEAD_BYTES, self.origin.size * probe // count)
                lines += block.split(b"\n", 2)[1:-1]  # The first complete line, if there is one.
        return lines

    def verbatim(self) -> "tuple[Origin, OpenOptions] | None":
        """Return how to read a table's same rows with their cells as they are stored.

        JSON is always read so.
        """
        origin = self.origin
        file_type = for_name(origin.name)
        if not isinstance(origin, File) or (file_type and file_type.name in ("json", "jsonl")):
            return None
        settings = replace(origin.settings, is_verbatim=True, label_names=())
        return replace(origin, settings=settings, stamp=fingerprint(origin.stamp, settings)), self._options

    def schema(self) -> "pa.Schema | None":
        return self.origin.schema(self._options)
