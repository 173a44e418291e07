"""Parses SQL expressions and evaluates them over a batch's columns, with polars."""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.query.columns import TypedValues

# Matches a quoted string or name, a dotted path such as meta.source, or the start of a function call.
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|(?P<path>[^\W\d]\w*(?:\.\w+)+)|(?P<call>\w+)\s*\(""")
_LIST_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[()\[\],]""")
_BRACKETS = {"(": 1, "[": 1, ")": -1, "]": -1}
# Aggregate and window functions. Rows come a batch at a time, so an average would be only that of a batch.
_AGGREGATE = re.compile(
    r"avg|sum|count|min|max|median|first|last|stddev\w*|stdev\w*|var\w*|quantile\w*|corr|covar\w*|over|rank|dense_rank"
    r"|row_number|lag|lead|first_value|last_value|array_agg|string_agg",
    re.IGNORECASE,
)
# The name of the result's column, which no field is likely to have.
_RESULT = " "
# The number of types that `_typed_columns` yields.
_TYPINGS = 4


def _rewrite_token(token: re.Match[str]) -> str:
    function = token["call"]
    if function and _AGGREGATE.fullmatch(function):
        raise InputError(
            f"An expression is evaluated for one row at a time, so it cannot use {function.upper()}. "
            f"Compare with a fixed value instead, which {command_name('data group')} can compute."
        )
    # Quotes make a dotted path one column name, which SQL would otherwise read as table.column.
    return f'"{token[0]}"' if token["path"] else token[0]


def _without_surrogates(text: str) -> str:
    """Replaces lone surrogates, which polars refuses, in the same way in expressions and in values."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def parse(text: str) -> pl.Expr:
    text = _without_surrogates(text)
    try:
        # The brackets make any text after the expression an error. Without them, polars would ignore it.
        return pl.sql_expr(f"({_TOKEN.sub(_rewrite_token, text)}\n)")
    except pl.exceptions.PolarsError as error:
        cause = re.sub(r" at Line:.*|^sql parser error: ", "", first_line(error))
        raise InputError(f"This is not an SQL expression: {cause}. Write one such as turns > 2.") from None


def _punctuation(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yields each bracket, comma and quoted text, with the number of brackets that are open after it."""
    depth = 0
    for token in _LIST_TOKEN.finditer(text):
        depth += _BRACKETS.get(token[0], 0)
        yield token, depth


def split_at_commas(text: str) -> list[str]:
    """Splits a list of expressions at the commas that are outside brackets and quotes."""
    commas = [token.start() for token, depth in _punctuation(text) if token[0] == "," and not depth]
    items = (text[start + 1 : stop].strip() for start, stop in pairwise([-1, *commas, len(text)]))
    return list(filter(None, items))


def is_balanced(text: str) -> bool:
    """Tells whether no bracket is closed before it has been opened."""
    return all(depth >= 0 for _, depth in _punctuation(text))


def depends_on_place(text: str) -> bool:
    """Tells whether an expression uses the row number or file name, and so cannot apply to another file."""
    return any(name.lower().removeprefix("_") in ("row", "file") for name in parse(text).meta.root_names())


def as_number(value: Any) -> float | None:
    """Converts a JSON value to a float, or returns None if it is neither a number nor the text of one."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _as_text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _without_surrogates(text)


def _text_column(values: list[Any]) -> pl.Series:
    return pl.Series(list(map(_as_text, values)), dtype=pl.String)


def _native_column(values: list[Any]) -> pl.Series:
    """Builds a column of the values' own type, or of text if their types are mixed."""
    if isinstance(values, TypedValues):
        return pl.Series(values, dtype=values.dtype)
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pl.Series(values, dtype=pl.Null)
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if types == {list}:
        lists = [value and list(map(_as_text, value)) for value in values]
        return pl.Series(lists, dtype=pl.List(pl.String))
    if types == {int} and all(value is None or abs(value) < 2**63 for value in values):
        return pl.Series(values, dtype=pl.Int64)
    if types <= {int, float}:
        return pl.Series(list(map(as_number, values)), dtype=pl.Float64)
    return _text_column(values)


def _numeric_column(values: list[Any]) -> pl.Series | None:
    """Builds a column of floats if at least half of the values that are not blank read as numbers."""
    if set(map(type, values)) <= {bool, list, dict, type(None)}:
        return None
    numbers = list(map(as_number, values))
    numeric = len(numbers) - numbers.count(None)
    filled = sum(value not in (None, "") for value in values)
    return pl.Series(numbers, dtype=pl.Float64) if 2 * numeric >= filled else None


def _typed_columns(values: list[Any]) -> Iterator[pl.Series]:
    """Yields a column in the types to try: its own, then numbers where that makes sense, and then text.

    A CSV file's numbers are text, and an id may be either, so only the expression shows which is meant.
    """
    native = _native_column(values)
    yield native
    if native.dtype == pl.String:
        numeric = _numeric_column(values)
        yield native if numeric is None else numeric
    elif native.dtype == pl.Null:
        yield _text_column(values)
    else:
        yield native
    yield _text_column(values)
    # A field may have no value in a whole batch, and functions of numbers refuse both null and text.
    yield native.cast(pl.Float64) if native.dtype == pl.Null else native


def evaluate(text: str, columns: dict[str, list[Any]], rows: int) -> pl.Series:
    """Evaluates an expression for each row. If it fails, it is tried again with other column types."""
    expression = parse(text)
    typings = {name: _typed_columns(columns[name]) for name in expression.meta.root_names()}
    failures = []
    for _ in range(_TYPINGS):
        # The placeholder column gives the frame its height, even if the expression uses no column.
        frame = pl.DataFrame({_RESULT: range(rows)} | {name: next(typed) for name, typed in typings.items()})
        try:
            result = frame.with_columns(expression.alias(_RESULT)).get_column(_RESULT)
        except pl.exceptions.PolarsError as error:
            failures.append(first_line(error))
        else:
            # polars reads a literal such as 0.1 as a decimal, which JSON has no type for.
            return result.cast(pl.Float64) if result.dtype.is_decimal() else result
    raise InputError(f"{text} cannot be evaluated: {failures[0]}. Check the types of its columns and values.")


def evaluate_condition(text: str, columns: dict[str, list[Any]], rows: int) -> NDArray[np.bool_]:
    """Evaluates a WHERE condition for each row. As in SQL, NULL counts as false."""
    result = evaluate(text, columns, rows)
    if result.dtype.is_numeric() or result.dtype == pl.String:
        raise InputError(f"{text} is not a condition. Compare it with something, as in length > 100.")
    return result.cast(bool).fill_null(False).to_numpy()
