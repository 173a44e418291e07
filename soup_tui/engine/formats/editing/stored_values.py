"""Changes values inside a record without mutating it, and in the spelling that the record uses."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.preferences.cells import Cell
from soup_tui.engine.storage.embedded_lists import parse_if_json


def stored_like(original: Any, value: Any) -> Any:
    """Return a list or an object as text if `original` is text, in the same JSON or Python spelling."""
    if not isinstance(original, str):
        return value
    parsed = parse_if_json(original)
    if parsed == value and repr(parsed) == repr(value):
        return original
    if original != json.dumps(parsed, ensure_ascii=False):
        if original == repr(parsed):
            return repr(value)
        if original == json.dumps(parsed):
            return json.dumps(value)
        if original == json.dumps(parsed, ensure_ascii=False, separators=(",", ":")):
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return json.dumps(value, ensure_ascii=False)


def with_cell(container: Any, cell: Cell, value: Any) -> Any:
    """Return a copy of a record with the value in one cell replaced, even inside a list stored as text."""
    if len(cell) == 0:
        return value
    if isinstance(container, str):
        return stored_like(container, with_cell(parse_if_json(container), cell, value))
    changed = container.copy()
    changed[cell[0]] = with_cell(container[cell[0]], cell[1:], value) if cell[1:] else value
    return changed


def without(record: Record, *keys: str | None) -> Record:
    return {key: value for key, value in record.items() if key not in keys}


def with_texts_edited(value: Any, edit: Callable[[str], str]) -> Any:
    """Apply `edit` to every string in a value. Whatever holds no changed string stays the same object."""
    if type(value) is str:
        edited = edit(value)
        return value if edited == value else edited
    if type(value) is dict:
        fields = {key: with_texts_edited(item, edit) for key, item in value.items()}
        return value if fields == value else fields
    if type(value) is list:
        items = [with_texts_edited(item, edit) for item in value]
        return value if items == value else items
    return value


def with_texts_replaced(value: Any, changes: Mapping[str, str]) -> Any:
    """Replace each string in a value that is, as a whole, a key of `changes`."""
    return with_texts_edited(value, lambda text: changes.get(text, text))
