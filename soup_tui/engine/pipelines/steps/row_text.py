"""A row's conversation and fields as plain text, for a prompt, whatever the row's format is."""

import json
from collections.abc import Callable
from contextlib import suppress

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Example, Kind, Media, Role, Text, ToolCall, Turn, Turns
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.message_reading import read_turns
from soup_tui.engine.storage.embedded_lists import embedded_messages

_KINDS_WITH_SIDES = (Kind.PREFERENCE, Kind.EMBEDDING, Kind.CANDIDATES)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _turn_text(turn: Turn) -> str:
    """A turn's text, calls and media. Its reasoning is not part of what the other side sees."""
    pieces = []
    for part in turn.parts:
        if isinstance(part, Text):
            pieces.append(part.text)
        elif isinstance(part, ToolCall):
            pieces.append(f"\n[calls {part.name} with {_json(part.arguments)}]")
        elif isinstance(part, Media):
            pieces.append(f"[{part.kind}]")
    text = "".join(pieces)
    return text.lstrip("\n") if turn.calls else text


def _with_roles(turns: Turns) -> list[str]:
    return [f"{turn.role}: {_turn_text(turn)}" for turn in turns]


def _transcript(turns: Turns) -> str:
    """The turns as paragraphs, which are labelled with their roles if there is more than one role."""
    has_one_role = len({turn.role for turn in turns}) == 1
    return "\n\n".join(map(_turn_text, turns) if has_one_role else _with_roles(turns))


def _with_context(example: Example, turns: Turns) -> str:
    """The turns, after the tools and documents that the row gives the model along with them."""
    context = {"tools": example.tools, "documents": example.documents}
    paragraphs = [f"{name}: {_json(value)}" for name, value in context.items() if value]
    return "\n\n".join([*paragraphs, *_with_roles(turns)]) if paragraphs else _transcript(turns)


def prompt_turns(example: Example) -> Turns:
    """All that the row's reply answers. In a conversation that still awaits a reply, that is every turn."""
    is_unfinished = bool(example.turns) and example.turns[-1].role is not Role.ASSISTANT
    if example.kind in _KINDS_WITH_SIDES or is_unfinished:
        return example.turns
    return example.prompt_and_replies()[0]


def _reply_turns(example: Example) -> Turns:
    if example.kind is Kind.PREFERENCE:
        return example.chosen
    return example.turns[len(prompt_turns(example)) :]


def _prompt(example: Example) -> str | None:
    turns = prompt_turns(example)
    return _with_context(example, turns) if turns else None


def _side(turns: Turns) -> str | None:
    return _transcript(turns) if turns else None


def _last_user_message(example: Example) -> str | None:
    return next((_turn_text(turn) for turn in reversed(example.turns) if turn.role is Role.USER), None)


# The placeholders that work in any format. None means that the row has no such part.
STANDARD_FIELDS: dict[str, Callable[[Example], str | None]] = {
    "prompt": _prompt,
    "reply": lambda example: _side(_reply_turns(example)),
    "chosen": lambda example: _side(example.chosen),
    "rejected": lambda example: _side(example.rejected),
    "conversation": lambda example: _with_context(example, prompt_turns(example) + _reply_turns(example)),
    "text": lambda example: _prompt(example) or _transcript(example.turns) or None,
    "last_user_message": _last_user_message,
    "system": lambda example: example.text_of(Role.SYSTEM),
    "tools": lambda example: _json(example.tools) if example.tools else "",
    "reasoning": lambda example: "".join(turn.reasoning for turn in _reply_turns(example)) or None,
    "reference": lambda example: example.reference,
}


def as_text(value: object, *, with_roles: bool = True) -> str:
    """A field's value as text. Messages become a transcript, and any other list or object becomes JSON."""
    items = embedded_messages(value) if isinstance(value, str) else value
    if isinstance(items, dict):
        items = [items]
    if isinstance(items, list) and items and all(isinstance(item, dict) for item in items):
        if all(map(_is_text_part, items)):
            return "".join(part["text"] for part in items)
        with suppress(RowError):
            turns = read_turns(items, "the field")
            return _transcript(turns) if with_roles else "\n\n".join(map(_turn_text, turns))
    return value if isinstance(value, str) else _json(value)


def _is_text_part(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") == "text" and isinstance(value.get("text"), str)


def means_standard_field(row: Row, name: str) -> bool:
    """Whether a name stands for a part of the row's conversation, rather than for a field of that name.

    A field that the row's format does not read, such as one that an earlier step added, keeps its name.
    """
    example = row.example
    if name not in STANDARD_FIELDS or example is None:
        return False
    own_value = lookup(row.record, name)
    if own_value is None or name in dict(row.reader.mapping):
        return True
    if name == "text":
        return False
    if name not in map(plain_name, example.extra):
        return True
    # Datasets such as UltraChat repeat the first message in a column beside the conversation.
    user_texts = (turn.text.strip() for turn in example.turns if turn.role is Role.USER)
    return name == "prompt" and as_text(own_value).strip() in user_texts


def field_text(row: Row, name: str) -> str | None:
    """The text that a placeholder stands for in this row, or None if the row has no such field."""
    if row.example and means_standard_field(row, name):
        text = STANDARD_FIELDS[name](row.example)
        if text is not None:
            return text
    value = lookup(row.record, name)
    if value is None and (column := dict(row.reader.mapping).get(name)):
        value = lookup(row.record, column)
    if value is None:
        return _json(row.record) if name == "row" else None
    return as_text(value)
