"""Compares a pair's preference with the scores that it carries, such as score_chosen and score_rejected."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from soup_tui.engine.core.findings import Issue
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.formats.preferences.cells import as_number

# The words of a name in snake_case, kebab-case or camelCase.
_NAME_WORD = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z0-9]+")
_CHOSEN = re.compile("chosen|preferred|accepted|winner|winning|better")
_REJECTED = re.compile("reject(ed)?|(dis|un|non)preferred|loser|losing|worse")
_MEASURE = re.compile("(score|rating|reward|rank|ranking)s?")
# Any other word may name a measure that says nothing of quality, such as verbosity or toxicity.
_QUALIFIER = re.compile(
    "avg|average|mean|overall|total|final|raw|scaled|normali[sz]ed|rm|armorm|model|judge|human|gpt4o?"
    "|quality|helpfulness|correctness|response|answer|completion|output|meta|metadata|info"
)


class PairScores(NamedTuple):
    """Two columns that score the chosen and the rejected reply by the same measure, and their values."""

    chosen_name: str
    rejected_name: str
    chosen: float
    rejected: float

    @property
    def margin(self) -> float:
        """How much better the chosen reply is. Of two ranks, the lower is better."""
        difference = self.chosen - self.rejected
        return -difference if "rank" in self.chosen_name.lower() else difference


def score_issues(example: Example) -> list[Issue]:
    """Return an issue if none of the row's own scores favours its chosen reply.

    The row is still trained, since its preference may come from a better judge than its scores do.
    """
    scores = _unfavourable_scores(example)
    if scores is None:
        return []
    if scores.margin:
        reason = f"{scores.chosen_name} is worse than {scores.rejected_name}"
        return [Issue("inverted_scores", reason, blocking=False)]
    reason = f"{scores.chosen_name} and {scores.rejected_name} are equal"
    return [Issue("equal_scores", reason, blocking=False)]


def describe_scores(example: Example) -> str:
    """Return a sentence with the scores that `score_issues` objects to, or ""."""
    scores = _unfavourable_scores(example)
    if scores is None:
        return ""
    return f"{scores.chosen_name} is {scores.chosen:g}, and {scores.rejected_name} is {scores.rejected:g}."


def _unfavourable_scores(example: Example) -> PairScores | None:
    scores = list(_pair_scores(example)) if example.kind is Kind.PREFERENCE else []
    if not scores or any(each.margin > 0 for each in scores):
        return None
    return min(scores, key=lambda each: each.margin)


def _pair_scores(example: Example) -> Iterator[PairScores]:
    values = dict(example.extra)
    for name, value in example.extra.items():
        if isinstance(value, dict):
            values |= {f"{name}.{key}": inner for key, inner in value.items()}
    for chosen_name, rejected_name in _score_columns(tuple(values)):
        chosen = as_number(values[chosen_name])
        rejected = as_number(values[rejected_name])
        if chosen is not None and rejected is not None:
            yield PairScores(chosen_name, rejected_name, chosen, rejected)


@lru_cache(maxsize=64)
def _score_columns(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return the pairs of names that differ only in which reply they score."""
    chosen = _names_by_measure(names, _CHOSEN)
    rejected = _names_by_measure(names, _REJECTED)
    return [(name, rejected[measure]) for measure, name in chosen.items() if measure in rejected]


def _names_by_measure(names: tuple[str, ...], side: re.Pattern[str]) -> dict[tuple[str, ...], str]:
    by_measure = {}
    for name in names:
        words = " ".join(_NAME_WORD.findall(name)).lower().replace("non preferred", "nonpreferred").split()
        measure = tuple(word for word in words if not side.fullmatch(word))
        unqualified = [word for word in measure if not _QUALIFIER.fullmatch(word)]
        if len(measure) < len(words) and unqualified and all(map(_MEASURE.fullmatch, unqualified)):
            by_measure[measure] = name
    return by_measure
