"""Renames, sets, computes and drops the columns of records. A dotted name reaches into an object."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.bulk_batches import NOT_TRANSFORMED
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.query.columns import Columns

# Stands for the value of a column that a record does not have.
ABSENT: Any = object()


def _key_for(record: Record, name: str) -> str | None:
    """Return the record's own spelling of a column's name."""
    if name in record:
        return name
    return next((key for key in record if plain_name(key) == plain_name(name)), None)


def updated(record: Record, name: str, update: Callable[[Any], Any]) -> Record:
    """Return the record with a column's value passed through `update`. Either value may be ABSENT."""
    key = _key_for(record, name)
    outer, dot, inner = name.partition(".")
    if key is None and dot and (outer_key := _key_for(record, outer)):
        if isinstance(record[outer_key], dict):
            return record | {outer_key: updated(record[outer_key], inner, update)}
        if record[outer_key] is None:
            return record | {outer_key: updated({}, inner, update) or None}
        raise RowError(NOT_TRANSFORMED, f"{outer_key} is not an object, so it has no {inner}")
    value = update(ABSENT if key is None else record[key])
    if value is ABSENT:
        return {other: item for other, item in record.items() if other != key}
    if key is None and dot:
        return record | {outer: updated({}, inner, lambda _: value)}
    return record | {key or name: value}


def set_columns(values: Mapping[str, Any], record: Record) -> Record:
    for name, value in values.items():
        record = updated(record, name, lambda _, value=value: value)  # type: ignore[misc]
    return record


def drop_columns(names: Iterable[str], record: Record) -> Record:
    return set_columns(dict.fromkeys(names, ABSENT), record)


def rename_columns(new_names: Mapping[str, str], record: Record) -> Record:
    """Rename all at once, so that two columns can exchange their names. Each keeps its place."""
    by_key = {key: new for old, new in new_names.items() if (key := _key_for(record, old))}
    renamed: Record = {}
    for key, value in record.items():
        name = by_key.get(key, key)
        if renamed.get(name) is None:
            renamed[name] = value
        elif value is not None:
            raise RowError(NOT_TRANSFORMED, f"it has a column {name} already, which would be lost")
    return renamed


def parse_value(text: str) -> Any:
    """Return the JSON value that a text spells, or else the text. 007 and 1.10 stay text."""
    try:
        value = json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text
    is_exact = not isinstance(value, int | float) or json.dumps(value) == text
    return value if is_exact else text


def computed_values(expression: str, columns: Columns, batch: Batch, rows: list[Row]) -> Iterator[Any]:
    """Yield the value of an SQL expression for each row."""
    from soup_tui.engine.query.sql import evaluate, parse

    values = columns.for_batch(batch).read(batch, rows)
    if parse(expression).meta.is_column():
        # SQL would turn a list of messages, or a column of mixed types, into text.
        [copied] = values.values()
        return iter(copied)
    return map(_as_json, evaluate(expression, values, len(rows)).to_list())


def _as_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_json, value))
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
