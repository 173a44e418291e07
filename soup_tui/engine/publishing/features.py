"""Works out the `features` of a card: a type for each column that holds for every row.

Without them, `datasets` takes the types from the start of the first file, and fails on a row that differs.
"""

from functools import reduce
from typing import NamedTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.privacy.scrubbing import scrubbed

# A dtype's name, a list that holds its items' type, or a struct's types by key.
ColumnType = str | list["ColumnType"] | dict[str, "ColumnType"]
_NULL = "null"
_JSON = "json"
_DTYPES = {type(None): _NULL, str: "string", bool: "bool", int: "int64", float: "float64"}
_MAX_LEVELS = 16
_MAX_STRUCT_KEYS = 256
_MAX_INT64 = 2**63 - 1


class Columns(NamedTuple):
    """The columns of some rows, and how many of the rows could not be read."""

    types: dict[str, ColumnType]
    broken_rows: int = 0

    def joined(self, other: "Columns") -> "Columns":
        types = self.types | {
            name: _common_type(self.types.get(name, _NULL), each) for name, each in other.types.items()
        }
        return Columns(types, self.broken_rows + other.broken_rows)


def columns_of(data: Dataset, progress: Progress) -> Columns:
    return reduce(Columns.joined, data.map(_batch_columns, "reading columns", progress), Columns({}))


def _batch_columns(batch: Batch) -> Columns:
    types: dict[str, ColumnType] = {}
    broken_rows = 0
    for row in batch:
        broken_rows += row.record is None
        for name, value in (row.record or {}).items():
            types[name] = _common_type(types.get(name, _NULL), _type_of(value))
    return Columns(types, broken_rows)


def _type_of(value: object, level: int = 0) -> ColumnType:
    if level > _MAX_LEVELS:
        return _JSON
    if isinstance(value, list):
        item_type: ColumnType = _NULL
        for item in value:
            item_type = _common_type(item_type, _type_of(item, level + 1))
        return [item_type]
    if isinstance(value, dict) and 0 < len(value) <= _MAX_STRUCT_KEYS:
        return {key: _type_of(item, level + 1) for key, item in value.items()}
    if isinstance(value, int) and abs(value) > _MAX_INT64:
        return "float64"
    return _DTYPES.get(type(value), _JSON)


def _common_type(first: ColumnType, second: ColumnType) -> ColumnType:
    """Widen two types as `datasets` does within one block of rows."""
    if second in (first, _NULL):
        return first
    if first == _NULL:
        return second
    if isinstance(first, list) and isinstance(second, list):
        return [_common_type(first[0], second[0])]
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return {key: _common_type(first[key], second[key]) for key in first}
    are_numbers = all(each in ("int64", "float64") for each in (first, second))
    return "float64" if are_numbers else _JSON


def is_publishable(name: str) -> bool:
    """Whether a card may spell out this name of a column or a file, as its metadata must."""
    return name.isprintable() and scrubbed(name) == name


def as_features(types: dict[str, ColumnType]) -> list[dict[str, object]]:
    """Return the types in the form that a card's `dataset_info` has."""
    return [{"name": name, **_as_feature(each)} for name, each in types.items()]


def _as_feature(column_type: ColumnType) -> dict[str, object]:
    if isinstance(column_type, list):
        item = _as_feature(column_type[0])
        return {"list": item.get("dtype") or item.get("struct") or item}
    if isinstance(column_type, dict):
        can_be_named = all(key and is_publishable(key) for key in column_type)
        return {"struct": as_features(column_type)} if can_be_named else {"dtype": _JSON}
    return {"dtype": column_type}
