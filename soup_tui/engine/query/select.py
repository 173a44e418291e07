"""Runs a query: finds the rows that pass a search and an SQL filter, and sorts them."""

from array import array
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import missing_column_error
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.query.columns import Columns, as_expression, column_names
from soup_tui.engine.query.search import Indexes, compile_pattern, is_verbatim, search_pattern, search_text
from soup_tui.engine.query.sort_keys import SortKeys
from soup_tui.engine.runtime.batch_map import Workers
from soup_tui.engine.storage.source import SLICE_ROWS


@dataclass(frozen=True, kw_only=True)
class Filter:
    """The options that choose rows: a search and an SQL condition, both of which a row must pass."""

    search: str = option("Only rows with this text in a value, in any letter case.", "", purpose="search")
    regex: bool = option("The search is a regular expression.", False)
    where: str = option(
        "Only rows for which this SQL expression holds, such as: turns > 2.", "", purpose="sql_filter"
    )

    def __post_init__(self) -> None:
        if self.regex and not self.search:
            raise InputError(
                f"{option_name('regex')} needs a pattern. Give one with {option_name('search')}."
            )


@dataclass(frozen=True, kw_only=True)
class Query(Filter):
    """A filter with a sort order and a limit."""

    sort: str = option("A column or SQL expression to order the rows by.", "")
    descending: bool = option("Put the highest first.", False)
    limit: int | None = option(
        "Only this many rows: the first of those that match, after any sort.",
        None,
        minimum=1,
        purpose="row_numbers",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.descending and not self.sort:
            raise InputError(
                f"{option_name('descending')} needs a column. Give one with {option_name('sort')}."
            )

    @property
    def is_everything(self) -> bool:
        return not (self.search or self.where or self.sort or self.limit)


@dataclass(frozen=True, kw_only=True, eq=False)
class AmongRows(Filter):
    """A filter that looks only at some rows, such as those that a limit or a finding has picked."""

    # Their positions, ascending.
    positions: Indexes


class BatchMatches(NamedTuple):
    """The rows of one batch that pass a filter."""

    positions: Indexes
    # For each of the scan's expressions, its value in each of those rows.
    values: list[list[Any]]
    # The columns that had a value in some row. A field that never has one is probably a typo.
    seen_columns: set[str]


@dataclass(frozen=True)
class _BatchQuery:
    """What a worker needs to filter one batch."""

    batch: Batch
    row_filter: Filter
    expressions: Sequence[str]
    columns: Columns
    with_dropped: bool
    # The indexes in the batch of the only rows to look at, or None for all.
    among: Indexes | None
    # The fraction of the dataset that is read with this batch, which the worker pool reports as progress.
    done: float


def _filter_batch(query: _BatchQuery) -> BatchMatches:
    batch = query.batch
    row_filter = query.row_filter
    if row_filter.regex:
        indexes = search_pattern(row_filter.search, batch)
    elif row_filter.search:
        indexes = search_text(row_filter.search, batch)
    else:
        indexes = np.arange(len(batch.slice.numbers))
    if query.among is not None:
        indexes = np.intersect1d(indexes, query.among, assume_unique=True)
    if batch.states and not query.with_dropped:
        indexes = np.setdiff1d(indexes, list(batch.dropped()))
    if not len(indexes) or not (row_filter.where or query.expressions):
        return BatchMatches(indexes + batch.slice.start, [[] for _ in query.expressions], set())

    from soup_tui.engine.query.sql import evaluate, evaluate_condition

    raws = batch.raws()
    plain = batch.plain(raws) if query.columns.reads_examples else [None] * len(raws)
    rows = [batch.row(index, raws[index], plain[index]) for index in indexes.tolist()]
    columns = query.columns.read(batch, rows)
    seen_columns = {name for name, column in columns.items() if column.count(None) < len(column)}
    passes = np.ones(len(rows), np.bool_)
    if row_filter.where:
        passes = evaluate_condition(row_filter.where, columns, len(rows))
    values = [evaluate(text, columns, len(rows)).filter(passes).to_list() for text in query.expressions]
    return BatchMatches(indexes[passes] + batch.slice.start, values, seen_columns)


def _columns_used(data: Dataset, expressions: list[str]) -> Columns:
    names = []
    if expressions:
        from soup_tui.engine.query.sql import parse

        names = [name for text in expressions for name in parse(text).meta.root_names()]
    return Columns.of(data, names) if names else Columns({}, ())


def scan(
    data: Dataset, row_filter: Filter, expressions: Sequence[str], progress: Progress, *, with_dropped: bool
) -> Generator[BatchMatches, None, None]:
    """Yields the rows that pass the filter, a batch at a time, with the values of any expressions."""
    all_sql = [text for text in (row_filter.where, *expressions) if text]
    columns = _columns_used(data, all_sql)
    if row_filter.regex:
        # This reports a bad pattern before any worker starts.
        compile_pattern(row_filter.search, is_regex=True)
    # A text search parses few rows, so it can take larger batches and often runs well in threads.
    is_text_search = not all_sql and not row_filter.regex
    batch_size = 2 * SLICE_ROWS if is_text_search else SLICE_ROWS
    for_workers = narrowed(row_filter, Filter)
    queries = (
        _BatchQuery(
            batch,
            for_workers,
            expressions,
            columns.for_batch(batch),
            with_dropped,
            batch.slice.indexes_of(row_filter.positions) if isinstance(row_filter, AmongRows) else None,
            batch.done,
        )
        for batch in data.batches(progress, batch_size)
    )
    unseen_fields = set(columns.fields)
    # After a search, a field may be unseen just because the rows that have it were skipped.
    saw_all_rows = False
    stage = "searching" if is_text_search else "filtering"
    with Workers(data.index.size, in_threads=is_text_search and is_verbatim(row_filter.search)) as workers:
        for matches in workers.map(_filter_batch, queries, stage, progress):
            unseen_fields -= matches.seen_columns
            saw_all_rows = not row_filter.search and not isinstance(row_filter, AmongRows)
            yield matches
    if not saw_all_rows:
        return
    unknown = sorted(unseen_fields - set(data.columns))
    if unknown:
        raise missing_column_error(data, unknown[0], column_names(data))


def select(data: Dataset, query: Query, progress: Progress, *, with_dropped: bool = False) -> "array[int]":
    """Returns the positions of the rows that match the query, in its order.

    Without a sort, the positions are also reported to `progress` as partial results, and the scan ends as
    soon as the limit is reached.
    """
    if query.sort:
        return _select_sorted(data, query, progress, with_dropped=with_dropped)
    return matching_positions(data, query, with_dropped, query.limit, progress)


def matching_positions(
    data: Dataset, row_filter: Filter, with_dropped: bool, limit: int | None, progress: Progress
) -> "array[int]":
    """Returns the positions of the rows that pass the filter, or of the first `limit`, in file order."""
    positions = array("q")
    with closing(scan(data, row_filter, (), progress, with_dropped=with_dropped)) as batches:
        for matches in batches:
            wanted = None if limit is None else limit - len(positions)
            packed = matches.positions[:wanted].astype(np.int64).tobytes()
            positions.frombytes(packed)
            if packed:
                progress.partial(packed)
            if len(positions) == limit:
                break
    return positions


def select_for_screen(data: Dataset, query: Query, progress: Progress) -> "array[int]":
    """Does `select` with dropped rows included, since the app shows them so that they can be restored.

    They would take the places of others under a limit, so then the rows are just those that a command takes.
    """
    return select(data, query, progress, with_dropped=not query.limit)


def _select_sorted(data: Dataset, query: Query, progress: Progress, *, with_dropped: bool) -> "array[int]":
    positions = array("q")
    keys = []
    for matches in scan(data, query, [as_expression(data, query.sort)], progress, with_dropped=with_dropped):
        positions.frombytes(matches.positions.astype(np.int64).tobytes())
        keys.append(SortKeys.of(matches.values[0]))
    order = SortKeys.joined(keys).order(descending=query.descending)[: query.limit]
    return array("q", np.frombuffer(positions, np.int64)[order].tobytes())
