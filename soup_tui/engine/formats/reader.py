"""Reads one dataset's records as Examples: format detection, column mapping and a fast path."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.builtin import Format, PlainShape, detect_format, format_named
from soup_tui.engine.formats.builtin.prompts import RFT
from soup_tui.engine.formats.column_mapping import (
    FLAG_MEANINGS,
    MESSAGE_KEYS,
    MESSAGE_ROLES,
    Mapping,
    ignored_columns,
    only_adjusts,
)
from soup_tui.engine.formats.dialects.hermes import may_have_tags
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.formats.fields import Fields, plain_name
from soup_tui.engine.formats.mapped_parts import with_mapped_parts
from soup_tui.engine.formats.mapped_values import joined_columns, split_record
from soup_tui.engine.formats.mapping_errors import (
    require_mapped_columns,
    require_mapped_flags,
    require_reply_for_reasoning,
)
from soup_tui.engine.formats.rating_columns import PoorRating, find_poor_rating
from soup_tui.engine.formats.reference_columns import is_reference_name, read_reference
from soup_tui.engine.formats.unread_fields import (
    IMITATED_KINDS,
    may_matter,
    unread_issues,
    unread_text_issues,
)
from soup_tui.engine.formats.unread_text import UnreadText, find_unread_text

# A plain row's other fields nest no deeper than this, so it needs no check of its depth.
_Scalar = str | int | float | bool | None
_Flat = _Scalar | list[_Scalar] | dict[str, _Scalar]
_Other = _Scalar | list[_Flat] | dict[str, _Flat] | msgspec.UnsetType
_MAX_OTHERS = 64
# A row that lacks its answer looks like a prompt, so such rows count for little in format detection.
_PROMPT_VOTE_WEIGHT = 0.1
# A format is detected only if its votes are at least this share of the rows that fit no format.
_MIN_VOTE_RATIO = 0.1
_NESTED_SWAP = "Replies that are mapped from inside a column cannot be swapped; convert to dpo first."
# A row of these kinds becomes a chat when its chat markup is parsed into messages.
KINDS_THAT_BECOME_CHATS = (Kind.TEXT, Kind.COMPLETION, Kind.PROMPT)


@dataclass(frozen=True)
class Reader:
    """Reads the records of one dataset as Examples.

    `mapped_alone` says that the mapped columns make up the whole example. `others` are the columns that the
    format is known not to read. `poor_rating` says which replies an unread column rates as poor.
    `unread_text` names the columns that seem to belong to the prompt or the reply.
    """

    format: Format | None = None
    mapping: Mapping = ()
    mapped_alone: bool = False
    others: tuple[str, ...] = ()
    media_dir: Path | None = None
    poor_rating: PoorRating | None = None
    unread_text: UnreadText | None = None

    def _fields(self, record: Record) -> tuple[Fields, Record]:
        """Return the fields that a format may read, and those that the mapping hides from it."""
        if not self.mapping or self._is_rewritten(record):
            return Fields(record), {}
        readable, hidden = split_record(record, self.mapping, alone=self.mapped_alone)
        return Fields(readable), hidden

    def _is_rewritten(self, record: Record) -> bool:
        """Return whether an edit has replaced a record's mapped columns with lists of messages."""
        if not isinstance(record.get("messages", record.get("prompt")), list):
            return False
        names = set(map(plain_name, record))
        # A column that keeps its own name, such as `chosen`, may be one that the edit wrote.
        pairs = [pair for pair in self.mapping if pair[0] not in (*MESSAGE_KEYS, *MESSAGE_ROLES)]
        if not pairs:
            return False
        renamed = [column for meaning, column in pairs if meaning != column]
        mapped = renamed or [column for _, column in pairs]
        columns = (plain_name(each) for column in mapped for each in joined_columns(record, column))
        return not any(column in names or column.partition(".")[0] in names for column in columns)

    def own_format(self, record: Record) -> Format | None:
        """Return the format that this record would be detected as on its own."""
        return detect_format(self._fields(record)[0])

    def mapping_advice(self, record: Record) -> str:
        """Return what must be mapped before the format that this record fits can read it, or ""."""
        fields, _ = self._fields(record)
        row_format = detect_format(fields)
        return row_format.mapping_advice(fields) if row_format else ""

    def _format_for(self, fields: Fields) -> Format:
        """Return the dataset's format, or the record's own if a merged file mixes formats of one kind."""
        if self.format and self.format.fits(fields):
            return self.format
        detected = detect_format(fields)
        if detected and (not self.format or detected.kind is self.format.kind):
            return detected
        if detected and detected.kind is Kind.CHAT and fields.find("messages") and self._may_become_chats:
            return detected
        if not self.format:
            raise RowError("unknown_format", "the fields match no known format")
        return self.format

    @property
    def _may_become_chats(self) -> bool:
        # Reinforcement fine-tuning rows are messages already, so one with a reply is a mistake.
        return (
            self.format is not None and self.format is not RFT and self.format.kind in KINDS_THAT_BECOME_CHATS
        )

    def read(self, record: Record) -> Example:
        fields, hidden = self._fields(record)
        example = self._format_for(fields).read_example(fields)
        if not self.mapping:
            return example
        return with_mapped_parts(replace_struct(example, extra=example.extra | hidden), record, self.mapping)

    def unread_issues(self, example: Example) -> list[Issue]:
        """Return an issue for each field of the example that was not read, and that seems to matter."""
        issues = unread_text_issues(example, self.mapping, self.unread_text)
        return issues + unread_issues(example, self.mapping, self.poor_rating)

    def swap(self, record: Record) -> Record | None:
        """Return the record with its chosen and rejected replies exchanged, or None if it has none."""
        if not self.format:
            return None
        fields, _ = self._fields(record)
        row_format = self._format_for(fields)
        if not row_format.swap or not row_format.fits(fields):
            return None
        columns = dict(self.mapping)
        if "chosen" not in columns and "rejected" not in columns:
            swapped = row_format.swap(fields)
            names = set(map(plain_name, record))
            changed = [meaning for meaning in columns if swapped.get(meaning) != fields.record.get(meaning)]
            if any(plain_name(columns[meaning]) not in names for meaning in changed):
                raise InputError(_NESTED_SWAP)
            meanings = {plain_name(column): meaning for meaning, column in self.mapping}
            # A column that is named like a meaning which is mapped elsewhere was not read.
            shadowed = columns.keys() - meanings.keys()
            return {
                key: value if key in shadowed else swapped.get(meanings.get(plain_name(key), key), value)
                for key, value in record.items()
            }
        keys = {plain_name(key): key for key in record}
        first, second = (keys.get(plain_name(columns.get(side, side))) for side in ("chosen", "rejected"))
        if first is None or second is None:
            raise InputError(_NESTED_SWAP)
        return record | {first: record[second], second: record[first]}

    @property
    def shortcut(self) -> "Shortcut | None":
        """The fast path for rows of the format's plain shape, if it has one and no columns are mapped."""
        if self.format and self.format.plain and not self.mapping:
            return _shortcut(self.format, self.others)
        return None


