"""Edits that change only text. They find the old text in the record, so they need not know its format."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, leaves, map_texts
from soup_tui.engine.formats.editing.comparing import is_same_part
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.stored_values import with_texts_edited
from soup_tui.engine.formats.example import Example, Reasoning, Text, ToolCall, Turn

# A marker that no real text holds.
_TAG = "_7f3c9traced"
_TAG_NUMBER = re.compile(rf"{_TAG}(\d+)_")
# A text may lie inside a string of JSON or a Python literal.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    lambda text: repr(text)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    str,
)


def text_changes(before: Example, after: Example) -> dict[str, str] | None:
    """Return the new form of each text that changed, or None if anything else about the turns changed."""
    old_turns, new_turns = before.all_turns, after.all_turns
    if len(old_turns) != len(new_turns):
        return None
    old_identities = set(map(id, old_turns))
    changes: dict[str, str] = {}
    for old, new in zip(old_turns, new_turns, strict=True):
        if old is new:
            continue
        if id(new) in old_identities:  # It has moved, and its message moves with it.
            return None
        if (old.role, old.train, old.extra, len(old.parts)) != (
            new.role,
            new.train,
            new.extra,
            len(new.parts),
        ):
            return None
        for old_part, new_part in zip(old.parts, new.parts, strict=True):
            if is_same_part(old_part, new_part):
                continue
            if isinstance(old_part, ToolCall) and isinstance(new_part, ToolCall):
                if (arguments := _argument_changes(old_part, new_part)) is None:
                    return None
                changes |= arguments
                continue
            if not isinstance(old_part, Text | Reasoning) or not isinstance(new_part, Text | Reasoning):
                return None
            if type(old_part) is not type(new_part) or not old_part.text:  # Nothing can be searched for.
                return None
            if isinstance(old_part, Text) and isinstance(new_part, Text) and old_part.input_at:
                changes.update(zip(pieces_of(old_part), split_like(old_part, new_part), strict=True))
            else:
                changes[old_part.text] = new_part.text
    return {old: new for old, new in changes.items() if old != new}


def _argument_changes(old: ToolCall, new: ToolCall) -> dict[str, str] | None:
    """Return the new form of each text in a call's arguments, or None if anything else about it changed."""
    old_shape, new_shape = (
        replace(call, arguments=map_texts(call.arguments, lambda _: "")) for call in (old, new)
    )
    if not is_same_part(old_shape, new_shape):
        return None
    pairs = zip(leaves(old.arguments), leaves(new.arguments), strict=True)
    changes = {before: after for (_, before), (_, after) in pairs if before != after}
    return None if "" in changes else changes


def _all_text(turn: Turn) -> str:
    arguments = (text for call in turn.calls for _, text in leaves(call.arguments))
    return turn.reasoning + turn.text + "".join(arguments)


def pieces_of(part: Text | Reasoning) -> list[str]:
    """The texts of the fields that a part came from: two for an instruction with an input, else one."""
    input_at = getattr(part, "input_at", None)
    return [part.text[: input_at - 1], part.text[input_at:]] if input_at else [part.text]


def split_like(old: Text, new: Text) -> tuple[str, str]:
    """Split an edited prompt into Alpaca's instruction and input, where the old one was split."""
    text = new.text
    if old.input_at is None:
        return text, ""
    if 0 in (old.input_at, new.input_at):
        return "", text
    instruction, context = pieces_of(old)
    same_line = len("\n".join(text.split("\n")[: instruction.count("\n") + 1])) + 1
    starts = [
        new.input_at if new.input_at != old.input_at else None,
        len(text) - len(context) if text.endswith(context) else None,
        old.input_at if text.startswith(instruction) else None,
        same_line,
    ]
    for start in starts:
        if start and 1 < start < len(text) and text[start - 1] == "\n":
            return text[: start - 1], text[start:]
    return text, ""


def text_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield records with the changed texts replaced, if nothing but text changed."""
    changes = text_changes(edit.before, edit.after)
    if not changes:
        return
    everywhere = _with_read_texts_edited(edit, lambda text: changes.get(text, text))
    # A row with issues may hold the same text where it is not read, as on another branch of a tree.
    if not edit.before.issues:
        yield everywhere
    with suppress(RowError):
        yield _traced(edit, changes)
    yield everywhere
    # A text that is joined from several columns is found only line by line.
    lines = {
        old_line: new_line
        for old, new in changes.items()
        if "\n" in old and old.count("\n") == new.count("\n")
        for old_line, new_line in zip(old.split("\n"), new.split("\n"), strict=True)
        if old_line and old_line != new_line
    }
    if lines:
        with suppress(RowError):
            yield _traced(edit, {old: new for old, new in changes.items() if "\n" not in old} | lines)


def _with_read_texts_edited(edit: RowEdit, change: Callable[[str], str]) -> Record:
    record = edit.record
    return record | {key: with_texts_edited(record[key], change) for key in edit.read_columns()}


def _traced(edit: RowEdit, changes: dict[str, str]) -> Record:
    """Replace only those occurrences of an old text that end up in a turn that changes.

    Each occurrence gets a numbered tag, and reading the tagged record shows which turn each one reaches.
    """
    replacements = {spell(old): spell(new) for spell in _SPELLINGS for old, new in changes.items()}
    occurrence = re.compile("|".join(map(re.escape, sorted(replacements, key=len, reverse=True))))
    tags = count()
    tagged = _with_read_texts_edited(
        edit, partial(occurrence.sub, lambda match: f"{match[0]}{_TAG}{next(tags)}_")
    )
    turns = zip(edit.before.all_turns, edit.after.all_turns, edit.reader.read(tagged).all_turns, strict=False)
    to_edit = {
        int(tag) for old, new, traced in turns if old != new for tag in _TAG_NUMBER.findall(_all_text(traced))
    }
    numbers = count()

    def replacement(match: re.Match[str]) -> str:
        return replacements[match[0]] if next(numbers) in to_edit else match[0]

    return _with_read_texts_edited(edit, partial(occurrence.sub, replacement))
