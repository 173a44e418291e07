"""The columns that a filter or a sort can use: a row's fields, values derived from it, and saved scores."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.words import words
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.data.scores import load_scores, score_names
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Example, Role

_SQL_KEYWORD = re.compile(
    "all|and|array|case|date|end|false|from|group|in|interval|is|like|not|null|or|order|select|time|timestamp"
    "|true|user|where"
)


def _of_example(value: Callable[[Example], object]) -> Callable[[Row], object]:
    return lambda row: None if row.example is None else value(row.example)


def _has_state(state: State) -> Callable[[Row], bool]:
    return lambda row: state in row.state


# The columns that are computed from a row.
DERIVED: dict[str, Callable[[Row], object]] = {
    "row": lambda row: row.number,
    "length": _of_example(lambda example: example.characters),
    "words": _of_example(lambda example: sum(len(words(turn.text)) for turn in example.all_turns)),
    "turns": _of_example(lambda example: len(example.turns) + len(example.chosen)),
    "prompt": _of_example(lambda example: example.text_of(Role.USER)),
    "reply": _of_example(lambda example: example.text_of(Role.ASSISTANT)),
    "system": _of_example(lambda example: example.text_of(Role.SYSTEM)),
    "prompt_length": _of_example(lambda example: len(example.text_of(Role.USER))),
    "reply_length": _of_example(lambda example: len(example.text_of(Role.ASSISTANT))),
    "calls": _of_example(lambda example: sum(len(turn.calls) for turn in example.all_turns)),
    "usable": lambda row: row.usable,
    "issue": lambda row: row.issues[0].check if row.issues else None,
    **{str(state.name).lower(): _has_state(state) for state in State},
}
# These columns are not computed from the row, but looked up for it.
_LOOKED_UP = ("file", "tags")


def column_names(data: Dataset) -> list[str]:
    """Lists every column. A computed column gets a leading underscore if a field has the same name."""
    fields = data.columns
    computed = (*DERIVED, *_LOOKED_UP, *score_names(data))
    return [*fields, *(f"_{name}" if name in fields else name for name in computed)]


@dataclass(frozen=True)
class Columns:
    """The columns that a query uses, with all that a worker process needs to read them from a batch."""

    # Maps a name as the query spells it to the computed column that it means.
    computed: dict[str, str]
    fields: tuple[str, ...]
    scores: dict[str, NDArray[np.floating]] = field(default_factory=dict)
    tags: dict[int, list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset, names: Iterable[str]) -> "Columns":
        field_names = {name.lower() for name in data.columns}
        saved_scores = score_names(data)
        computed = {}
        fields = []
        for name in dict.fromkeys(names):
            column = name.lower().removeprefix("_")
            if name.lower() not in field_names and column in (*DERIVED, *_LOOKED_UP, *saved_scores):
                computed[name] = column
            else:
                fields.append(name)
        scores = {column: load_scores(data, column) for column in computed.values() if column in saved_scores}
        tags = data.tags() if "tags" in computed.values() else {}
        return cls(computed, tuple(fields), scores, tags)

    def for_batch(self, batch: Batch) -> "Columns":
        """Returns a copy with only this batch's scores and tags, so that little is sent to the worker."""
        start = batch.slice.start
        stop = start + len(batch.slice.numbers)
        scores = {name: values[start:stop] for name, values in self.scores.items()}
        tags = {position: self.tags[position] for position in batch.states if position in self.tags}
        return replace(self, scores=scores, tags=tags)

    def read(self, batch: Batch, rows: Sequence[Row]) -> dict[str, list[Any]]:
        """Returns the values of each column for some rows of the batch that `for_batch` was given."""
        values = {name: [lookup(row.record, name) for row in rows] for name in self.fields}
        for name, column in self.computed.items():
            if column in self.scores:
                scores = self.scores[column]
                values[name] = [_score_at(scores, row.position - batch.slice.start) for row in rows]
            elif column == "file":
                values[name] = [batch.slice.extent.name] * len(rows)
            elif column == "tags":
                values[name] = [",".join(self.tags.get(row.position, ())) for row in rows]
            else:
                values[name] = list(map(DERIVED[column], rows))
        return values


def saved_column(data: Dataset, name: str) -> Callable[[int], object]:
    """Returns the function from a position to its tags or its saved score, or to None if it has none."""
    if name == "tags":
        tags = data.tags()
        return lambda position: ",".join(tags.get(position, ())) or None
    scores = load_scores(data, name) if name in score_names(data) else np.empty(0)
    return lambda position: _score_at(scores, position)


def _score_at(scores: NDArray[np.floating], index: int) -> float | None:
    if index >= len(scores) or np.isnan(scores[index]):
        return None
    return float(scores[index])


def sql_name(name: str) -> str:
    """Writes a column's name as an SQL identifier, quoted only if it has to be."""
    if re.fullmatch(r"[a-z_][a-z\d_]*", name) and not _SQL_KEYWORD.fullmatch(name):
        return name
    return '"' + name.replace('"', '""') + '"'


def sql_value(value: object) -> str:
    """Writes a string, a number or a boolean as an SQL literal."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value).lower()
