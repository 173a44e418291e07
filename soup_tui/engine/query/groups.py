"""Group-by summaries: the rows that share a value, how many they are, and aggregates such as a mean.

The scanned values go into a temporary SQLite table, which sorts and groups them on disk. Memory therefore
does not grow with the number of groups, even if every row is its own.
"""

import math
import sqlite3
from array import array
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soup_tui.engine.core.errors import InputError, SoupError, suggestion
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.aggregates import (
    COUNT,
    COUNT_DISTINCT,
    OF_NUMBERS,
    Aggregate,
    is_row_count,
    parse_aggregate,
    split_alias,
)
from soup_tui.engine.query.columns import as_expression, column_names
from soup_tui.engine.query.group_keys import GroupKey, Value, key_of
from soup_tui.engine.query.select import Filter, scan

DEFAULT_LIMIT = 200
# Sums and means are rounded to this many digits, which turns 0.30000000000000004 into 0.3.
_SIGNIFICANT_DIGITS = 15
_SQL_FUNCTIONS = {
    COUNT_DISTINCT: "COUNT(DISTINCT {})",
    **{name: f"{name}({{}})" for name in (COUNT, *OF_NUMBERS)},
}


@dataclass(frozen=True, kw_only=True)
class Grouping:
    """How to group rows. `by` and `aggregate` are lists with commas between their items."""

    by: str
    aggregate: str = ""
    sort: str = ""
    descending: bool = False
    limit: int = DEFAULT_LIMIT


class Group(NamedTuple):
    """The rows that share a `key`. `where` is the SQL condition that selects them from those scanned."""

    key: dict[str, Value]
    rows: int
    values: dict[str, float | None]
    where: str


class Groups(NamedTuple):
    """The groups within the limit, out of `total`. `notes` say which values a summary had to leave out."""

    key_names: list[str]
    value_names: list[str]
    groups: list[Group]
    total: int
    rows: int
    notes: list[str]


class _Median:
    """An SQLite aggregate. It holds the numbers of one group at a time."""

    def __init__(self) -> None:
        self._numbers = array("d")

    def step(self, number: float | None) -> None:
        if number is not None:
            self._numbers.append(number)

    def finalize(self) -> float | None:
        return float(np.median(self._numbers)) if self._numbers else None


class _StandardDeviation(_Median):
    def finalize(self) -> float | None:
        return float(np.std(self._numbers, ddof=1)) if len(self._numbers) > 1 else None


class _Summary:
    """An aggregate, with counts of the values that it could and could not use."""

    def __init__(self, aggregate: Aggregate) -> None:
        self.aggregate = aggregate
        self._used = 0
        self._unusable = 0
        self._has_fractions = aggregate.function in ("avg", "median", "stddev")

    def inputs_of(self, values: list[Any]) -> Sequence[object]:
        from soup_tui.engine.query.sql import as_number

        if self.aggregate.function == COUNT_DISTINCT:
            return list(map(key_of, values))
        if self.aggregate.function == COUNT:
            return [None if value is None else 1 for value in values]
        numbers = np.array(list(map(as_number, values)), np.float64)
        is_usable = np.isfinite(numbers)
        used = int(is_usable.sum())
        self._used += used
        self._unusable += len(values) - used - values.count(None) - values.count("")
        self._has_fractions |= bool((numbers[is_usable] % 1).any())
        # SQLite stores NaN as NULL, which its aggregates skip.
        return list(np.where(is_usable, numbers, np.nan).tolist())

    def value_of(self, result: float | None) -> float | None:
        if result is None or not math.isfinite(result):
            return None
        return float(f"{result:.{_SIGNIFICANT_DIGITS}g}") if self._has_fractions else int(result)

    def notes(self) -> list[str]:
        """Says how many values were not numbers. It is an InputError if none was one."""
        name, _, argument = self.aggregate
        if self._unusable and not self._used:
            raise InputError(
                f"{name} needs numbers, and {argument} has none. Try count(DISTINCT {argument})."
            )
        if self._unusable:
            return [
                f"{name} leaves out {count(self._unusable, 'value that is', 'values that are')} not a number."
            ]
        return []


def _keys(data: Dataset, by: str) -> list[GroupKey]:
    from soup_tui.engine.query.sql import split_at_commas

    # A column's own name may have a comma, or the word "as".
    named = [(by, by)] if by in column_names(data) else list(map(split_alias, split_at_commas(by)))
    if not named:
        raise InputError("Name a column or an expression to group the rows by.")
    return [GroupKey(name, as_expression(data, text)) for text, name in dict.fromkeys(named)]


