"""One row of a dataset, and a batch of them that can be sent to a worker."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.data.dataset_record import DatasetRecord
from soup_tui.engine.formats.example import Example
from soup_tui.engine.formats.markup.families import json_may_hold_markup
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.formats.usability import issues_of, media_issues
from soup_tui.engine.storage.slices import Slice

# Marks a lazily decoded attribute that has not been asked for yet. None means that it cannot be read.
_UNREAD: Any = object()
# Looked up once, because enum attributes and flag arithmetic are slow in a loop over rows.
_UNTOUCHED = State.UNTOUCHED
_DROPPED = State.DROPPED.value


def decode_or_none(raw: bytes) -> Record | None:
    """Return the record in these bytes, or None if they are not a JSON object."""
    try:
        return decode(raw)
    except RowError:
        return None


class Row:
    """One curated record, decoded on first use.

    Reading never raises: `record` or `example` is None if it cannot be read, and `issues` says why. `plain`
    is the example, if the format's fast decoder has already read it and found no issue.
    """

    __slots__ = (
        "_example",
        "_issues",
        "_record",
        "folder",
        "is_plain",
        "number",
        "position",
        "raw",
        "reader",
        "state",
    )

    def __init__(
        self,
        position: int,
        number: int,
        raw: bytes,
        reader: Reader,
        state: State = _UNTOUCHED,
        folder: Path | None = None,
        plain: Example | None = None,
    ) -> None:
        self.position = position
        self.number = number
        self.raw = raw
        self.state = state
        self.reader = reader
        self.folder = folder
        self.is_plain = plain is not None
        self._record: Record | None = _UNREAD
        self._example: Example | None = plain or _UNREAD
        self._issues: list[Issue] | None = [] if plain else None

    @property
    def record(self) -> Record | None:
        if self._record is _UNREAD:
            try:
                self._record = decode(self.raw)
            except RowError as error:
                self._record = None
                self._issues = [error.issue]
        return self._record

    @property
    def example(self) -> Example | None:
        if self._example is _UNREAD:
            try:
                self._example = None if self.record is None else self.reader.read(self.record)
            except RowError as error:
                self._example = None
                self._issues = [error.issue]
        return self._example

    @property
    def issues(self) -> list[Issue]:
        if self._issues is None and (example := self.example):
            self._issues = issues_of(example) + media_issues(example, self.reader.media_dir, self.folder)
            self._issues += self.reader.unread_issues(example)
        return self._issues or []

    @property
    def usable(self) -> bool:
        return not any(issue.blocking for issue in self.issues)

    @property
    def dropped(self) -> bool:
        return State.DROPPED in self.state

    @classmethod
    def of(cls, record: "Mapping[str, Any] | Row", number: int = 1) -> "Row":
        """Return a row for a record, read as its dataset reads it, or else in whatever format it has."""
        if isinstance(record, Row):
            return cls(number - 1, number, record.raw, record.reader, folder=record.folder)
        if isinstance(record, DatasetRecord):
            return cls(number - 1, number, encode(record), record.reader, folder=record.folder)
        return cls(number - 1, number, encode(dict(record)), Reader())

    def as_item(self) -> "DatasetRecord | Row":
        """Return what indexing a dataset gives: the record, or this row if it is not a JSON object."""
        return self if self.record is None else DatasetRecord(self.record, self.reader, self.folder)

    def with_record(self, record: Record, reader: Reader | None = None) -> "Row":
        """Do as `edited` does, but quicker, for a caller that has no use for the spelling of its values."""
        row = Row(self.position, self.number, encode(record), reader or self.reader, self.state, self.folder)
        row._record = record
        return row

    def edited(self, record: Record) -> "Row":
        """Return a copy of this row with another record. Nothing is saved."""
        raw = respelled(self.raw, record)
        return Row(self.position, self.number, raw, self.reader, self.state, self.folder)

    def __reduce__(self) -> tuple[object, ...]:
        return Row, (self.position, self.number, self.raw, self.reader, self.state, self.folder)

    _repr_html_ = as_html

    def __repr__(self) -> str:
        return f"<Row {self.number}: {self.issues[0].reason if self.issues else 'usable'}>"


def example_of(record: Mapping[str, Any] | Row | Example) -> Example:
    """Read a record as its dataset reads it, or else in whatever format it has.

    Raise a RowError if it fails.
    """
    if isinstance(record, Example):
        return record
    if isinstance(record, Row):
        if record.example is None:
            raise RowError(record.issues[0].check, record.issues[0].reason)
        return record.example
    reader = record.reader if isinstance(record, DatasetRecord) else Reader()
    return reader.read(dict(record))


class Edited(NamedTuple):
    """A row, and the record that an edit would give it."""

    row: Row
    record: Record


@dataclass(frozen=True)
class Batch:
    """Consecutive rows with their decisions. Iterating gives those of the curated view.

    `states` has the state of each decided position, and `records` the record of each edited or swapped one,
    unless that is in `patches`.
    """

    slice: Slice
    reader: Reader
    states: dict[int, int]
    records: dict[int, bytes]
    patches: dict[int, bytes]

    @cached_property
    def rewrites(self) -> dict[int, bytes]:
        """The record of each edited or swapped position. Patches are applied here, and so in a worker."""
        if not self.patches:
            return self.records
        from soup_tui.engine.curation.patches import apply_patch

        sources = self.slice.read()
        start = self.slice.start
        patched = {
            position: apply_patch(sources[position - start], patch)
            for position, patch in self.patches.items()
        }
        return dict(sorted((patched | self.records).items()))

    @property
    def done(self) -> float:
        """The share of the dataset that has been read once this batch has, for progress bars."""
        return self.slice.done

    def raws(self) -> list[bytes]:
        """Return the bytes of every record, dropped or not, with edits and swaps applied."""
        raws = self.slice.read()
        for position, raw in self.rewrites.items():
            raws[position - self.slice.start] = raw
        return raws

    def plain(self, raws: list[bytes]) -> list[Any]:
        """Decode each record with its format's fast decoder, giving a struct or None.

        A record that gives a struct has no issues. The struct's type depends on the format.
        """
        shortcut = None if self.slice.is_oversized else self.reader.shortcut
        if not shortcut:
            return [None] * len(raws)
        # The fast decoder does not look for chat markup.
        if json_may_hold_markup(b"".join(raws)):
            return [None if json_may_hold_markup(raw) else shortcut.decode(raw) for raw in raws]
        return list(map(shortcut.decode, raws))

    def dropped(self) -> set[int]:
        """Return the indexes, within this batch, of the dropped rows."""
        return {position - self.slice.start for position, state in self.states.items() if state & _DROPPED}

    def row(self, index: int, raw: bytes, plain: Any = None) -> Row:
        """Build the row at an index of this batch from its bytes and, if it has one, its plain struct."""
        position = self.slice.start + index
        shortcut = plain and self.reader.shortcut
        state = State(self.states[position]) if position in self.states else _UNTOUCHED
        example = shortcut.example(plain) if shortcut else None
        return Row(
            position, self.slice.numbers[index], raw, self.reader, state, self.slice.extent.folder, example
        )

    def __iter__(self) -> Iterator[Row]:
        return (row for row in self.with_dropped() if not (row.state and row.dropped))

    def with_dropped(self) -> Iterator[Row]:
        raws = self.raws()
        return map(self.row, range(len(raws)), raws, self.plain(raws))

    def decoded(self, *, finds_markup: bool = True) -> tuple[list[Any], dict[int, Row]]:
        """Read the batch in the quickest way.

        Return each row's plain struct or None and, by index, the curated rows that have no struct. A dropped
        row is in neither. Work that ignores rows' issues is quicker without `finds_markup`.
        """
        rows = self.slice
        shortcut = self.reader.shortcut
        structs = None
        if shortcut and rows.extent.one_per_line and not self.rewrites and not rows.is_oversized:
            block = rows.block()
            if not (finds_markup and json_may_hold_markup(block)):
                structs = shortcut.decode_block(block, len(rows.numbers))
        raws = None
        if structs is None:
            raws = self.raws()
            structs = self.plain(raws)
        dropped = self.dropped()
        others = {}
        for index in [
            index for index, struct in enumerate(structs) if struct is None and index not in dropped
        ]:
            start, end = (bound - rows.bounds[0] for bound in rows.bounds[index : index + 2])
            others[index] = self.row(index, raws[index] if raws else block[start:end].strip())
        for index in dropped:
            structs[index] = None
        return structs, others
