"""Replaces, strips and fills text, in the messages of an example or in named columns."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import regex
from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import map_texts
from soup_tui.engine.formats.editing.texts import pieces_of
from soup_tui.engine.formats.example import Example, Part, Reasoning, Role, Text, ToolCall, Turn, Turns
from soup_tui.engine.transforms.options import Changes, named_values
from soup_tui.engine.transforms.reasoning import THINK_BLOCK

TextEdit = Callable[[str], str]

_TIMEOUT_SECONDS = 5
# A string in JSON text, and the colon after it if it is a key.
_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?')
# The values of these keys give a message its structure, and are not its text.
_STRUCTURAL_KEYS = frozenset(("role", "from", "type"))


def text_edit(changes: Changes) -> TextEdit | None:
    """Return the function that makes the changes to one text, or None if they change no text."""
    edits: list[TextEdit] = []
    if changes.replace and not changes.regex and not changes.ignore_case:
        edits.append(methodcaller("replace", changes.replace, changes.with_))
    elif changes.replace:
        replacement = changes.with_ if changes.regex else changes.with_.replace("\\", "\\\\")
        edits.append(partial(_replace, _pattern(changes.replace, changes), replacement))
    if changes.strip:
        edits.append(partial(_strip, _pattern(changes.strip, changes)))
    if changes.fill:
        edits.append(_placeholder_filler(named_values(changes.fill, "fill")))
    if len(edits) > 1:
        return partial(_in_turn, edits)
    return edits[0] if edits else None


def _in_turn(edits: Sequence[TextEdit], text: str) -> str:
    for edit in edits:
        text = edit(text)
    return text


def _pattern(text: str, changes: Changes) -> "regex.Pattern[str]":
    """Compile with the `regex` module, which unlike `re` can match with a timeout."""
    try:
        return regex.compile(
            text if changes.regex else regex.escape(text), regex.IGNORECASE if changes.ignore_case else 0
        )
    except (regex.error, RecursionError, OverflowError) as error:
        raise InputError(f"The pattern is not a regular expression: {error}.") from None


def _too_slow() -> InputError:
    return InputError("The pattern takes too long on one row. Avoid nested quantifiers, such as (a+)+.")


def _replace(pattern: "regex.Pattern[str]", replacement: str, text: str) -> str:
    try:
        return str(pattern.sub(replacement, text, timeout=_TIMEOUT_SECONDS))
    except TimeoutError:
        raise _too_slow() from None
    except (regex.error, IndexError) as error:
        raise InputError(
            f"The replacement cannot be used: {error}. Write \\1 for a group, and \\\\ for a backslash."
        ) from None


def _strip(pattern: "regex.Pattern[str]", text: str) -> str:
    """Remove each match, and the space or the line break that it would leave doubled or at either end."""
    try:
        spans = [match.span() for match in pattern.finditer(text, timeout=_TIMEOUT_SECONDS) if match[0]]
    except TimeoutError:
        raise _too_slow() from None
    if not spans:
        return text
    kept = text[: spans[0][0]]
    for (_, start), (stop, _) in zip(spans, [*spans[1:], (len(text), 0)], strict=True):
        following = text[start:stop]
        if not kept.strip():
            kept = re.sub(r"\A\s*\n|\A[ \t]+", "", following)
        elif kept.endswith("\n"):
            blank_lines = 2 if kept.endswith("\n\n") else 1
            kept += re.sub(rf"\A[ \t]*\n{{0,{blank_lines}}}", "", following)
        elif kept.endswith(" ") and following[:1] in (*" \n.,;:!?",):
            kept = kept[:-1] + following
        else:
            kept += following
    return kept.rstrip() if not text[spans[-1][1] :].strip() else kept


def _placeholder_filler(values: dict[str, str]) -> TextEdit:
    """A bare name stands for {{name}} only, since code and formulas are full of single braces."""
    patterns = [
        rf"(?i:\{{\{{\s*{re.escape(name)}\s*\}}\}})" if re.fullmatch(r"[\w .-]+", name) else re.escape(name)
        for name in values
    ]
    any_placeholder = re.compile("|".join(f"({pattern})" for pattern in patterns))
    return partial(any_placeholder.sub, partial(_value_for, list(values.values())))


def _value_for(values: list[str], placeholder: re.Match[str]) -> str:
    assert placeholder.lastindex
    return values[placeholder.lastindex - 1]


def edit_messages(edit: TextEdit, roles: Collection[str], example: Example) -> Example:
    """Edit the messages of these roles, or all. An assistant's include its reasoning and its calls."""
    turns = _edit_turns(edit, roles, example.turns)
    chosen = _edit_turns(edit, () if "chosen" in roles else roles, example.chosen)
    rejected = _edit_turns(edit, () if "rejected" in roles else roles, example.rejected)
    if turns is example.turns and chosen is example.chosen and rejected is example.rejected:
        return example
    if turns and turns[0].role is Role.SYSTEM and example.turns[0].text and not turns[0].text:
        turns = turns[1:]  # Nothing is left of the system prompt.
    return replace(example, turns=turns, chosen=chosen, rejected=rejected)


