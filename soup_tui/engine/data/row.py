"""One row of a dataset, and a batch of them that can be sent to a worker."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from soup_tui.engine.curation.decision import State
from soup_tui.engine.data import formats
from soup_tui.engine.data.example import Example
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.records import Record, decode
from soup_tui.engine.data.scanners import BOM
from soup_tui.engine.data.source import Slice
from soup_tui.engine.data.usability import issues_of
from soup_tui.engine.findings import Issue, RowError


class Row:
    """A record as curated. Reading never raises: what cannot be read is None, and `issues` says why."""

    def __init__(self, position: int, number: int, raw: bytes, reader: Format | None, state: State) -> None:
        self.position = position
        self.number = number
        self.raw = raw
        self.state = state
        self._format = reader
        self._failure: Issue | None = None

    @cached_property
    def record(self) -> Record | None:
        try:
            return decode(self.raw)
        except RowError as error:
            self._failure = error.issue
            return None

    @cached_property
    def example(self) -> Example | None:
        if self.record is None:
            return None
        try:
            return read_example(self.record, self._format)
        except RowError as error:
            self._failure = error.issue
            return None

    @cached_property
    def issues(self) -> list[Issue]:
        if self.example is not None:
            return issues_of(self.example)
        assert self._failure
        return [self._failure]

    @property
    def usable(self) -> bool:
        return not any(issue.blocking for issue in self.issues)

    @property
    def dropped(self) -> bool:
        return State.DROPPED in self.state

    def one_line(self) -> bytes:
        """The record's own bytes, less the indentation of a JSON file and a byte-order mark left by `cat`."""
        raw = self.raw.removeprefix(BOM)
        if b"\n" not in raw:
            return raw
        lines = (line.strip() for line in raw.split(b"\n"))
        return b"".join(line + b" " if line.endswith(b",") else line for line in lines)

    def __repr__(self) -> str:
        return f"<Row {self.number}: {self.issues[0].reason if self.issues else 'usable'}>"


def read_example(record: Record, expected: Format | None = None) -> Example:
    fields = Fields(record)
    reader = formats.reader_for(fields, expected) if expected else formats.fitting(fields)
    if reader is None:
        raise RowError("unknown_format", "the fields match no known format")
    return reader.read(fields)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows with their decisions. Iterating gives those of the curated view."""

    slice: Slice
    format: Format | None
    states: dict[int, int]
    rewrites: dict[int, bytes]

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.with_dropped() if not (row.state and row.dropped))

    def with_dropped(self) -> Iterator[Row]:
        rows = zip(self.slice.numbers, self.slice.read(), strict=True)
        for position, (number, raw) in enumerate(rows, self.slice.start):
            state = State(self.states[position]) if position in self.states else State.UNTOUCHED
            yield Row(position, number, self.rewrites.get(position, raw), self.format, state)
