"""Writes some of a dataset's rows as JSONL in which they keep their row numbers."""

from typing import BinaryIO

from soup_tui.engine.core.records import one_line


class NumberedLines:
    """Puts each record on the line of its number, and leaves the lines between them blank."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.last_number = 0

    def write(self, number: int, raw: bytes) -> None:
        """The numbers must ascend."""
        self._file.write(b"\n" * (number - self.last_number - 1) + one_line(raw) + b"\n")
        self.last_number = number
