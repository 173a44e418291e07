"""The columns that a query can use: a row's fields, values derived from it, and those stored beside it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import DERIVED, FILE, TAGS
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.data.stored_columns import StoredColumns
from soup_tui.engine.formats.column_mapping import lookup

if TYPE_CHECKING:
    import polars

_SQL_KEYWORD = re.compile(
    "all|and|array|case|date|end|false|from|group|in|interval|is|like|not|null|or|order|select|time|timestamp"
    "|true|user|where"
)


class TypedValues(list[Any]):
    """The values of a stored column. Its type is known even in a batch in which no row has a value."""

    def __init__(self, values: Iterable[Any], dtype: "polars.DataType") -> None:
        super().__init__(values)
        self.dtype = dtype


def column_names(data: Dataset) -> list[str]:
    """Lists every column. A computed column gets a leading underscore if a field has the same name."""
    fields = data.columns
    taken = {name.lower() for name in fields}
    computed = (*DERIVED, FILE, *StoredColumns(data).names)
    return [*fields, *(f"_{name}" if name in taken else name for name in computed)]


@dataclass(frozen=True)
class Columns:
    """The columns that a query uses, with all that a worker process needs to read them from a batch."""

    # Maps a name as the query spells it to the computed column that it means.
    computed: dict[str, str]
    fields: tuple[str, ...]
    # The stored columns by position. After `for_batch`, `in_batch` has one batch's part of them instead.
    stored: "dict[str, polars.Series]" = field(default_factory=dict)
    in_batch: dict[str, TypedValues] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset, names: Iterable[str]) -> "Columns":
        data.journal.refresh()
        field_names = {name.lower() for name in data.columns}
        stored_columns = StoredColumns(data)
        computed = {}
        fields = []
        for name in dict.fromkeys(names):
            column = name.lower().removeprefix("_")
            if name.lower() not in field_names and column in (*DERIVED, FILE, *stored_columns.names):
                computed[name] = column
            else:
                fields.append(name)
        wanted = set(computed.values()).intersection(stored_columns.names)
        return cls(
            computed, tuple(fields), {column: stored_columns.load_current(column) for column in wanted}
        )

    @property
    def reads_examples(self) -> bool:
        """Whether any of the columns is computed from the rows themselves."""
        return any(column in DERIVED for column in self.computed.values())

    def for_batch(self, batch: Batch) -> "Columns":
        """Returns a copy with only this batch's stored values, so that little is sent to the worker."""
        rows = len(batch.slice.numbers)
        in_batch = {}
        for column, series in self.stored.items():
            part = series.slice(batch.slice.start, rows)
            part = part.extend_constant(None, rows - len(part))
            # Without tags a row has the empty text, so that `tags NOT LIKE ...` holds for it.
            values = part.fill_null("") if column == TAGS else part
            in_batch[column] = TypedValues(values.to_list(), series.dtype)
        return replace(self, stored={}, in_batch=in_batch)

    def read(self, batch: Batch, rows: Sequence[Row]) -> dict[str, list[Any]]:
        """Returns the values of each column for some rows of the batch that `for_batch` was given."""
        values = {name: [lookup(row.record, name) for row in rows] for name in self.fields}
        start = batch.slice.start
        for name, column in self.computed.items():
            if column in self.in_batch:
                stored = self.in_batch[column]
                values[name] = TypedValues([stored[row.position - start] for row in rows], stored.dtype)
            elif column == FILE:
                values[name] = [batch.slice.extent.name] * len(rows)
            else:
                values[name] = list(map(DERIVED[column], rows))
        return values


def saved_column(data: Dataset, name: str) -> Callable[[int], object]:
    """Returns the function from a position to its value in a stored column, or to None if it has none."""
    stored_columns = StoredColumns(data)
    if name not in stored_columns.names:
        return lambda position: None
    data.journal.refresh()
    values = stored_columns.load(name)
    return lambda position: values[position] if position < len(values) else None


def as_expression(data: Dataset, text: str) -> str:
    """Writes a column's name, or an SQL expression, so that it can be an operand of any other.

    A name may be a keyword or have spaces, so it is quoted if need be. An expression gets brackets.
    """
    if re.fullmatch(r"[^\W\d][\w.]*", text) or text in column_names(data):
        return sql_name(text)
    return text if re.fullmatch(r'"[^"]*"', text) else f"({text})"


def both(first: str, second: str) -> str:
    """Joins two SQL conditions, of which either may be empty. The second must have no OR outside brackets."""
    return f"({first}) AND {second}" if first and second else first or second


def sql_name(name: str) -> str:
    """Writes a column's name as an SQL identifier, quoted only if it has to be."""
    if re.fullmatch(r"[a-z_][a-z\d_]*", name) and not _SQL_KEYWORD.fullmatch(name):
        return name
    return '"' + name.replace('"', '""') + '"'


def sql_value(value: object) -> str:
    """Writes a string, a number or a boolean as an SQL literal."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, float) and not math.isfinite(value):
        return f"CAST('{value}' AS DOUBLE)"
    return str(value).lower()
