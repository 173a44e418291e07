"""Changes one stored message so that it holds an edited turn, and writes new messages like a row's own."""

import json
from typing import Any

from msgspec.structs import replace

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.content_parts import read_content
from soup_tui.engine.formats.dialects.hermes_writing import as_tagged_text
from soup_tui.engine.formats.editing.comparing import is_same_part
from soup_tui.engine.formats.editing.dialect import Dialect, key_among
from soup_tui.engine.formats.editing.parts import edited_calls, edited_content
from soup_tui.engine.formats.editing.stored_values import without
from soup_tui.engine.formats.example import Media, Part, Reasoning, Role, Text, ToolCall, Turn
from soup_tui.engine.formats.message_writing import reasoning_signature, with_placeholders

_BARE_CALL = {"name": "", "arguments": {}}
_REASONING_BLOCK_KEYS = ("reasoning_details", "thinking_blocks")


def new_message(turn: Turn, dialect: Dialect) -> Record:
    return edited_message(dialect.blank(turn.role), Turn(turn.role, ()), turn, dialect)


def edited_message(message: Record, old: Turn, new: Turn, dialect: Dialect) -> Record:
    """Return a message that holds the turn `new` where it held `old`. Only what differs is written."""
    role_key = dialect.role_key(message) or "role"
    if old.role is not new.role:
        message = message | {role_key: dialect.speaker(new.role)}
    if len(old.parts) != len(new.parts) or not all(map(is_same_part, old.parts, new.parts)):
        message = _with_parts(message, role_key, old, new, dialect)
    if old.train is not new.train:
        message = dialect.with_flag(message, new.train)
    if old.extra != new.extra:
        changed = {
            key: value
            for key, value in new.extra.items()
            if value is not None and old.extra.get(key) != value
        }
        message = without(message, *(old.extra.keys() - new.extra.keys())) | changed
    return message


def _with_parts(message: Record, role_key: str, old: Turn, new: Turn, dialect: Dialect) -> Record:
    content_key = dialect.content_key(message) or "content"
    content = message.get(content_key)
    had_only_calls = dialect.is_call_speaker(message.get(role_key))
    if new.calls and not new.text and (had_only_calls or (not old.calls and dialect.call_speaker)):
        calls = edited_calls(content if had_only_calls else None, new.calls, _BARE_CALL)
        if not had_only_calls:
            calls = json.dumps(calls[0] if len(calls) == 1 else calls, ensure_ascii=False)
        speaker = message[role_key] if had_only_calls else dialect.call_speaker
        return _with_reasoning(message | {role_key: speaker, content_key: calls}, old, new, dialect)
    if had_only_calls:
        message = message | {role_key: dialect.speaker(new.role), content_key: ""}
        content = ""
        old = replace(old, parts=tuple(part for part in old.parts if not isinstance(part, ToolCall)))
    if dialect.has_tags and not key_among(message, "tool_calls") and not any(call.id for call in new.calls):
        is_tagged = new.role is not Role.TOOL or not old.parts or "<tool_response>" in str(content)
        if is_tagged:
            [old], [new] = as_tagged_text((old,)), as_tagged_text((new,))

    inline = _inline_kinds(content, old, new, dialect)
    parts = [part for part in new.parts if type(part) in inline]
    old_parts = [part for part in old.parts if type(part) in inline]
    if len(parts) != len(old_parts) or not all(map(is_same_part, parts, old_parts)):
        message = message | {content_key: _content(content, parts, old, dialect)}
    if Reasoning not in inline:
        message = _with_reasoning(message, old, new, dialect)
    return message if ToolCall in inline else _with_calls(message, old, new, dialect)


def _inline_kinds(content: Any, old: Turn, new: Turn, dialect: Dialect) -> set[type]:
    """Return the kinds of part that go into a message's content, and not into fields beside it."""
    kinds: set[type] = {Text, Media}
    if isinstance(content, list) and old.role is not Role.TOOL:
        kinds.update(map(type, read_content(content)))
    had = set(map(type, old.parts))
    for kind in (Reasoning, ToolCall):
        if kind not in had and any(type(part) is kind for part in new.parts) and dialect.part_example(kind):
            kinds.add(kind)
    # A field holds reasoning's text and its signature, and nothing else about it.
    extras = [part.extra for part in new.parts if isinstance(part, Reasoning) and part.extra]
    if extras and extras != [{"signature": reasoning_signature(new)}]:
        kinds.add(Reasoning)
    return kinds


def _content(content: Any, parts: list[Part], old: Turn, dialect: Dialect) -> Any:
    is_list = isinstance(content, list) and (old.role is not Role.TOOL or _has_typed_items(content))
    items = content if is_list else [content] if isinstance(content, dict) and "text" in content else None
    has_media_column = not any(isinstance(part, Media) for part in read_content(items))
    turn = Turn(old.role, tuple(parts))
    if has_media_column and not dialect.part_example(Media) and any(type(part) is Media for part in parts):
        # A single file before the text needs no placeholder to say where it goes.
        was_implicit = any(type(part) is Media for part in old.parts) and with_placeholders(old) != content
        parts = [Text(turn.text if was_implicit else with_placeholders(turn))]
    if items is None and all(type(part) is Text and not part.extra and part.train is None for part in parts):
        return "".join([part.text for part in parts if isinstance(part, Text)])
    return edited_content(items or [], parts, dialect)


def _has_typed_items(content: list[Any]) -> bool:
    return all(isinstance(item, dict) and item.get("type") == "text" for item in content)


def _with_reasoning(message: Record, old: Turn, new: Turn, dialect: Dialect) -> Record:
    if old.reasoning == new.reasoning:
        return message
    key = dialect.reasoning_key(message)
    message = without(message, *(name for name in _REASONING_BLOCK_KEYS if name not in new.extra))
    if not new.reasoning:
        return without(message, key, "reasoning_signature")
    signature = reasoning_signature(new)
    message = message | {key: new.reasoning}
    return (
        message | {"reasoning_signature": signature} if signature else without(message, "reasoning_signature")
    )


def _with_calls(message: Record, old: Turn, new: Turn, dialect: Dialect) -> Record:
    if repr(old.calls) == repr(new.calls):
        return message
    key = key_among(message, "tool_calls", "function_call", "function_calls") or "tool_calls"
    if not new.calls:
        return without(message, key)
    return message | {key: edited_calls(message.get(key) or None, new.calls, dialect.call_example)}
