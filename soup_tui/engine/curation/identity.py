"""Digests that identify a row after its file has changed.

Journals store these digests, so what they cover and how they are computed must never change.
"""

import hashlib
import json
import re
import string
import unicodedata
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, decode, leaves, original_text
from soup_tui.engine.curation.earlier_reading import MESSAGES_VERSION, as_version_1
from soup_tui.engine.formats.builtin import format_named
from soup_tui.engine.formats.column_mapping import IGNORE
from soup_tui.engine.formats.example import Example, Media, Role, ToolCall, Turn
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.formats.reasoning_columns import is_reasoning_name

_WHITE_SPACE = string.whitespace.encode()
_PUNCTUATION_AS_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
# Substitutes the characters of scripts that are written without spaces, such as Thai, Khmer and Chinese.
_substitute_unspaced = partial(re.sub, "[\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff]")
_COUNTER_ID = re.compile(r"\d{1,7}(\.0)?")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
# The columns that pandas reads as dates.
_DATE_COLUMN = re.compile(r".*_at|.*_time|timestamp.*|modified|date|datetime", re.IGNORECASE)
_canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def digest(content: bytes) -> int:
    """Return a 64-bit BLAKE2b hash as a signed integer, which is what SQLite can store."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def value_digest(value: Any) -> int:
    """Return the digest of a JSON value, after normalizing it."""
    return digest(_canonical_json(_normalize(value)).encode())


def _normalize(value: Any) -> Any:
    """Remove the differences that pandas, Parquet and CSV introduce: null padding, and a number's type and
    precision.
    """
    if isinstance(value, dict):
        return {name: _normalize(item) for name, item in value.items() if item is not None and item != ""}
    if isinstance(value, list | tuple):
        return list(map(_normalize, value))
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.6g}"
    return value if value is None else str(value)


def columns_digest(record: Record) -> int:
    """Return the digest of a record's columns, however their names are capitalized or padded."""
    return value_digest({plain_name(name): value for name, value in record.items()})


def table_row_digest(record: Record) -> int:
    """Return the digest of a row that has no known format.

    It survives a round trip through pandas, which turns codes such as "01001" into numbers and rewrites
    dates.
    """
    stable = {
        name: float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value
        for name, value in record.items()
        if not _DATE_COLUMN.fullmatch(name)
    }
    return columns_digest(stable or record)


def texts_digest(texts: Iterable[str]) -> int:
    """Return the digest of some texts, ignoring white space."""
    return digest("\x1f".join(texts).encode(errors="surrogatepass").translate(None, _WHITE_SPACE))


def example_digest(example: Example) -> int:
    """Return the digest of an example's content, which is the same in every format.

    It ignores white space, the system prompt, tool definitions and loss flags.
    """
    turns = [turn for turn in example.all_turns if turn.role is not Role.SYSTEM] or example.all_turns
    texts = list(map(turn_content, turns))
    if example.label is not None:
        texts.append(str(example.label))
    if example.tokens:
        texts.append(str(example.tokens.input_ids))
    return texts_digest(texts)


def turn_content(turn: Turn) -> str:
    """Return the reasoning, text, tool calls and media of a turn, as one text."""
    calls = [[part.name, part.arguments] for part in turn.parts if isinstance(part, ToolCall)]
    media = [part.source for part in turn.parts if isinstance(part, Media)]
    return (
        turn.reasoning + turn.text + (_canonical_json(_normalize([calls, media])) if calls or media else "")
    )


def exact_digest(example: Example) -> int:
    """Return the digest of everything in an example that affects training, character for character."""
    turns = [f"{turn.role}\x1e{turn.train is False}\x1e{turn_content(turn)}" for turn in example.all_turns]
    others = [example.tools, example.label, example.score, example.step_labels]
    rest = _canonical_json(_normalize(others)) if any(others) else ""
    # Appended only where there are any, so that the digests of all other rows stay as journals have them.
    if details := example.training_details:
        rest += _canonical_json(_normalize(details))
    return digest("\x1f".join([*turns, rest]).encode(errors="surrogatepass"))


