"""Runs the query that chooses the rows in view. Rows appear while the scan goes on."""

from array import array
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.options import narrowed
from soup_tui.engine.core.text import count
from soup_tui.engine.query.distribution import Distribution, distribution
from soup_tui.engine.query.search import compile_pattern
from soup_tui.engine.query.select import AmongRows, Filter, Query, matching_positions, select_for_screen
from soup_tui.screens.background import report
from soup_tui.screens.workbench import Selection, Workbench


def current_query(bench: Workbench) -> Query:
    return (bench.selection and bench.selection.query) or Query()


def _label(query: Query) -> str:
    parts = [f"first {count(query.limit, 'row')}" if query.limit else "rows"]
    if query.search:
        parts.append(f"with /{query.search}/" if query.regex else f"with “{query.search}”")
    if query.where:
        parts.append(f"where {query.where}")
    if query.sort:
        parts.append(f"by {query.sort} {'↓' if query.descending else '↑'}")
    return " ".join(parts)


def refine(bench: Workbench, **changes: Any) -> None:
    """Change some fields of the current query, and run it."""
    query = replace(current_query(bench), **changes)
    previous = bench.selection
    if query.is_everything:
        bench.select(None)
        return
    pattern = compile_pattern(query.search, is_regex=query.regex) if query.search else None
    selection = Selection(_label(query), array("q"), pattern, query, is_whole=False)
    bench.select(selection)

    def extend(positions: bytes) -> None:
        selection.positions.frombytes(positions)
        bench.changed_soon()

    def finish(positions: "array[int]") -> None:
        selection.positions = positions
        selection.is_whole = True
        bench.changed()

    def fail(error: Exception) -> None:
        bench.select(previous if previous and previous.is_whole else None)
        report(bench.app, error)

    if query.where or query.sort or query.regex:
        bench.background.start_in_child(
            "search", select_for_screen, (bench.data, query), finish, partial=extend, failed=fail
        )
    else:  # A thread can reuse the index, and a plain search is either quick or uses the worker pool.
        bench.background.start(
            "search", partial(select_for_screen, bench.data, query), finish, partial=extend, failed=fail
        )


def filter_in_view(bench: Workbench) -> Filter:
    """Return the filter that gives the rows in view. It lists them, if a limit or a finding picked them."""
    selection = bench.selection
    if selection is None or (selection.query and not selection.query.limit):
        return narrowed(current_query(bench), Filter)
    if not selection.is_whole:
        raise SoupError("The search is still going. Try again when it has finished.")
    return AmongRows(positions=np.unique(np.array(selection.positions, np.intp)))


def narrow_picked_rows(bench: Workbench, picked: AmongRows, where: str) -> None:
    """Of the rows that `filter_in_view` listed, show those that pass a condition, in the same order."""
    selection = bench.selection
    assert selection

    def finish(matching: "array[int]") -> None:
        in_order = np.array(selection.positions, np.int64)
        positions = array("q", in_order[np.isin(in_order, matching)].tobytes())
        bench.select(
            replace(selection, label=f"{selection.label}, where {where}", positions=positions, query=None)
        )

    arguments = (bench.data, replace(picked, where=where), True, None)
    bench.background.start_in_child("search", matching_positions, arguments, finish)


def chart(bench: Workbench, column: str, show: Callable[[Distribution], object]) -> None:
    """Compute the distribution of a column or an expression over the rows in view, and pass it to `show`."""
    bench.background.start_in_child(
        "counting", distribution, (bench.data, filter_in_view(bench), column, True), show
    )