def _aggregates(grouping: Grouping, keys: Sequence[GroupKey]) -> list[Aggregate]:
    """Returns the aggregates that were asked for, and the one to sort by if that is not among them."""
    from soup_tui.engine.query.sql import split_at_commas

    texts = dict.fromkeys(split_at_commas(grouping.aggregate))
    aggregates = [parse_aggregate(text) for text in texts if not is_row_count(text)]
    names = [*(key.name for key in keys), *(aggregate.name for aggregate in aggregates)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two of the columns are named {repeated[0]}. Give one another name with AS.")
    sort = grouping.sort
    if not sort or sort in names or is_row_count(sort):
        return aggregates
    if "(" not in sort:
        raise InputError(
            f"Groups are sorted by count, a summary or what they are grouped by, and not by "
            f"{sort}{suggestion(sort, [COUNT, *names, f'avg({sort})'])}"
        )
    return [*aggregates, parse_aggregate(sort)._replace(name=sort)]


def _order(grouping: Grouping, keys: Sequence[GroupKey], aggregates: Sequence[Aggregate]) -> str:
    """Writes the ORDER BY clause. As for rows, numbers come before text, and missing values are last."""

    def by_key(index: int, direction: str) -> str:
        return (
            f"as_number(key{index}) {direction} NULLS LAST, key{index} COLLATE NOCASE {direction} NULLS LAST"
        )

    direction = "DESC" if grouping.descending or not grouping.sort else "ASC"
    terms = {key.name: by_key(index, direction) for index, key in enumerate(keys)}
    terms |= {each.name: f"result{index} {direction} NULLS LAST" for index, each in enumerate(aggregates)}
    first = terms.get(grouping.sort, f"size {direction}")
    return ", ".join([first, *(by_key(index, "ASC") for index in range(len(keys)))])


def _connect() -> sqlite3.Connection:
    from soup_tui.engine.query.sql import as_number

    # Without a name, it is a private file that has no path and goes when it is closed.
    database = sqlite3.connect("")
    database.executescript("PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
    database.create_function("as_number", 1, as_number, deterministic=True)
    database.create_aggregate("median", 1, _Median)  # type: ignore[arg-type]
    database.create_aggregate("stddev", 1, _StandardDeviation)  # type: ignore[arg-type]
    return database


def group_rows(
    data: Dataset, row_filter: Filter, grouping: Grouping, with_dropped: bool, progress: Progress
) -> Groups:
    """Groups the rows that pass the filter, and summarises each group."""
    keys = _keys(data, grouping.by)
    aggregates = _aggregates(grouping, keys)
    summaries = list(map(_Summary, aggregates))
    expressions = [
        *(key.expression for key in keys),
        *(as_expression(data, each.argument) for each in aggregates),
    ]
    readers = [*(key.keys_of for key in keys), *(summary.inputs_of for summary in summaries)]

    # The statements have only these generated names in them, and never the user's text.
    key_columns = [f"key{index}" for index in range(len(keys))]
    columns = [*key_columns, *(f"input{index}" for index in range(len(aggregates)))]
    results = [
        f"{_SQL_FUNCTIONS[each.function].format(f'input{index}')} AS result{index}"
        for index, each in enumerate(aggregates)
    ]
    rows = 0
    try:
        with closing(_connect()) as database:
            database.execute(f"CREATE TABLE scanned ({', '.join(columns)})")
            insert = f"INSERT INTO scanned VALUES ({', '.join('?' * len(columns))})"
            for matches in scan(data, row_filter, expressions, progress, with_dropped=with_dropped):
                rows += len(matches.positions)
                inputs = (read(values) for read, values in zip(readers, matches.values, strict=True))
                database.executemany(insert, zip(*inputs, strict=True))
            notes = [note for summary in summaries for note in summary.notes()]
            progress.update("grouping", 0, 1)
            database.execute(
                f"CREATE TABLE grouped AS SELECT {', '.join(['COUNT(*) AS size', *key_columns, *results])} "
                f"FROM scanned GROUP BY {', '.join(key_columns)}"
            )
            [total] = database.execute("SELECT COUNT(*) FROM grouped").fetchone()
            in_order = f"SELECT * FROM grouped ORDER BY {_order(grouping, keys, aggregates)} LIMIT ?"
            found = database.execute(in_order, [min(grouping.limit, total)])
            groups = [_group(keys, summaries, line) for line in found]
    except sqlite3.OperationalError as error:
        raise SoupError(
            f"The rows could not be grouped in a temporary file: {error}. TMPDIR can name another folder."
        ) from None
    return Groups([key.name for key in keys], [each.name for each in aggregates], groups, total, rows, notes)


def _group(keys: Sequence[GroupKey], summaries: Sequence[_Summary], line: Sequence[Any]) -> Group:
    size, *rest = line
    keyed = list(zip(keys, rest[: len(keys)], strict=True))
    results = zip(summaries, rest[len(keys) :], strict=True)
    return Group(
        key={key.name: key.value_of(text) for key, text in keyed},
        rows=size,
        values={summary.aggregate.name: summary.value_of(result) for summary, result in results},
        where=" AND ".join(key.condition(text) for key, text in keyed),
    )
