"""Changes the stored form of a message's parts: the items of a content list, and tool calls."""

from collections.abc import Sequence
from typing import Any

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.content_parts import read_content
from soup_tui.engine.formats.editing.comparing import is_same_part
from soup_tui.engine.formats.editing.dialect import Dialect, key_among
from soup_tui.engine.formats.editing.matching import origins
from soup_tui.engine.formats.editing.stored_values import stored_like, without
from soup_tui.engine.formats.example import Media, Part, Reasoning, Text, ToolCall, Turn
from soup_tui.engine.formats.tool_calls import read_tool_calls
from soup_tui.engine.storage.embedded_lists import parse_if_json

# The keys under which a dialect nests a call's name and arguments.
_CALL_WRAPPERS = ("function", "custom", "function_call", "tool_use", "value")
_ID_KEYS = ("call_id", "tool_use_id", "tool_call_id", "id")
_OPENAI_CALL = {"id": "", "type": "function", "function": {"name": "", "arguments": {}}}


def part_origins(old: Sequence[Part], new: Sequence[Part]) -> list[int | None]:
    def has_same_id(first: Part, second: Part) -> bool:
        return isinstance(first, ToolCall) and isinstance(second, ToolCall) and first.id == second.id

    def is_same_kind(first: Part, second: Part) -> bool:
        return type(first) is type(second) and isinstance(first, Text | Reasoning)

    return origins(old, new, is_same_part, has_same_id, is_same_kind)


def edited_call(item: Any, call: ToolCall) -> Any:
    """Return a stored call with the name, the arguments and the id of `call`."""
    if isinstance(item, str):
        return stored_like(item, edited_call(parse_if_json(item), call))
    if not isinstance(item, dict):
        return new_call(None, call)
    id_key = key_among(item, *_ID_KEYS)
    if id_key and item[id_key] is not None and str(item[id_key]) != call.id:
        item = item | {id_key: call.id} if call.id else without(item, id_key)
    wrapper = key_among(item, *_CALL_WRAPPERS)
    if wrapper and item[wrapper]:
        return item | {wrapper: edited_call(item[wrapper], call)}
    name_key = key_among(item, "name", "tool_name") or "name"
    arguments_key = key_among(item, "arguments", "parameters", "input", "args") or "arguments"
    old = item.get(arguments_key)
    is_same = repr(old) == repr(call.arguments)
    return item | {name_key: call.name, arguments_key: old if is_same else stored_like(old, call.arguments)}


def new_call(example: Any, call: ToolCall) -> Any:
    """Write a call in the way of another one in the row, or else in OpenAI's way."""
    if isinstance(example, dict):
        unknown = read_call(example).extra or {}
        item = edited_call(without(example, *unknown), call)
    else:
        item = edited_call(_OPENAI_CALL, call)
    has_id = call.id is None or read_call(item).id == call.id
    return item | ({} if has_id else {"id": call.id}) | (call.extra or {})


def read_call(item: Record) -> ToolCall:
    is_part = key_among(item, "function_call", "tool_use", "value")
    call = (read_content([item]) if is_part else read_tool_calls(item))[0]
    assert isinstance(call, ToolCall)
    return call


def edited_calls(stored: Any, calls: list[ToolCall], example: Any) -> Any:
    """Return a field of one call or a list of calls, perhaps stored as text, that holds `calls`."""
    parsed = parse_if_json(stored)
    items = parsed if isinstance(parsed, list) else [parsed] if isinstance(parsed, dict) else []
    old = read_tool_calls(items)
    edited = [
        new_call(items[0] if items else example, call)
        if index is None
        else items[index]
        if is_same_part(old[index], call)
        else edited_call(items[index], call)
        for call, index in zip(calls, part_origins(old, calls), strict=True)
    ]
    return stored_like(stored, edited[0] if isinstance(parsed, dict) and len(edited) == 1 else edited)


def edited_content(items: list[Any], parts: Sequence[Part], dialect: Dialect) -> list[Any]:
    """Return a content list that holds `parts`. Items that hold no part, such as cache points, stay."""
    read = [(item, read_content([item])) for item in items]
    old = [(item, pieces[0]) for item, pieces in read if pieces and not isinstance(pieces[0], Turn)]
    content = []
    for part, index in zip(parts, part_origins([part for _, part in old], parts), strict=True):
        if index is not None:
            content.append(edited_item(*old[index], part, dialect))
        elif not isinstance(part, Text) or part.text:
            siblings = (each for each in old if type(each[1]) is type(part))
            content.append(_new_item(part, next(siblings, dialect.part_example(type(part))), dialect))
    return content + [item for item, pieces in read if not pieces]


def edited_item(item: Any, old: Part, new: Part, dialect: Dialect) -> Any:
    """Return an item of a content list that holds the part `new` where it held `old`."""
    if is_same_part(old, new):
        return item
    if isinstance(new, ToolCall):
        return edited_call(item, new)
    if isinstance(old, Media | ToolCall) or isinstance(new, Media) or not old.text:
        return _standard_item(new)
    if not isinstance(item, dict):
        return new.text if new == Text(new.text) else _standard_item(new)
    item = _with_text(
        without(item, *((old.extra or {}).keys() - (new.extra or {}).keys())), old.text, new.text
    )
    if new.extra != old.extra:
        item |= new.extra or {}
    if isinstance(old, Text) and isinstance(new, Text) and old.train is not new.train:
        return dialect.with_flag(item, new.train)
    return item


def _with_text(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "type" else _with_text(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_text(item, old, new) for item in value]
    return new if value == old else value


def _new_item(part: Part, example: tuple[Any, Part] | None, dialect: Dialect) -> Any:
    if example is None:
        return _standard_item(part)
    item, old = example
    return new_call(item, part) if isinstance(part, ToolCall) else edited_item(item, old, part, dialect)


def _standard_item(part: Part) -> Record:
    extra = part.extra or {}
    match part:
        case Text():
            flag = {} if part.train is None else {"train": part.train}
            return {"type": "text", "text": part.text} | flag | extra
        case Reasoning():
            return {"type": "reasoning", "text": part.text} | extra
        case ToolCall():
            call_id = {"id": part.id} if part.id else {}
            return {"type": "tool_call", "name": part.name, "arguments": part.arguments} | call_id | extra
        case Media():
            return {"type": part.kind, "url": part.source} | extra
