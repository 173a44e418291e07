"""Finds the fields in which rows hold a reward model's scores."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.formats.api.fields import normalised_key
from soup_tui.engine.query.sql import as_number
from soup_tui.engine.storage.embedded_lists import parse_if_json

# A row that has both is ranked by the first.
RM_SCORES = ("rm_scores", "rm_score")
# `ingest` keeps a trace's scores in these.
_NESTING_FIELDS = ("feedback", "metadata")
# The patterns are for names in lower case and without punctuation.
_RM_SCORE = re.compile(r"rmscores?")
# The reward of one side of a pair says nothing about how close the pair is, and a margin is no probability.
_REWARD = re.compile(r"(?!.*(?:chosen|rejected|margin|version))(?:.*reward.*|rm(?:prob\w*|logits?)?)")
_NOT_A_SCORE = re.compile(r".*(?:id|tokens)|user|session|trace|time|choice|prompt|output")


class ScoreFields(NamedTuple):
    """The dotted names of the fields that hold numbers, by how sure it is that they are rewards."""

    rm_scores: list[str]
    rewards: list[str]
    numeric: list[str]


def find_score_fields(data: Dataset, progress: Progress) -> ScoreFields:
    """Look through the rows for scores. Few rows may have one, so a sample cannot rule them out."""
    if set(RM_SCORES) & _numeric_names(data.sample()):
        return ScoreFields(list(RM_SCORES), [], [])
    names = sorted(set[str]().union(*data.map(_numeric_names_in, "looking for scores", progress)))
    keys = {name: normalised_key(_without_nesting(name)) for name in names}
    rm_scores = [name for name, key in keys.items() if _RM_SCORE.fullmatch(key)]
    return ScoreFields(
        rm_scores=sorted(rm_scores, key=lambda name: keys[name], reverse=True),
        rewards=[name for name, key in keys.items() if _REWARD.fullmatch(key)],
        numeric=[name for name, key in keys.items() if not _NOT_A_SCORE.fullmatch(key)],
    )


def as_list(value: object) -> list[object]:
    """Return one score or several as a list, which is empty for none. In a CSV file, a list is text."""
    value = parse_if_json(value)
    if isinstance(value, list):
        return [] if value == [None] else value
    return [] if value in (None, "") else [value]


def _without_nesting(name: str) -> str:
    outer, _, inner = name.partition(".")
    return inner if inner and outer in _NESTING_FIELDS else name


def _numeric_names_in(batch: Batch) -> set[str]:
    return _numeric_names(row.record for row in batch if row.record)


def _numeric_names(records: Iterable[Record]) -> set[str]:
    names = set()
    for record in records:
        for name, value in _fields(record):
            # An rm_score that is not a number is to be reported, and not overlooked.
            if name not in names and (_holds_numbers(value) or (name in RM_SCORES and as_list(value))):
                names.add(name)
    return names


def _fields(record: Record) -> Iterator[tuple[str, object]]:
    yield from record.items()
    for outer in _NESTING_FIELDS:
        nested = parse_if_json(record.get(outer))
        if isinstance(nested, dict):
            yield from ((f"{outer}.{name}", value) for name, value in nested.items())


def _holds_numbers(value: object) -> bool:
    values = as_list(value)
    return bool(values) and not isinstance(values[0], bool) and as_number(values[0]) is not None
