"""The pieces of a row that are edited one at a time, and how each is read and replaced."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec.structs import replace

from soup_tui.engine.annotation.drafts import turn_edits
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import type_name
from soup_tui.engine.formats.editing.comparing import SECTIONS
from soup_tui.engine.formats.example import Example, Media, Reasoning, Text, ToolCall, Turn, Turns
from soup_tui.engine.formats.preferences.cells import Cell
from soup_tui.engine.formats.tool_definitions import read_tool_definitions

_ROLE_KEYS = ("role", "from", "type")
_CONTENT_KEYS = ("content", "value", "text")


class FieldKind(StrEnum):
    # A turn's first text, which also stands for the whole turn.
    TURN = "turn"
    TEXT = "text"
    REASONING = "reasoning"
    CALL = "call"
    ARGUMENTS = "arguments"
    MEDIA = "media"
    LABEL = "label"
    TOOLS = "tools"
    # A column that the example does not read, or any text of a row that has no example.
    OTHER = "other"


class Field(NamedTuple):
    """One editable value. In a turn it has a `section`, a `turn` and perhaps a `part`; otherwise a `cell`."""

    kind: FieldKind
    section: str = ""
    turn: int = 0
    part: int | None = None
    cell: Cell = ()
    name: str = ""


def example_fields(example: Example, columns: list[str]) -> Iterator[Field]:
    """Yield the fields of an example, and then these of its other columns."""
    for section in SECTIONS:
        for index, turn in enumerate(getattr(example, section)):
            yield from _turn_fields(section, index, turn)
    if example.label is not None:
        yield Field(FieldKind.LABEL, name="label")
    if example.tools:
        yield Field(FieldKind.TOOLS, name="tools")
    yield from (Field(FieldKind.OTHER, cell=(key,), name=key) for key in columns if key in example.extra)


def _turn_fields(section: str, index: int, turn: Turn) -> Iterator[Field]:
    first_text = next((number for number, part in enumerate(turn.parts) if isinstance(part, Text)), None)
    yield Field(FieldKind.TURN, section, index, first_text)
    for number, part in enumerate(turn.parts):
        if isinstance(part, ToolCall):
            yield Field(FieldKind.CALL, section, index, number, name="call")
            yield Field(FieldKind.ARGUMENTS, section, index, number, name="arguments")
        elif isinstance(part, Media):
            yield Field(FieldKind.MEDIA, section, index, number, name=part.kind)
        elif number != first_text:
            kind = FieldKind.TEXT if isinstance(part, Text) else FieldKind.REASONING
            yield Field(kind, section, index, number, name=kind.value)


def record_fields(value: object, cell: Cell = (), name: str = "") -> Iterator[Field]:
    """Yield a field for each text in a record that no format reads. A message is named by its role."""
    if isinstance(value, str):
        yield Field(FieldKind.OTHER, cell=cell, name=name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from record_fields(item, (*cell, index), f"{name} {index + 1}")
    elif isinstance(value, dict):
        role_key = next((key for key in _ROLE_KEYS if cell and isinstance(value.get(key), str)), None)
        for key, item in value.items():
            if key != role_key:
                title = value[role_key] if role_key and key in _CONTENT_KEYS else key
                yield from record_fields(item, (*cell, key), f"{name} · {title}" if name else title)


def turns_of(example: Example, field: Field) -> Turns:
    turns: Turns = getattr(example, field.section)
    return turns


def with_turns(example: Example, field: Field, turns: Turns) -> Example:
    """Replace the turns of the section that a field is in."""
    return replace(example, **{field.section: turns})


def value_of(example: Example, field: Field) -> Any:
    if field.kind is FieldKind.LABEL:
        return example.label
    if field.kind is FieldKind.TOOLS:
        return list(example.tools)
    if field.kind is FieldKind.OTHER:
        return example.extra[field.name]
    if field.part is None:
        return ""
    part = turns_of(example, field)[field.turn].parts[field.part]
    if isinstance(part, ToolCall):
        return part.name if field.kind is FieldKind.CALL else part.arguments
    return part.source if isinstance(part, Media) else part.text


def with_value(example: Example, field: Field, value: Any) -> Example:
    """Return the example with a field's value replaced. Raises InputError if it cannot be that."""
    if field.kind is FieldKind.LABEL:
        return replace(example, label=_require(value, bool, "The label must be true or false"))
    if field.kind is FieldKind.TOOLS:
        try:
            return replace(example, tools=read_tool_definitions(value))
        except RowError:
            raise InputError("The tools must be a JSON list of objects.") from None
    if field.kind is FieldKind.OTHER:
        return replace(example, extra=example.extra | {field.name: value})
    turns = turns_of(example, field)
    if field.kind is FieldKind.CALL:
        return with_turns(example, field, _with_call_name(example, field, value))
    turn = _with_part_value(turns[field.turn], field, value)
    return with_turns(example, field, turn_edits.with_turn(turns, field.turn, turn))


def _with_call_name(example: Example, field: Field, value: Any) -> Turns:
    name = _require(value, str, "A tool's name must be text").strip()
    if not name or "\n" in name:
        raise InputError("A tool call needs a name, on one line.")
    assert field.part is not None
    return turn_edits.with_call_renamed(example, turns_of(example, field), field.turn, field.part, name)


def _with_part_value(turn: Turn, field: Field, value: Any) -> Turn:
    part = None if field.part is None else turn.parts[field.part]
    if isinstance(part, ToolCall):
        part = replace(part, arguments=_require(value, dict, "The arguments must be a JSON object"))
    elif isinstance(part, Media):
        part = replace(part, source=value)
    else:
        part = replace(part or Text(""), text=_require(value, str, "This must be a JSON string"))
    if field.part is not None:
        return turn_edits.with_part(turn, field.part, part)
    reasoning = [each for each in turn.parts if isinstance(each, Reasoning)]
    others = [each for each in turn.parts if not isinstance(each, Reasoning)]
    return replace(turn, parts=(*reasoning, part, *others))


def _require(value: Any, expected: type, rule: str) -> Any:
    if not isinstance(value, expected):
        raise InputError(f"{rule}, not {type_name(value)}.")
    return value
