"""Puts evaluated rows into groups, by their source, topic, length or any column."""

import json
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.data.derived_columns import DERIVED
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.query.columns import column_names, saved_column
from soup_tui.engine.selection.commands.topics import TopicsOptions, find_topics
from soup_tui.engine.training.runs.row_finder import RowFinder
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.sources import source_of

SOURCE = "source"
_TOPIC = "topic"
_MAX_GROUPS = 12
# With more distinct numbers than this, a column is cut into quantiles.
_MAX_NUMBERS = 6
_QUANTILES = 4
_ROWS_PER_TOPIC = 25
_MAX_NAME_CHARACTERS = 60
_NO_VALUE = "(none)"
_OTHERS = "(others)"


def group_rows(eval_set: EvalSet, column: str, run: Run, progress: Progress) -> dict[str, list[int]]:
    """The indexes of each group's rows, in the order in which to show the groups."""
    values = _values(eval_set, column, run, progress)
    numbers = [value for value in values if type(value) in (int, float)]
    is_numeric = len(numbers) == len(values) - values.count(None)
    if is_numeric and len(set(numbers)) > _MAX_NUMBERS:
        return _quantile_groups(np.array(values, float))
    names = [_name_of(value) for value in values]
    sizes = Counter(names)
    largest = [name for name, _ in sizes.most_common(_MAX_GROUPS - (len(sizes) > _MAX_GROUPS))]
    if is_numeric:
        largest.sort(key=lambda name: math.inf if name == _NO_VALUE else float(name))
    groups: dict[str, list[int]] = {name: [] for name in largest}
    for index, name in enumerate(names):
        groups.setdefault(name if name in largest else _OTHERS, []).append(index)
    return groups


def _values(eval_set: EvalSet, column: str, run: Run, progress: Progress) -> Sequence[object]:
    """A field of the rows outranks a computed column of its name, which then needs an underscore."""
    rows = [each.row for each in eval_set.rows]
    fields = [lookup(row.record, column) for row in rows]
    if any(value is not None for value in fields):
        return fields
    name = column.lower().removeprefix("_")
    if name in (SOURCE, "file"):
        return [each.source for each in eval_set.rows]
    if name == _TOPIC:
        return _topics(rows, progress)
    if name in DERIVED:
        return list(map(DERIVED[name], rows))
    values = _saved_values(eval_set, name, run, progress)
    if all(value is None for value in values):
        known = {
            SOURCE,
            _TOPIC,
            *(each for data in eval_set.datasets.values() for each in column_names(data)),
        }
        raise InputError(
            f"{option_name('by')}: no evaluated row has a value for "
            f"{column}{suggestion(column, known - {column})}"
        )
    return values


def _saved_values(eval_set: EvalSet, name: str, run: Run, progress: Progress) -> list[object]:
    """Tags and scores are kept beside a row's source, and not beside the run's copy of it."""
    places: list[tuple[Dataset | None, int]]
    if eval_set.sources:
        numbers = [(each.dataset, each.row.number) for each in eval_set.rows]
        wanted = [(source_of(eval_set.sources, dataset, number), number) for dataset, number in numbers]
        found = RowFinder(run.tokens_folder, (), progress).find(wanted)
        places = [(each.data, each.position) for each in found]
    else:
        places = [(eval_set.datasets[each.dataset], each.row.position) for each in eval_set.rows]
    datasets = {id(data): data for data, _ in places if data is not None}
    columns = {key: saved_column(data, name) for key, data in datasets.items()}
    return [None if data is None else columns[id(data)](position) for data, position in places]


def _topics(rows: Sequence[Row], progress: Progress) -> list[str | None]:
    """The rows are clustered among themselves, so that each topic has enough of them to be compared."""
    clusters = min(max(len(rows) // _ROWS_PER_TOPIC, 2), _MAX_GROUPS)
    data = open_dataset([row.as_item() for row in rows])
    labels: list[str | None] = [None] * len(rows)
    for topic in find_topics(data, TopicsOptions(clusters=clusters), progress):
        for number in topic.rows:
            labels[number - 1] = topic.label
    return labels


def _name_of(value: object) -> str:
    if value is None or value == "":
        return _NO_VALUE
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return clip(" ".join(text.split()), _MAX_NAME_CHARACTERS)


def _quantile_groups(values: NDArray[np.float64]) -> dict[str, list[int]]:
    is_known = ~np.isnan(values)
    edges = np.quantile(values[is_known], np.linspace(0, 1, _QUANTILES + 1)[1:-1])
    quantile_of = edges.searchsorted(values)
    groups = {}
    for quantile in np.unique(quantile_of[is_known]).tolist():
        members = np.flatnonzero(is_known & (quantile_of == quantile))
        groups[f"{values[members].min():,.6g} to {values[members].max():,.6g}"] = members.tolist()
    if not is_known.all():
        groups[_NO_VALUE] = np.flatnonzero(~is_known).tolist()
    return groups
