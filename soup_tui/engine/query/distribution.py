"""Computes a column's distribution: a histogram for numbers, and value counts for anything else."""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.columns import as_expression, sql_value
from soup_tui.engine.query.select import Filter, scan

_TARGET_BINS = 16
_OUTLIER_QUANTILE = 0.99
_MAX_SHOWN_VALUES = 200
_MAX_LABEL_CHARACTERS = 80
# To bound memory, only this many distinct values are counted, and text only by its first characters.
_MAX_COUNTED_VALUES = 200_000
_COUNTED_CHARACTERS = 200
_BLANKS = (None, "")


class Bin(NamedTuple):
    """One bar of a distribution. `where` is the SQL filter that selects its rows."""

    label: str
    rows: int
    where: str


class Distribution(NamedTuple):
    """The bars for one column. `note` says so if they are incomplete."""

    column: str
    bins: list[Bin]
    note: str = ""


class _ListOf(NamedTuple):
    """Stands for any list of this length, since lists are counted by length."""

    length: int


def distribution(
    data: Dataset, row_filter: Filter, column: str, with_dropped: bool, progress: Progress
) -> Distribution:
    """Computes the distribution of a column or an expression over the rows that pass the filter."""
    from soup_tui.engine.query.sql import as_number

    name = as_expression(data, column)
    counts = Counter[object]()
    numbers = [np.empty(0)]
    is_numeric = True
    is_pruned = False
    for matches in scan(data, row_filter, [name], progress, with_dropped=with_dropped):
        values = [_countable(value) for value in matches.values[0]]
        counts.update(values)
        if is_numeric:
            present = (value for value in values if value not in _BLANKS)
            parsed = [None if isinstance(value, bool) else as_number(value) for value in present]
            numbers.append(np.array(parsed, np.float64))
            is_numeric = bool(np.isfinite(numbers[-1]).all())
        if len(counts) > _MAX_COUNTED_VALUES:
            counts = Counter(dict(counts.most_common(_MAX_COUNTED_VALUES // 2)))
            is_pruned = True

    if is_numeric and len(counts) > _TARGET_BINS:
        blanks = [_value_bin(name, blank, counts[blank]) for blank in _BLANKS if counts[blank]]
        return Distribution(column, [*histogram(name, np.concatenate(numbers)), *blanks])

    def by_number(entry: tuple[object, int]) -> float:
        number = as_number(entry[0])
        return math.inf if number is None else number

    shown = counts.most_common(_MAX_SHOWN_VALUES)
    if is_numeric:
        shown.sort(key=by_number)
    note = ""
    if is_pruned:
        note = "too many distinct values to count exactly; these counts are lower bounds"
    elif len(counts) > _MAX_SHOWN_VALUES:
        note = f"the {_MAX_SHOWN_VALUES} most frequent of {len(counts):,} values"
    return Distribution(column, [_value_bin(name, value, rows) for value, rows in shown], note)


def _countable(value: object) -> object:
    if isinstance(value, list):
        return _ListOf(len(value))
    return value[:_COUNTED_CHARACTERS] if isinstance(value, str) else value


def _value_bin(name: str, value: object, rows: int) -> Bin:
    if value is None:
        return Bin("(none)", rows, f"{name} IS NULL")
    if isinstance(value, _ListOf):
        return Bin(f"a list of {value.length}", rows, f"ARRAY_LENGTH({name}) = {value.length}")
    literal = sql_value(value)
    is_clipped = isinstance(value, str) and len(value) == _COUNTED_CHARACTERS
    where = f"STARTS_WITH({name}, {literal})" if is_clipped else f"{name} = {literal}"
    label = value if isinstance(value, str) else literal
    return Bin(clip(label, _MAX_LABEL_CHARACTERS) or "(empty)", rows, where)


def histogram(name: str, values: NDArray[np.integer | np.floating]) -> list[Bin]:
    """Counts values in bins of a round width.

    Outliers among the highest 1% share one last bin, so that they do not flatten the rest.
    """
    are_integers = bool((values == values.round()).all())
    edges = _bin_edges(values, are_integers=are_integers)
    counts = np.bincount(np.searchsorted(edges, values, "right") - 1, minlength=len(edges)).tolist()

    def literal(edge: float) -> str:
        return str(int(edge)) if are_integers else repr(edge)

    def label(start: float, stop: float) -> str:
        if not are_integers:
            return f"{start:,g} to {stop:,g}"
        return f"{start:,.0f}" if stop - start == 1 else f"{start:,.0f} to {stop - 1:,.0f}"

    bins = [
        Bin(label(start, stop), rows, f"{name} >= {literal(start)} AND {name} < {literal(stop)}")
        for (start, stop), rows in zip(pairwise(edges), counts, strict=False)
    ]
    outliers = counts[-1]
    if outliers:
        decimals = 0 if are_integers else 3
        bins.append(Bin(f"{edges[-1]:,.{decimals}f} or more", outliers, f"{name} >= {literal(edges[-1])}"))
    return bins


def _bin_edges(values: NDArray[np.integer | np.floating], *, are_integers: bool) -> list[float]:
    low = float(values.min())
    high = float(np.quantile(values, _OUTLIER_QUANTILE, method="higher"))
    span = (high - low) or (float(values.max()) - low) or 1
    min_width = span / _TARGET_BINS
    magnitude = 10.0 ** math.floor(math.log10(min_width))
    width = next(step * magnitude for step in (1, 2, 5, 10) if step * magnitude >= min_width)
    if are_integers:
        width = max(width, 1)
    steps = range(math.floor(low / width), math.floor(high / width) + 2)
    # Rounding to 12 digits turns 0.30000000000000004 into 0.3.
    edges = [float(f"{step * width:.12g}") for step in steps]
    edges[0] = min(edges[0], low)
    return edges
