"""Changes what a record keeps beside its turns: the system prompt's column, the tools, and other fields."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.system_prompt import SYSTEM_COLUMNS
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.stored_values import stored_like, with_texts_replaced, without
from soup_tui.engine.formats.example import Example, Role, Turn
from soup_tui.engine.formats.parameter_lists import with_json_schema
from soup_tui.engine.formats.tool_definitions import read_tool_definitions
from soup_tui.engine.storage.embedded_lists import embedded_messages, parse_if_json


def system_turn(example: Example) -> Turn | None:
    return example.turns[0] if example.turns and example.turns[0].role is Role.SYSTEM else None


def system_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the record with its system prompt changed, unless that is or belongs among its messages."""
    record = edit.record
    old, new = system_turn(edit.before), system_turn(edit.after)
    key = edit.column_for("system", *SYSTEM_COLUMNS, "instructions")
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
        yield record | {dict(edit.reader.mapping).get("system", "system"): new.text}


def _holds_messages(value: Any) -> bool:
    if isinstance(value, str):
        return embedded_messages(value) is not None
    if isinstance(value, dict):
        return "messages" in value
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict) and "name" not in value[0]


def tools_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the record with a column that holds the new tools."""
    record = edit.record
    key = edit.column_for("tools", "tools", "functions")
    if key is None:
        yield record | {"tools": list(edit.after.tools)}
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
    is_bare = bool(items) and all(isinstance(item, dict) and "name" in item for item in items)

    def written(tool: Record) -> Any:
        for read, item in known:
            if read == (tool,) or tuple(map(with_json_schema, read)) == (tool,):
                return item
        bare = tool.get("function")
        return bare if is_bare and isinstance(bare, dict) and read_tool_definitions(bare) == (tool,) else tool

    return stored_like(stored, list(map(written, tools)))


def with_other_fields(edit: RowEdit) -> Record:
    """Return the record with the changes that were made to the example's other fields."""
    old, new = edit.before.extra, edit.after.extra
    changed = {key: value for key, value in new.items() if key not in old or old[key] is not value}
    return without(edit.record, *(old.keys() - new.keys())) | changed
