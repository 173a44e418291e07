"""Collects records on disk, so that any number of them can be read again before they are written."""

import os
from collections.abc import Iterator

from soup_tui.engine.core.files import scratch_file
from soup_tui.engine.core.records import Record, decode, encode


class RecordSpool:
    """Records in a temporary file that has no name, and so is never left behind."""

    def __init__(self) -> None:
        self._file = scratch_file()
        self._is_at_end = True
        self.rows = 0

    def add(self, record: Record) -> None:
        if not self._is_at_end:
            self._file.seek(0, os.SEEK_END)
            self._is_at_end = True
        self._file.write(encode(record) + b"\n")
        self.rows += 1

    def lines(self) -> Iterator[bytes]:
        """The records so far, as JSON lines without their line breaks. More may be added afterwards."""
        self._file.seek(0)
        self._is_at_end = False
        for line in self._file:
            yield line.removesuffix(b"\n")

    def __iter__(self) -> Iterator[Record]:
        return map(decode, self.lines())

    def close(self) -> None:
        self._file.close()
