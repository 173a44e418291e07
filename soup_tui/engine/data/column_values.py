"""Converts the values of a saved column to one of its four types: integers, floats, booleans or text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import polars

ColumnValues: TypeAlias = "polars.Series | NDArray[Any] | Sequence[float | bool | str | None]"

# Beyond this, a 32-bit float does not hold every whole number.
_FLOAT32_WHOLE_NUMBERS = 2**24


def as_series(values: ColumnValues) -> "polars.Series":
    """Return the values as a series. A number that is not finite becomes null."""
    import polars

    if isinstance(values, polars.Series):
        series = values
    elif isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        series = polars.Series(values)
    else:
        series = _from_objects([value.item() if isinstance(value, np.generic) else value for value in values])
    if series.dtype.is_integer():
        return series.cast(polars.Int64)
    if series.dtype.is_numeric() or series.dtype == polars.Null:
        return _readable_floats(series.cast(polars.Float64))
    return series if series.dtype == polars.Boolean else series.cast(polars.String)


def as_texts(texts: ColumnValues) -> "polars.Series":
    """Return reasons or quotes as a series, in which an empty text is null."""
    import polars

    return as_series(texts).cast(polars.String).replace("", None)


def _from_objects(values: list[Any]) -> "polars.Series":
    import polars

    present = [value for value in values if value is not None]
    if all(isinstance(value, str) for value in present):
        # Parquet cannot hold a lone surrogate, which JSON can.
        texts = [value and value.encode(errors="replace").decode() for value in values]
        return polars.Series(texts, dtype=polars.String if present else polars.Null)
    types = set(map(type, present))
    if types == {bool}:
        return polars.Series(values, dtype=polars.Boolean)
    if types == {int} and all(abs(value) < 2**63 for value in present):
        return polars.Series(values, dtype=polars.Int64)
    if types <= {int, float}:
        return polars.Series([None if value is None else float(value) for value in values])
    raise TypeError("A column's values must be all numbers, all booleans or all text.")


def _readable_floats(floats: "polars.Series") -> "polars.Series":
    """Give numbers that were computed in 32 bits their shortest spelling: 0.1, and not 0.10000000149."""
    import polars

    floats = floats.set(~floats.is_finite().fill_null(True), None)
    narrow = floats.cast(polars.Float32)
    were_narrow = ((narrow.cast(polars.Float64) == floats) & (floats.abs() < _FLOAT32_WHOLE_NUMBERS)).all()
    return narrow.cast(polars.String).cast(polars.Float64) if were_narrow else floats
