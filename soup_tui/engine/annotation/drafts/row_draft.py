"""A row that is being edited: its fields, the current one, and the changes that can be undone."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from soup_tui.engine.annotation.drafts import turn_edits
from soup_tui.engine.annotation.drafts.field_text import json_text, needs_json, parse_json
from soup_tui.engine.annotation.drafts.fields import (
    Field,
    FieldKind,
    example_fields,
    record_fields,
    turns_of,
    value_of,
    with_turns,
    with_value,
)
from soup_tui.engine.annotation.drafts.problems import call_problem
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record, decode, original_text
from soup_tui.engine.core.text import escape_unsafe
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats import flat_copies
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.stored_values import with_cell, without
from soup_tui.engine.formats.example import Example, Kind, ToolCall, Turn, Turns
from soup_tui.engine.formats.preferences.cells import value_at
from soup_tui.engine.formats.record_editing import record_for


class _State(NamedTuple):
    """`record` reads as `stored`, and `example` is that with the edits since. Each may be unreadable."""

    record: Record | None
    stored: Example | None
    example: Example | None


class RowDraft:
    """Edits a row as a conversation if it is one, and otherwise text by text. Nothing is saved.

    Every change applies to the current field, `fields[index]`, or to its turn. One that is not possible there
    raises InputError and changes nothing.
    """

    def __init__(self, row: Row) -> None:
        self.row = row
        self.fields: list[Field] = []
        self.index = 0
        # Whether the current field's text is JSON. It is fixed while that field is typed in.
        self.is_json = False
        self._is_typing = False
        self._undone: list[tuple[_State, int]] = []
        self._done: list[tuple[_State, int]] = []
        self._state = _State(row.record, row.example, row.example)
        self._restore(self._state, 0)

    @property
    def example(self) -> Example | None:
        return self._state.example

    @property
    def field(self) -> Field:
        return self.fields[self.index]

    @property
    def is_conversation(self) -> bool:
        """Whether turns can be added, deleted and moved."""
        example = self.example
        return bool(
            example and (example.kind.is_templated or example.kind is Kind.PROMPT) and not example.joined
        )

    @property
    def has_changes(self) -> bool:
        # Compared as text, since 1, 1.0 and true are equal in Python.
        record, stored, example = self._state
        is_same_example = example is stored or repr(example) == repr(stored)
        return not is_same_example or (
            record is not self.row.record and repr(record) != repr(self.row.record)
        )

    def record(self) -> Record:
        """Return the edited record. Raises RowError if the row's format cannot hold the changes."""
        record, stored, example = self._state
        if record is None:
            return decode(self.row.raw)  # This raises, with the reason.
        return record_for(self.row.reader, record, stored, example) if stored and example else record

    def as_json(self) -> str:
        """Return the whole record as JSON, or the row's own text if that does not parse."""
        if self._state.record is None:
            return escape_unsafe(original_text(self.row.raw).replace("\r\n", "\n").strip())
        return json_text(self.record())

    def set_json(self, text: str) -> None:
        """Replace the whole record. Raises RowError if the text is not a JSON object."""
        record = decode(text.encode(errors="surrogatepass"))
        if self._state.record is None or json_text(record) != self.as_json():
            example = self.row.with_record(record).example
            self._change(_State(record, example, example))

    def value(self, field: Field) -> Any:
        return value_of(self.example, field) if self.example else value_at(self._state.record, field.cell)

    def turn(self, field: Field) -> Turn | None:
        return turns_of(self.example, field)[field.turn] if self.example and field.section else None

    def select(self, index: int) -> None:
        self.index = max(min(index, len(self.fields) - 1), 0)
        self.is_json = bool(self.fields) and needs_json(self.value(self.field))
        self._is_typing = False

    def select_text(self, text: str) -> None:
        """Select the last turn that has this text, or else the last field that contains it."""
        turns = [
            (index, self.turn(field))
            for index, field in enumerate(self.fields)
            if field.kind is FieldKind.TURN
        ]
        matches = [index for index, turn in turns if turn and turn.text == text]
        values = map(self.value, self.fields)
        matches = matches or [
            index for index, value in enumerate(values) if isinstance(value, str) and text in value
        ]
        if text and matches:
            self.select(matches[-1])

    @property
    def text(self) -> str:
        """The current field, as the text to edit."""
        value = self.value(self.field)
        return json_text(value) if self.is_json else str(value)

    def set_text(self, text: str) -> None:
        """Give the current field this text. Whatever is typed before another is selected is one undo step."""
        value = parse_json(text) if self.is_json else text
        if repr(value) == repr(self.value(self.field)):
            return
        if self.example:
            state = self._state._replace(example=with_value(self.example, self.field, value))
        else:
            state = self._state._replace(record=with_cell(self._state.record, self.field.cell, value))
        if self.field.kind is FieldKind.TOOLS and state.example and not state.example.tools:
            raise InputError("To remove every tool, delete this line from the list.")
        if not self._is_typing:
            self._remember()
        self._is_typing = True
        self._state = state
        self.fields = self._list_fields()

    def problem(self, field: Field) -> str:
        """Say how a field's tool call breaks the row's tool definitions, or return ""."""
        turn = self.turn(field)
        part = turn.parts[field.part] if turn and field.part is not None else None
        return (
            call_problem(self.row, self.example, part) if self.example and isinstance(part, ToolCall) else ""
        )

    def add_turn(self, *, above: bool = False) -> None:
        example, field = self._current_turn()
        index = field.turn if above else field.turn + 1
        turns = turn_edits.added(turns_of(example, field), index, starts_row=field.section == "turns")
        self._change_turns(turns, index)

    def delete(self) -> None:
        """Delete the current turn, or only the reasoning, call, file or column that is selected."""
        example, field = self.example, self.field
        if example and field.kind is FieldKind.OTHER:
            self._change_example(replace(example, extra=without(example.extra, field.name)))
        elif example and field.kind is FieldKind.TOOLS:
            self._change_example(replace(example, tools=()))
        elif field.kind is FieldKind.TURN or field.part is None:
            example, _ = self._current_turn()
            turns = turn_edits.deleted(turns_of(example, field), field.turn)
            self._change_turns(turns, min(field.turn, len(turns) - 1))
        else:
            part = field.part
            self._change_turn(lambda turn: turn_edits.with_part(turn, part, None))

    def move_turn(self, step: int) -> None:
        example, field = self._current_turn()
        turns = turns_of(example, field)
        target = field.turn + step
        if 0 <= target < len(turns):
            self._change_turns(turn_edits.moved(turns, field.turn, target), target)

    def change_role(self) -> None:
        """Give the current turn the next role: user, assistant, system, tool."""
        example, field = self._current_turn()
        self._change_turns(turn_edits.with_next_role(turns_of(example, field), field.turn), field.turn)

    def toggle_training(self) -> None:
        """Switch whether the current reply is trained, or flip the label if that is selected."""
        if self.example and self.field.kind is FieldKind.LABEL:
            self._change_example(replace(self.example, label=not self.example.label))
            return
        example, field = self._current_turn()
        if example.kind is Kind.PREFERENCE and field.section == "turns":
            raise InputError("A pair's prompt is never trained.")
        stored = self._state.stored or example
        is_explicit = any(turn.train for turn in stored.all_turns)
        self._change_turn(
            lambda turn: turn_edits.with_training_toggled(turn, flags_trained_turns=is_explicit)
        )

    def add_reasoning(self) -> None:
        """Select the current reply's reasoning, which is added if it has none."""
        self._change_turn(turn_edits.with_reasoning, FieldKind.REASONING)

    def add_call(self) -> None:
        example, _ = self._current_turn()
        self._change_turn(lambda turn: turn_edits.with_new_call(turn, example), FieldKind.CALL)

    def undo(self) -> None:
        if not self._done:
            raise InputError("There is nothing to undo.")
        self._undone.append((self._state, self.index))
        self._restore(*self._done.pop())

    def redo(self) -> None:
        if not self._undone:
            raise InputError("There is nothing to redo.")
        self._done.append((self._state, self.index))
        self._restore(*self._undone.pop())

    def _current_turn(self) -> tuple[Example, Field]:
        if not self.example or not self.is_conversation:
            raise InputError("This row is not a conversation. Edit its texts, or its JSON.")
        if not self.field.section:
            raise InputError("Select a turn first.")
        return self.example, self.field

    def _change_turn(self, change: Callable[[Turn], Turn], then: FieldKind = FieldKind.TURN) -> None:
        example, field = self._current_turn()
        turns = turns_of(example, field)
        self._change_turns(
            turn_edits.with_turn(turns, field.turn, change(turns[field.turn])), field.turn, then
        )

    def _change_turns(self, turns: Turns, turn: int, then: FieldKind = FieldKind.TURN) -> None:
        """Replace the current section's turns, and select the last field of the kind `then` in one turn."""
        example, field = self._current_turn()
        if turns != turns_of(example, field):
            self._change_example(with_turns(example, field, turns))
        wanted = (then, field.section, turn)
        self.select(max(index for index, each in enumerate(self.fields) if each[:3] == wanted))

    def _change_example(self, example: Example) -> None:
        self._change(self._state._replace(example=example))

    def _change(self, state: _State) -> None:
        self._remember()
        self._restore(state, self.index)

    def _remember(self) -> None:
        self._done.append((self._state, self.index))
        self._undone.clear()

    def _restore(self, state: _State, index: int) -> None:
        self._state = state
        self.fields = self._list_fields()
        self.select(index)

    def _list_fields(self) -> list[Field]:
        record, stored, example = self._state
        if record is None or stored is None or example is None:
            return list(record_fields(record))
        if not example.all_turns:  # Token ids are edited as JSON.
            return []
        hidden = RowEdit(self.row.reader, record, stored, example).partly_read_columns()
        if flat_copies.has_flat_copies(record):
            hidden += flat_copies.NAMES
        columns = [key for key, value in record.items() if value is not None and key not in hidden]
        return list(example_fields(example, columns))