def trace_digest(fields: Record) -> int:
    """Return the digest of a row's trace id, or 0 if it has none or the id is only a counter.

    The choice index is included, because each choice of one API call becomes a separate row.
    """
    trace_id = fields.get("trace_id")
    if trace_id in (None, "") or _COUNTER_ID.fullmatch(str(trace_id)):
        return 0
    metadata = fields.get("metadata")
    choice = metadata.get("choice") if isinstance(metadata, dict) else None
    return value_digest([trace_id, choice])


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """The format, column mapping and columns with which a file was read when a decision was made.

    They are stored because the same records can be read as different examples. `among_others` is true if the
    file was one of several in its dataset. `reads_reasoning` is true if it had a column named like reasoning,
    and the release that read it could take that for part of the reply.
    """

    format: str | None = None
    mapping: tuple[tuple[str, str], ...] = ()
    mapped_alone: bool = False
    columns: tuple[str, ...] = ()
    among_others: bool = False
    reads_reasoning: bool = False
    # The version of the message reader.
    messages_version: int = 1

    @classmethod
    def of(cls, reader: Reader, columns: Iterable[str], *, among_others: bool) -> "Reading":
        names = tuple(sorted(set(map(plain_name, columns))))
        return cls(
            reader.format.name if reader.format else None,
            reader.mapping,
            reader.mapped_alone,
            names,
            among_others,
            any(map(is_reasoning_name, names)),
            MESSAGES_VERSION,
        )

    @property
    def reader(self) -> Reader:
        mapping = self.mapping
        if not self.reads_reasoning:
            mapping += tuple((IGNORE, column) for column in self.columns if is_reasoning_name(column))
        return Reader(format_named(self.format) if self.format else None, mapping, self.mapped_alone)

    def added_in(self, later: "Reading") -> frozenset[str]:
        """Return the columns that a later reading has and this one lacks."""
        return frozenset(later.columns) - frozenset(self.columns)

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, text: str) -> "Reading":
        return msgspec.convert(json.loads(text), cls)


class Identity(NamedTuple):
    """The digests of one row.

    `example` and `trace` find it, and `exact` and `fields` tell its copies apart.
    """

    example: int
    exact: int
    trace: int
    fields: int


@dataclass(frozen=True)
class ExampleHasher:
    """Computes the digests of raw records, as they were before the `added` columns existed."""

    reader: Reader
    added: frozenset[str] = frozenset()
    messages_version: int = MESSAGES_VERSION

    def read(self, raw: bytes) -> tuple[Record | None, Example | None]:
        """Return the record and its example. Each is None if it cannot be read."""
        try:
            record = decode(raw)
        except RowError:
            return None, None
        record = without_columns(record, self.added)
        # If the file has no format, a row that happens to fit one is still identified by its columns.
        if self.reader.format:
            with suppress(RowError):
                return record, self.reader.read(
                    as_version_1(record) if self.messages_version == 1 else record
                )
        return record, None

    def digests(self, raw: bytes) -> tuple[int, int]:
        """Return the example digest and the trace digest of a record."""
        record, example = self.read(raw)
        if record is None:
            return digest(original_text(raw).strip().encode()), 0
        return example_digest(example) if example else table_row_digest(record), trace_digest(record)

    def identity(self, raw: bytes, new_fields: frozenset[str] = frozenset()) -> Identity:
        """Return all the digests of a record, leaving `new_fields` out of the `fields` digest."""
        record, example = self.read(raw)
        if record is None or example is None:
            row_digest, trace = self.digests(raw)
            return Identity(row_digest, columns_digest(record) if record else row_digest, trace, 0)
        return identity_of(example, new_fields)

    def texts(self, raw: bytes) -> list[str]:
        """Return the texts whose words go into a row's sketch."""
        record, example = self.read(raw)
        if example:
            return conversation_texts(example)
        return [original_text(raw)] if record is None else [text for _, text in leaves(record)]


def identity_of(example: Example, new_fields: frozenset[str] = frozenset()) -> Identity:
    """Return all the digests of an example, leaving `new_fields` out of the `fields` digest."""
    fields = without_columns(example.extra, new_fields)
    return Identity(
        example_digest(example),
        exact_digest(example),
        trace_digest(example.extra),
        columns_digest(fields) if fields else _NO_FIELDS,
    )


_NO_FIELDS = columns_digest({})


def without_columns(record: Record, names: frozenset[str]) -> Record:
    if not names:
        return record
    return {name: value for name, value in record.items() if plain_name(name) not in names}


def conversation_texts(example: Example) -> list[str]:
    """Return the content of every turn except the system prompt."""
    return [turn_content(turn) for turn in example.all_turns if turn.role is not Role.SYSTEM]


def word_hashes(texts: Iterable[str]) -> set[int]:
    """Return the CRC-32 of each distinct word, ignoring case and punctuation."""
    text = " ".join(texts)
    if text.isascii():
        text = text.lower()
    else:
        # In a script that is written without spaces, each character counts as a word.
        text = _substitute_unspaced(r" \g<0> ", unicodedata.normalize("NFKC", text).casefold())
    words = text.encode(errors="surrogatepass").translate(_PUNCTUATION_AS_SPACE).split()
    return set(map(zlib.crc32, set(words)))


@dataclass(frozen=True)
class RecordHasher:
    """Computes digests as version 1 of the journal did: of the whole record, ignoring spacing, key order and
    escapes.
    """

    added: frozenset[str] = frozenset()
    ignores_nulls: bool = False

    def digests(self, raw: bytes) -> tuple[int, int]:
        try:
            record = without_columns(decode(raw), self.added)
        except RowError:
            return digest(raw.strip()), 0
        if self.ignores_nulls:
            record = {name: value for name, value in record.items() if value is not None}
        return digest(_canonical_json(record).encode()), 0
