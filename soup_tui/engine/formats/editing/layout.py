"""Finds where a record keeps its turns, by comparing its values with the example that it was read as."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.dialects.system_prompt import SYSTEM_COLUMNS
from soup_tui.engine.formats.editing.dialect import Dialect
from soup_tui.engine.formats.editing.message_lists import Group, grouped
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.texts import pieces_of
from soup_tui.engine.formats.example import Role, Text, Turn, Turns
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.preferences.cells import Cell
from soup_tui.engine.storage.embedded_lists import parse_if_json

# These columns hold no turn, or only turns that come before those of the others.
_CONTEXT_COLUMNS = frozenset((*SYSTEM_COLUMNS, "tools", "functions", "documents", "chat_template_kwargs"))
_MAX_DEPTH = 3


class Place(NamedTuple):
    """A cell that holds turns: messages in `groups`, or else the text of one turn.

    `turns` are those turns as the example has them. `input_cell` holds the second half of an Alpaca prompt.
    """

    cell: Cell
    value: Any
    groups: list[Group] | None = None
    turns: Turns = ()
    input_cell: Cell | None = None


class Layout:
    """The places of one record that may hold turns. Each is given out once."""

    def __init__(self, edit: RowEdit) -> None:
        self._edit = edit
        self._reading = Dialect([], edit.reader.mapping, has_tags=edit.before.had_tool_tags)
        self.unused = [
            place
            for key in edit.read_columns()
            if plain_name(key) not in _CONTEXT_COLUMNS
            for place in self._places((key,), edit.record[key])
        ]
        messages = [
            message for place in self.unused for group in place.groups or () for message in group.messages
        ]
        self.has_messages = bool(messages)
        self.dialect = Dialect(messages, edit.reader.mapping, has_tags=edit.before.had_tool_tags)

    def _places(self, cell: Cell, value: Any) -> Iterator[Place]:
        parsed = parse_if_json(value)
        messages = [parsed] if isinstance(parsed, dict) else parsed
        if isinstance(messages, list) and messages:
            with suppress(RowError):
                yield Place(cell, value, grouped(messages, self._reading))
                return
        if isinstance(value, str):
            yield Place(cell, value)
        if isinstance(parsed, dict | list) and len(cell) < _MAX_DEPTH:
            for key, item in parsed.items() if isinstance(parsed, dict) else enumerate(parsed):
                yield from self._places((*cell, key), item)

    def take(self, turns: Turns, name: str = "") -> Place | None:
        """Return the place that holds the last of these turns, and perhaps others before it.

        Of places that fit equally well, one with `name` in its column's name is taken.
        """
        best: tuple[tuple[int, ...], int, Place] | None = None
        for index, place in enumerate(self.unused if turns else ()):
            if match := self._match(place, turns):
                fitted, misfits = match
                is_named = name in plain_name(str(place.cell[0]))
                score = (-misfits, len(fitted.turns), fitted.groups is not None, is_named, -len(place.cell))
                if best is None or score > best[0]:
                    best = score, index, fitted
        if best is None:
            return None
        del self.unused[best[1]]
        return best[2]

    def _match(self, place: Place, turns: Turns) -> tuple[Place, int] | None:
        """Return a place with the turns that it holds, and how many of their texts are not as stored."""
        if place.groups is None:
            fitted = self._text_match(place, turns[-1])
            return (fitted, 0) if fitted else None
        stored = [turn for group in place.groups for turn in group.turns]
        ending = turns[-len(stored) :]
        if not stored or [turn.role for turn in stored] != [turn.role for turn in ending]:
            return None
        # Placeholders and tool tags are taken out of the text, so it need not be the same.
        misfits = sum(own.text != turn.text for own, turn in zip(stored, ending, strict=True))
        return Place(place.cell, place.value, place.groups, ending), misfits

    def _text_match(self, place: Place, turn: Turn) -> Place | None:
        is_input = plain_name(str(place.cell[-1])) in ("input", "context")
        if place.value == turn.text and (turn.text or not is_input) and turn.role is not Role.TOOL:
            return place._replace(turns=(turn,))
        first = turn.parts[0] if turn.parts else None
        if not isinstance(first, Text) or not first.input_at:
            return None
        instruction, context = pieces_of(first)
        inputs = [other.cell for other in self.unused if other is not place and other.value == context]
        if place.value != instruction or not inputs:
            return None
        return place._replace(turns=(turn,), input_cell=inputs[0])
