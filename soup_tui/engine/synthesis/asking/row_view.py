"""What the model is shown of a row: each of its texts under a name, within a limit on their length.

Answers are cached under a hash of these parts, so a change to their names or order makes users pay again.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats import flat_copies
from soup_tui.engine.formats.example import Example, Kind, Reasoning, Role, Text, ToolCall, Turns
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.synthesis import provenance_fields

KEY_LENGTH = 32
_MIN_PART_CHARACTERS = 200
# What the tags around one part add to its length.
TAG_CHARACTERS = 40
_REPLY_NAMES = {Kind.TEXT: "text", Kind.COMPLETION: "completion", Kind.ASR: "transcript"}
_SIDE_NAMES = {Kind.EMBEDDING: ("positive", "negative"), Kind.CANDIDATES: ("candidate", "candidate")}


class Part(NamedTuple):
    """One text of a row, such as a message, a tool call or a field."""

    name: str
    text: str


class ShownRow(NamedTuple):
    """A row's `parts` as the model gets them, and the same parts `whole`, before any was shortened."""

    parts: list[Part]
    whole: list[Part]
    has_media: bool

    @property
    def is_shortened(self) -> bool:
        return self.parts != self.whole

    @property
    def key(self) -> str:
        """What identifies the row in the cache, whatever its file, its place and its format."""
        return digest(self.parts)[:KEY_LENGTH]


@dataclass(frozen=True)
class RowView:
    """Shows only `fields`, or else all but `hidden`, in about `max_characters` at most."""

    max_characters: int
    fields: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def show(self, row: Row) -> ShownRow:
        """The row as a conversation if it is one, and otherwise field by field. A broken row has no parts."""
        record = row.record or {}
        if self.fields or self.hidden:
            record = {name: value for name, value in record.items() if self._is_visible(name)}
            example = _example_or_none(row, record)
        else:
            example = row.example
        found = _example_parts(example) if example and not example.tokens else _field_parts(record)
        # Provenance says nothing about the content, and its line numbers would make a moved row look new.
        unshown = {_field_name(name) for name in provenance_fields.ALL if name not in self.fields}
        parts = [
            Part(valid_unicode(name), valid_unicode(text)) for name, text in found if name not in unshown
        ]
        return ShownRow(shortened(parts, self.max_characters), parts, bool(example and example.media))

    def _is_visible(self, name: str) -> bool:
        return name not in self.hidden and (not self.fields or name in self.fields)


def valid_unicode(text: str) -> str:
    """The text without lone surrogates, which JSON can hold but servers and SQLite refuse."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _example_or_none(row: Row, record: Record) -> Example | None:
    try:
        return row.reader.read(record) if record else None
    except RowError:
        return None


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _field_name(name: str) -> str:
    return f"field {name}"


def _field_parts(fields: Mapping[str, object]) -> Iterator[Part]:
    # Tables give every row every column, in an order of their own, and that must not change the key.
    for name in sorted(fields):
        if fields[name] not in (None, ""):
            yield Part(_field_name(name), _as_text(fields[name]))


def context_parts(example: Example) -> Iterator[Part]:
    for tool in example.tools:
        yield Part("tool definition", _as_text(tool.get("function", tool)))
    for document in example.documents:
        yield Part("document", _as_text(document))


def _example_parts(example: Example) -> Iterator[Part]:
    yield from context_parts(example)
    yield from turn_parts(example.turns, _REPLY_NAMES.get(example.kind, "assistant"))
    chosen, rejected = _SIDE_NAMES.get(example.kind, ("chosen reply", "rejected reply"))
    yield from turn_parts(example.chosen, chosen)
    yield from turn_parts(example.rejected, rejected)
    details = {
        "reference answer": example.reference,
        "label": example.label,
        "score": example.score,
        "step labels": example.step_labels or None,
        "template variables": example.template_kwargs or None,
    }
    yield from (Part(name, _as_text(value)) for name, value in details.items() if value is not None)
    copies = flat_copies.NAMES if flat_copies.has_flat_copies(example.extra) else ()
    yield from _field_parts({name: value for name, value in example.extra.items() if name not in copies})


def turn_parts(turns: Turns, reply_name: str) -> Iterator[Part]:
    names = {Role.ASSISTANT: reply_name, Role.TOOL: "tool result"}
    for turn in turns:
        speaker = names.get(turn.role, turn.role.value)
        if turn.extra.get("name"):
            speaker += f" ({turn.extra['name']})"
        for part in turn.parts or [Text("")]:
            if isinstance(part, Text):
                if part.text or len(turn.parts) <= 1:
                    yield Part(speaker, part.text)
            elif isinstance(part, Reasoning):
                yield Part(f"{speaker}, reasoning", part.text)
            elif isinstance(part, ToolCall):
                yield Part(f"{speaker}, tool call", f"{part.name} {_as_text(part.arguments)}")
            else:
                yield Part(speaker, f"[{part.kind}, not shown]")


def shortened(parts: list[Part], limit: int) -> list[Part]:
    """Cut the middle out of the longest parts, so that a long prompt does not push out its reply."""
    if sum(len(part.text) + TAG_CHARACTERS for part in parts) <= limit:
        return parts
    kept_at_each_end = max(limit // (_MIN_PART_CHARACTERS + TAG_CHARACTERS) // 2, 1)
    left_out = len(parts) - 2 * kept_at_each_end
    if left_out > 0:
        note = Part("note", f"[{left_out:,} parts left out]")
        parts = [*parts[:kept_at_each_end], note, *parts[-kept_at_each_end:]]
    length = _longest_allowed([len(part.text) for part in parts], limit - TAG_CHARACTERS * len(parts))
    return [Part(name, _without_middle(text, length)) for name, text in parts]


def _longest_allowed(lengths: Sequence[int], total: int) -> int:
    """The length to cut texts to, for all of them together to fit in `total`."""
    for index, length in enumerate(sorted(lengths)):
        equal_share = total // (len(lengths) - index)
        if length > equal_share:
            return equal_share
        total -= length
    return max(lengths)


def _without_middle(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