class Shortcut:
    """The fast path: decodes and checks a plain row in one msgspec call, about ten times faster."""

    def __init__(self, plain: PlainShape, others: tuple[str, ...], *, has_reference: bool) -> None:
        # msgspec refuses some names. A row that has such a column is then left to the full reader.
        nameable = [key for key in others if key.isprintable() and '"' not in key and "\\" not in key]
        self._others = {f"other{index}": key for index, key in enumerate(nameable)}
        fields = [*plain.fields, *((name, _Other, msgspec.UNSET) for name in self._others)]
        shape = msgspec.defstruct("Plain", fields, rename=self._others, forbid_unknown_fields=True, gc=False)
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(shape)
        self._plain = plain
        self._has_reference = has_reference

    def decode(self, raw: bytes) -> Any:
        """Return the row as a struct, or None if it is not plain."""
        if may_have_tags(raw):
            return None
        try:
            row = self._decoder.decode(raw)
        except ValueError:
            return None
        return row if self._plain.is_valid(row) else None

    def decode_block(self, block: bytes, rows: int) -> list[Any] | None:
        """Decode a block of `rows` lines at once. Return None unless all have the plain shape."""
        if may_have_tags(block):
            return None
        try:
            decoded = self._decoder.decode_lines(block)
        except ValueError:
            return None
        is_valid = self._plain.is_valid
        return [row if is_valid(row) else None for row in decoded] if len(decoded) == rows else None

    def example(self, row: Any) -> Example:
        extra = {
            key: value
            for name, key in self._others.items()
            if (value := getattr(row, name)) is not msgspec.UNSET
        }
        example = self._plain.read(row, extra)
        return read_reference(example) if self._has_reference else example


