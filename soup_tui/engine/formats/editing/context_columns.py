"""Changes what a record keeps beside its turns: the system prompt's column, the tools, and other fields."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.system_prompt import SYSTEM_COLUMNS
from soup_tui.engine.formats.editing.dialect import key_among
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.stored_values import stored_like, with_cell, with_texts_replaced, without
from soup_tui.engine.formats.example import Example, Role, Turn
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.message_reading import read_simple_message
from soup_tui.engine.formats.parameter_lists import with_json_schema
from soup_tui.engine.formats.tool_definitions import read_tool_definitions, tool_name
from soup_tui.engine.storage.embedded_lists import embedded_messages, parse_if_json

_MESSAGE_KEYS = frozenset(("role", "from", "content", "human"))
# The columns with an object that holds the tools: Bedrock's, and that of OpenAI's pairs.
_TOOL_HOLDERS = ("toolconfig", "tool_config", "input")


def system_turn(example: Example) -> Turn | None:
    return example.turns[0] if example.turns and example.turns[0].role is Role.SYSTEM else None


def system_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the record with its system prompt changed, if it has a column or is a plain message."""
    record = edit.record
    old, new = system_turn(edit.before), system_turn(edit.after)
    key = edit.column_for("system", *SYSTEM_COLUMNS, "instructions")
    if key is None and (old is None or new is None) and (columns := _with_system_message(edit, new)):
        yield record | columns
    if new is None:
        if key:
            yield without(record, key)
    elif key:
        if old and not isinstance(record[key], str):
            yield record | {key: with_texts_replaced(record[key], {old.text: new.text})}
        yield record | {key: new.text}
        yield without(record, key)
    elif old is None and isinstance(record.get("contents"), list):
        yield {"systemInstruction": {"parts": [{"text": new.text}]}} | record
    elif old is None and not any(_holds_messages(record[column]) for column in edit.read_columns()):
        mapped = dict(edit.reader.mapping)
        if "messages" not in mapped:
            yield record | {mapped.get("system", "system"): new.text}


def _with_system_message(edit: RowEdit, system: Turn | None) -> Record:
    """Return the columns of plain messages with a system message added, or without theirs if it is None.

    This is the commonest bulk edit, and several times quicker than finding the row's layout.
    """
    columns = {}
    for key in edit.read_columns():
        messages = edit.record[key]
        first = read_simple_message(messages[0]) if isinstance(messages, list) and messages else None
        if first and system is None and first.role is Role.SYSTEM:
            columns[key] = messages[1:]
        elif first and system and first.role is Role.USER and plain_name(key) != "history":
            message = {name: "system" if name in ("role", "from") else system.text for name in messages[0]}
            columns[key] = [message, *messages]
    return columns


def _holds_messages(value: Any) -> bool:
    if isinstance(value, str):
        return embedded_messages(value) is not None
    if isinstance(value, dict):
        return "messages" in value
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and not _MESSAGE_KEYS.isdisjoint(map(plain_name, first))


def tools_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the record with a column that holds the new tools."""
    record = edit.record
    key = edit.column_for("tools", "tools", "functions")
    if key is None:
        yield record | {"tools": list(edit.after.tools)}
        holder = edit.column_for("tools", *_TOOL_HOLDERS) or ""
        stored = parse_if_json(record.get(holder))
        if isinstance(stored, dict):
            yield with_cell(record, (holder, "tools"), edited_tools(stored.get("tools"), edit.after.tools))
            yield without(record, holder)
        return
    if not edit.after.tools:
        yield without(record, key)
    with suppress(RowError):
        yield record | {key: edited_tools(record[key], edit.after.tools)}


def edited_tools(stored: Any, tools: tuple[Record, ...]) -> Any:
    """Return a stored list of tools that holds `tools`. Those that it had stay as they were written."""
    parsed = parse_if_json(stored) or []
    items = parsed if isinstance(parsed, list) else [parsed]
    known = [(read_tool_definitions(item), item) for item in items]

    def written(tool: Record) -> Any:
        for read, item in known:
            if read == (tool,) or tuple(map(with_json_schema, read)) == (tool,):
                return item
        spelled = _tool_like(items[0], tool["function"]) if items and tool_name(tool) else None
        return spelled if spelled and read_tool_definitions(spelled) == (tool,) else tool

    return stored_like(stored, list(map(written, tools)))


def _tool_like(example: Any, function: Record) -> Record | None:
    """Write a function's definition in the dialect of another, unless that is OpenAI's."""
    if not isinstance(example, dict):
        return None
    described = without(function, "parameters")
    schema = function.get("parameters")
    if key := key_among(example, "function_declarations"):
        return {key: [function]}
    if key := key_among(example, "tool_spec"):
        return {key: described | {"inputSchema": {"json": schema}}}
    if "input_schema" in example:
        return described | {"input_schema": schema}
    if "name" in example:
        return {"type": "function"} | function if example.get("type") == "function" else function
    return None


def with_other_fields(edit: RowEdit) -> Record:
    """Return the record with the changes that were made to the example's other fields."""
    old, new = edit.before.extra, edit.after.extra
    changed = {key: value for key, value in new.items() if key not in old or old[key] is not value}
    return without(edit.record, *(old.keys() - new.keys())) | changed
