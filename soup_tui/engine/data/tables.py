"""Records to Arrow, without the type inference that changes values."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import pyarrow as pa

from soup_tui.engine.data.records import Record, encode, has_surrogate

# What the values of one field have in common: None (only nulls so far), a scalar's Python type,
# [item shape], {key: shape}, or _MIXED.
Shape = Any
_MIXED = "mixed"
_SCALARS = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ROWS_PER_BATCH = 4096


def to_arrow(records: Callable[[], Iterable[Record]]) -> pa.Table:
    """Read the records twice: for shape, then values. A field of mixed types becomes JSON text."""
    shape: dict[str, Shape] = {}
    for record in records():
        _widen(shape, record)
    schema = pa.schema([(key, _arrow_type(each)) for key, each in shape.items()])
    rows = ({key: _fit(value, shape[key]) for key, value in record.items()} for record in records())
    chunks = iter(lambda: list(islice(rows, _ROWS_PER_BATCH)), [])
    return pa.Table.from_batches([pa.RecordBatch.from_pylist(chunk, schema) for chunk in chunks], schema)


def _widen(shape: Shape, value: Any) -> Shape:
    if value is None or shape == _MIXED:
        return shape
    if isinstance(value, dict) and isinstance(shape, dict | None):
        shape = {} if shape is None else shape
        for key, item in value.items():
            shape[key] = _widen(shape.get(key), item)
        return shape
    if isinstance(value, list) and isinstance(shape, list | None):
        shape = shape or [None]
        for item in value:
            shape[0] = _widen(shape[0], item)
        return shape
    kind = type(value)
    if (kind is int and not -(2**63) <= value < 2**63) or (kind is str and has_surrogate(value)):
        return _MIXED
    return kind if shape in (None, kind) else _MIXED


def _is_json_text(shape: Shape) -> bool:
    return bool(shape in (_MIXED, {}))


def _arrow_type(shape: Shape) -> pa.DataType:
    if _is_json_text(shape):
        return pa.large_string()
    if isinstance(shape, dict):
        return pa.struct([(key, _arrow_type(each)) for key, each in shape.items()])
    if isinstance(shape, list):
        return pa.list_(_arrow_type(shape[0]))
    return pa.null() if shape is None else _SCALARS[shape]


def _fit(value: Any, shape: Shape) -> Any:
    if value is None:
        return None
    if _is_json_text(shape):
        return encode(value).decode()
    if isinstance(shape, dict):
        return {key: _fit(item, shape[key]) for key, item in value.items()}
    return [_fit(item, shape[0]) for item in value] if isinstance(shape, list) else value
