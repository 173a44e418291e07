"""Puts edited turns into the columns that held the old ones."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from soup_tui.engine.core.findings import LOSS, RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.editing.comparing import is_same_turn
from soup_tui.engine.formats.editing.dialect import flag_like
from soup_tui.engine.formats.editing.layout import Layout, Place
from soup_tui.engine.formats.editing.message_lists import (
    Group,
    edited_messages,
    turn_origins,
    without_row_fields,
)
from soup_tui.engine.formats.editing.messages import new_message
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.stored_values import stored_like, with_cell, without
from soup_tui.engine.formats.editing.texts import split_like
from soup_tui.engine.formats.example import Kind, Reasoning, Role, Text, Turn, Turns
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.flag_lists import flag_list
from soup_tui.engine.formats.loss_flags import INVERTED_FLAG_NAMES
from soup_tui.engine.formats.message_writing import media_columns, with_tools
from soup_tui.engine.formats.reasoning_columns import is_reasoning_name
from soup_tui.engine.formats.template_inputs import template_columns
from soup_tui.engine.formats.turn_joining import split_at_reply
from soup_tui.engine.storage.embedded_lists import parse_if_json

_MEDIA_COLUMNS = ("image", "images", "audio", "audios", "video", "videos")


def turn_candidates(edit: RowEdit, *, may_replace_text: bool = False) -> Iterator[Record]:
    """Yield records with the new turns in the old columns.

    A column of text may become one of messages in a row that has messages already, or if `may_replace_text`.
    """
    for afresh in (False, True):
        with suppress(RowError):
            yield _TurnWriter(edit, afresh=afresh, may_replace_text=may_replace_text).written()


def _no_place() -> RowError:
    return RowError(LOSS, "its columns have no place for these turns")


class _TurnWriter:
    """Builds one candidate. Raises RowError where the columns plainly cannot hold the turns."""

    def __init__(self, edit: RowEdit, *, afresh: bool, may_replace_text: bool) -> None:
        self._edit = edit
        self._record = edit.record
        self._layout = Layout(edit)
        self._afresh = afresh
        self._may_replace_text = may_replace_text or self._layout.has_messages

    def written(self) -> Record:
        if self._edit.before.kind is Kind.PREFERENCE:
            self._write_pair()
        else:
            self._write_conversation()
        self._write_copies()
        self._write_media()
        return self._record

    def _write_pair(self) -> None:
        before, after = self._edit.before, self._edit.after
        has_whole_side = False
        for name in ("chosen", "rejected"):
            old, new = getattr(before, name), getattr(after, name)
            place = self._layout.take(before.turns + old, name)
            if place is None or len(place.turns) < len(old):
                raise _no_place()
            if len(place.turns) > len(old):
                has_whole_side = True
                new = self._after_context(len(before.turns + old) - len(place.turns), after.turns) + new
            self._write(place, new)
        prompt = self._layout.take(before.turns, "prompt")
        if prompt and has_whole_side and prompt.groups is None:
            self._layout.unused.append(prompt)  # It is only a copy.
        elif prompt:
            self._write_prompt(prompt, before.turns, after.turns)
        elif not has_whole_side and before.turns != after.turns:
            raise _no_place()

    def _write_conversation(self) -> None:
        old, new = self._edit.before.turns, self._edit.after.turns
        last = self._layout.take(old)
        if last is None:
            raise _no_place()
        earlier = old[: -len(last.turns)]
        is_reply = all(turn.role in (Role.ASSISTANT, Role.TOOL) for turn in last.turns)
        prompt = self._layout.take(earlier) if is_reply else None
        if prompt is None:
            self._write_prompt(last, old, new)
            return
        reply_size = len(split_at_reply(new)[1])
        if last.groups is None and new and self._is_plain(new[-1], last):
            reply_size = 1
        self._write_prompt(prompt, earlier, new[: len(new) - reply_size])
        self._write(last, new[len(new) - reply_size :])

    def _write_prompt(self, place: Place, old: Turns, new: Turns) -> None:
        """Write the turns of the first place, and those before it that a `history` column holds."""
        start = len(old) - len(place.turns)
        if place.groups is None and new and self._is_plain(new[-1], place) and old[:-1] != new[:-1]:
            history = new[1 if start and old[0].role is Role.SYSTEM else 0 : -1]
            is_chat = self._edit.before.kind is Kind.CHAT
            if (is_chat or self._history_column) and _are_exchanges(history):
                self._write_history(history)
                self._write(place, new[-1:])
                return
        self._write(place, self._after_context(start, new))

    @property
    def _history_column(self) -> str | None:
        return self._edit.column_for("history", "history")

    def _write_history(self, turns: Turns) -> None:
        key = self._history_column or "history"
        stored = self._record.get(key)
        old = parse_if_json(stored) or []
        pairs = [[turns[index].text, turns[index + 1].text] for index in range(0, len(turns), 2)]
        kept = [old[old.index(pair)] if pair in old else pair for pair in pairs]
        if kept != old:
            self._record = self._record | {key: stored_like(stored, kept)}

    def _after_context(self, count: int, new: Turns) -> Turns:
        """Return the turns that follow the first `count`, which the system and history columns hold."""
        context = self._edit.before.turns[:count]
        if new[:count] == context:
            return new[count:]
        self._write_history(())
        return new[1:] if context[0].role is Role.SYSTEM else new

    def _is_plain(self, turn: Turn, place: Place) -> bool:
        """Return whether a column of text can hold a turn, with a column beside it for reasoning."""
        old = place.turns[0]
        if (turn.role, turn.train, turn.extra) != (old.role, old.train, old.extra) or turn.calls:
            return False
        if any(isinstance(part, Text) and (part.extra or part.train is not None) for part in turn.parts):
            return False
        has_column = self._edit.before.kind is Kind.CHAT and turn.role is Role.ASSISTANT and not self._afresh
        return has_column or not any(isinstance(part, Reasoning) for part in turn.parts)

    def _write(self, place: Place, turns: Turns) -> None:
        dialect = self._layout.dialect
        groups = self._write_row_fields(place) if self._afresh else place.groups
        is_same = len(turns) == len(place.turns) and all(map(is_same_turn, turns, place.turns))
        if is_same and groups == place.groups:
            return
        if groups is not None:
            old, new = self._write_flag_list(place, *self._write_last_reasoning(place, turns))
            messages = edited_messages(groups, old, new, dialect, afresh=self._afresh)
            is_single = len(messages) == 1 and isinstance(parse_if_json(place.value), dict)
            value = stored_like(place.value, messages[0] if is_single else messages)
        elif len(turns) == 1 and self._is_plain(turns[0], place):
            value = self._write_beside_text(place, turns[0])
        elif self._may_replace_text and not place.input_cell:
            if place.turns[0].reasoning:
                self._write_reasoning("")
            value = [new_message(turn, dialect) for turn in turns]
        else:
            raise _no_place()
        self._record = with_cell(self._record, place.cell, value)

    def _write_row_fields(self, place: Place) -> list[Group] | None:
        """Move the tools and template variables that messages hold into columns. Return what is left."""
        groups = place.groups and without_row_fields(place.groups, place.turns, self._layout.dialect)
        if groups != place.groups:
            self._record = with_tools(self._record | template_columns(self._edit.after), self._edit.after)
        return groups

    def _write_last_reasoning(self, place: Place, new: Turns) -> tuple[Turns, Turns]:
        """Update a column with the last reply's reasoning. Return the old and new turns without it."""
        old = place.turns
        if not new or not old[-1].reasoning or not self._reasoning_column:
            return old, new
        old = (*old[:-1], _without_reasoning(old[-1]))
        if self._afresh:  # The reasoning moves into its message.
            self._write_reasoning("")
            return old, new
        if new[-1].reasoning != place.turns[-1].reasoning:
            self._write_reasoning(new[-1].reasoning)
        return old, (*new[:-1], _without_reasoning(new[-1]))

    def _write_flag_list(self, place: Place, old: Turns, new: Turns) -> tuple[Turns, Turns]:
        """Update a column that lists the messages' loss flags. Return the old and new turns without them."""
        for key in self._edit.read_columns():
            if flags := flag_list(plain_name(key), self._record.get(key)):
                listed = [turn for turn in new if len(flags) == len(old) or turn.role is Role.ASSISTANT]
                example = next((flag for flag in flags if flag is not None), 1)
                is_inverted = plain_name(key) in INVERTED_FLAG_NAMES
                values = [
                    None if turn.train is None else flag_like(example, turn.train is not is_inverted)
                    for turn in listed
                ]
                self._record = self._record | {key: stored_like(self._record[key], values)}
                return _without_flags(old), _without_flags(new)
        return old, new

    def _write_beside_text(self, place: Place, turn: Turn) -> str:
        """Write a turn's reasoning and Alpaca's input into their columns. Return the text that is left."""
        old = place.turns[0]
        if turn.reasoning != old.reasoning:
            self._write_reasoning(turn.reasoning)
        text = turn.text
        if place.input_cell and isinstance(old.parts[0], Text):
            text, context = split_like(old.parts[0], Text(text, old.parts[0].input_at))
            self._record = with_cell(self._record, place.input_cell, context)
        return place.value if text == place.value else text

    @property
    def _reasoning_column(self) -> str | None:
        names = [plain_name(key) for key in self._record if is_reasoning_name(key)]
        return self._edit.column_for("reasoning", *names)

    def _write_reasoning(self, text: str) -> None:
        key = self._reasoning_column or "reasoning_content"
        self._record = self._record | {key: text} if text else without(self._record, key)

    def _write_copies(self) -> None:
        """Update a `prompt` column that only repeats one of the messages."""
        old, new = self._edit.before.turns, self._edit.after.turns
        for place in self._layout.unused:
            is_prompt = len(place.cell) == 1 and plain_name(str(place.cell[0])) == "prompt"
            if not is_prompt or place.groups is not None or any(turn.text == place.value for turn in new):
                continue
            edited = [
                turn
                for turn, index in zip(new, turn_origins(old, new), strict=True)
                if index is not None and old[index].text == place.value
            ]
            for turn in (edited or [turn for turn in new if turn.role is Role.USER])[-1:]:
                self._record = with_cell(self._record, place.cell, turn.text)

    def _write_media(self) -> None:
        keys = [key for key in self._edit.read_columns() if plain_name(key) in _MEDIA_COLUMNS]
        if not keys or self._edit.before.media == self._edit.after.media:
            return
        columns = media_columns(self._edit.after)
        for key in keys:
            files = columns.get(plain_name(key).removesuffix("s") + "s", [])
            stored = self._record[key]
            if isinstance(parse_if_json(stored), list):
                self._record = self._record | {key: stored_like(stored, files)}
            elif files:
                self._record = self._record | {key: files[0] if len(files) == 1 else files}
            else:
                self._record = without(self._record, key)


def _without_reasoning(turn: Turn) -> Turn:
    return replace(turn, parts=tuple(part for part in turn.parts if not isinstance(part, Reasoning)))


def _without_flags(turns: Turns) -> Turns:
    return tuple(replace(turn, train=None) for turn in turns)


def _are_exchanges(turns: Turns) -> bool:
    """Return whether turns are nothing but texts of the user and the assistant in turn."""
    roles = (Role.USER, Role.ASSISTANT)
    return len(turns) % 2 == 0 and all(
        turn.role is roles[index % 2]
        and (turn.train, turn.extra) == (None, {})
        and all(type(part) is Text for part in turn.parts)
        for index, turn in enumerate(turns)
    )