@cache
def _shortcut(row_format: Format, others: tuple[str, ...]) -> Shortcut:
    assert row_format.plain
    has_reference = row_format.is_conversational and any(map(is_reference_name, others))
    return Shortcut(row_format.plain, others, has_reference=has_reference)


def reader_for(sample: Sequence[Record], name: str, mapping: Mapping, media_dir: Path | None) -> Reader:
    """Build the reader for a dataset from a sample of its records. `name` is a format's name, or auto."""
    columns = list(dict.fromkeys(key for record in sample for key in record))
    require_mapped_columns(mapping, sample, columns)
    reader = Reader(None, mapping, _stands_alone(mapping, sample), media_dir=media_dir)
    if name == "none":
        return reader
    # Rows that await a mapping count as fitting no format, so that nothing offers to drop them all.
    votes = (None if reader.mapping_advice(record) else reader.own_format(record) for record in sample)
    row_format = _most_common(Counter(votes)) if name == "auto" else format_named(name)
    if row_format is None:
        return reader
    reader = replace(reader, format=row_format)
    require_reply_for_reasoning(mapping, row_format.kind)
    without_flags = tuple(pair for pair in mapping if pair[0] not in FLAG_MEANINGS)
    rows = list(_readable_rows(replace(reader, mapping=without_flags), sample))
    require_mapped_flags(mapping, (example for _, example in rows))
    reader = replace(reader, unread_text=find_unread_text(rows, mapping))
    if reader.unread_text:  # A row with such a column takes the full reader, which reports it.
        columns = [column for column in columns if column not in reader.unread_text.columns]
    if row_format.kind in IMITATED_KINDS:
        reader = replace(reader, poor_rating=find_poor_rating(sample, ignored_columns(mapping)))
    return replace(reader, others=_unread_columns(row_format, sample, columns)) if reader.shortcut else reader


def _readable_rows(reader: Reader, sample: Sequence[Record]) -> Iterator[tuple[Record, Example]]:
    for record in sample:
        with suppress(RowError):
            yield record, reader.read(record)


def _stands_alone(mapping: Mapping, sample: Sequence[Record]) -> bool:
    """Return whether the mapped columns make a whole example. A prompt may have an unmapped answer."""
    if only_adjusts(mapping):
        return False
    if {"prompt", "reference"} <= dict(mapping).keys():
        return True
    mapped = (split_record(record, mapping, alone=True)[0] for record in sample)
    formats = {
        row_format
        for fields in map(Fields, mapped)
        if (row_format := detect_format(fields)) and not row_format.mapping_advice(fields)
    }
    kinds = {row_format.kind for row_format in formats}
    return bool(kinds - {Kind.PROMPT}) or not any(map(Reader(None, mapping).own_format, sample))


def _most_common(votes: Counter[Format | None]) -> Format | None:
    def weight(row_format: Format) -> tuple[float, int]:
        return votes[row_format] * (
            _PROMPT_VOTE_WEIGHT if row_format.kind is Kind.PROMPT else 1
        ), row_format.rank

    best = max(filter(None, votes), key=weight, default=None)
    return best if best and weight(best)[0] >= _MIN_VOTE_RATIO * votes[None] else None


def _unread_columns(row_format: Format, sample: Sequence[Record], columns: list[str]) -> tuple[str, ...]:
    """Find the columns that the format never looks at, by watching it read one record."""
    assert row_format.plain
    read_names = {field[0] for field in row_format.plain.fields}

    class RecordingFields(Fields):
        def find(self, *names: str) -> str | None:
            read_names.update(names)
            return super().find(*names)

    for record in sample:
        with suppress(RowError):
            fields = RecordingFields(record)
            row_format.fits(fields)
            row_format.read_example(fields)
            unread = [column for column in columns if plain_name(column) not in read_names]
            if row_format.kind in IMITATED_KINDS:
                # A row with a column that may matter takes the full reader, which reads or reports it.
                unread = [column for column in unread if not may_matter(column)]
            return tuple(unread[:_MAX_OTHERS])
    return ()