def _edit_turns(edit: TextEdit, roles: Collection[str], turns: Turns) -> Turns:
    edited = turns
    for index, turn in enumerate(turns):
        is_whole = not roles or turn.role in roles
        if not is_whole and not (turn.role is Role.ASSISTANT and "reasoning" in roles):
            continue
        edit_part = _edit_part if is_whole else _edit_reasoning
        edit_text = partial(_edit_result, edit) if turn.role is Role.TOOL else edit
        parts = tuple([edit_part(edit_text, part) for part in turn.parts])
        if parts != turn.parts:
            edited = (*edited[:index], Turn(turn.role, parts, turn.train, turn.extra), *edited[index + 1 :])
    return edited


def _edit_reasoning(edit: TextEdit, part: Part) -> Part:
    if isinstance(part, Text) and (block := THINK_BLOCK.match(part.text)):
        start, stop = block.span(block.lastindex or 0)
        return replace(part, text=part.text[:start] + edit(part.text[start:stop]) + part.text[stop:])
    return _edit_part(edit, part) if isinstance(part, Reasoning) else part


def _edit_result(edit: TextEdit, text: str) -> str:
    """Edit a tool's result. If it is JSON, only its texts change, so that it stays JSON with its keys."""
    if not text.lstrip().startswith(("{", "[")):
        return edit(text)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return edit(text)

    def edit_string(string: re.Match[str]) -> str:
        old = json.loads(string[1])
        new = old if string[2] else edit(old)
        return string[0] if new == old else json.dumps(new, ensure_ascii=False)

    return _JSON_STRING.sub(edit_string, text)


def _edit_part(edit: TextEdit, part: Part) -> Part:
    if isinstance(part, Text) and part.input_at:
        # Alpaca's instruction and input are separate columns, which no match may span.
        instruction, context = map(edit, pieces_of(part))
        prefix = f"{instruction}\n" if instruction and context else instruction
        return replace(part, text=prefix + context, input_at=len(prefix) if context else None)
    if isinstance(part, Text | Reasoning):
        text = edit(part.text)
        return part if text == part.text else replace(part, text=text)
    if isinstance(part, ToolCall):
        return replace(part, arguments=map_texts(part.arguments, edit))
    return part


def edit_value(edit: TextEdit, value: Any) -> Any:
    """Edit every text in a column's value, except the roles and types of any messages."""
    if isinstance(value, dict):
        is_message = not {"content", "value", "text", "function"}.isdisjoint(value)
        return {
            key: item if is_message and key in _STRUCTURAL_KEYS else edit_value(edit, item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [edit_value(edit, item) for item in value]
    return edit(value) if isinstance(value, str) else value
