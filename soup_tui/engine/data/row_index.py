"""The interface through which other packages ask where a dataset's rows are."""

from typing import Protocol

from soup_tui.engine.core.progress import SILENT, Progress


class RowIndex(Protocol):
    """The index of every row of the files, dropped or not, as far as they have been scanned.

    A position counts rows from 0. A row number, which users see, counts from 1 and in JSONL is the line.
    """

    # Whether all the files have been scanned.
    is_complete: bool
    # The total size of the files, in bytes.
    size: int
    # Identifies this version of the files, for use in cache keys.
    stamp: str
    # For each file that has been reached, how many row numbers come before its own.
    numbers_before: list[int]

    @property
    def header(self) -> bytes | None:
        """The record that describes the first file and is not a row, if it has one."""

    def __len__(self) -> int:
        """How many rows have been indexed so far."""

    def reach(self, rows: int) -> bool:
        """Scan until this many rows are indexed, and return whether there are as many."""

    def scan(self, progress: Progress = SILENT) -> None:
        """Index all the rows."""

    def has_changed(self) -> bool:
        """Whether a file has been written since it was opened."""

    def number(self, position: int) -> int:
        """The row number at a position."""

    def position(self, number: int) -> int:
        """The position of a row number. It is an InputError if there is no such row."""

    def nearest(self, number: int) -> int:
        """The position of the first row whose number is at least this, or of the last row."""

    def place(self, position: int) -> str:
        """FILE:ROW if the dataset has several files, and otherwise an empty string."""

    def raw_record(self, position: int) -> bytes:
        """The record as its file has it, without any edit."""
