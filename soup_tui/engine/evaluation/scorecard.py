"""How two models did on one set of rows: overall, by group and case by case."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.records import Record
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.comparison import MetricComparison
from soup_tui.engine.metrics.confusion import Confusion

# Smaller changes in a case's score are rounding.
_SAME_SCORE = 1e-4


class ScorePair(NamedTuple):
    base: float
    tuned: float


@dataclass(frozen=True, kw_only=True)
class CaseResult:
    """A case of row `number` of `source`, with both predictions and the scores that apply, by metric.

    `dataset` and `position` locate the row among the set's datasets.
    """

    source: str
    number: int
    dataset: int
    position: int
    case: Case
    base: Prediction
    tuned: Prediction
    scores: dict[str, ScorePair]
    is_leaked: bool

    def gain(self, metric: MetricComparison) -> float | None:
        """How much better the tuned model is here, whichever way the metric runs."""
        if metric.name not in self.scores:
            return None
        base, tuned = self.scores[metric.name]
        gain = tuned - base if metric.higher_is_better else base - tuned
        return gain if abs(gain) > _SAME_SCORE else 0.0


class Group(NamedTuple):
    """Some of the rows. `cases` index the scorecard's, and `metrics` has those that apply to them."""

    name: str
    rows: int
    cases: list[int]
    metrics: list[MetricComparison]

    def metric(self, name: str) -> MetricComparison | None:
        return next((metric for metric in self.metrics if metric.name == name), None)


class Changes(NamedTuple):
    """How many cases got better, got worse and stayed the same."""

    better: int
    worse: int
    same: int


@dataclass(frozen=True, kw_only=True)
class Scorecard:
    """The first of `metrics` is the main one. `unleaked` has the rows that no model was trained on, if there
    are both kinds. `confusion` is the base model's and the tuned model's.

    `left_out` rows gave no case. `lost` counts, by metric, the cases that the tuned model answered and the
    baseline or the judge did not. `tuned_alone` has its values with those cases, and without leaked ones.
    `audience` may read all that the scorecard was made from, and `stamp` is the version of a named dataset.
    """

    name: str
    base_name: str
    tuned_name: str
    rows: int
    metrics: list[MetricComparison]
    cases: list[CaseResult] = field(repr=False)
    breakdowns: dict[str, list[Group]] = field(repr=False)
    unleaked: Group | None = field(repr=False)
    confusion: tuple[Confusion, Confusion] | None = field(repr=False)
    left_out: int = field(repr=False)
    lost: dict[str, int] = field(repr=False)
    tuned_alone: dict[str, float] = field(repr=False)
    audience: Audience = field(repr=False)
    stamp: str = field(repr=False)

    @property
    def main(self) -> MetricComparison:
        return self.metrics[0]

    def changes(self, metric: MetricComparison | None = None) -> Changes:
        gains = [gain for case in self.cases if (gain := case.gain(metric or self.main)) is not None]
        signs = Counter(np.sign(gains).tolist())
        return Changes(signs[1], signs[-1], signs[0])

    def worst_first(self, metric: MetricComparison | None = None) -> list[int]:
        """The indexes of the cases, by the largest regression and then by the tuned model's worst score."""
        chosen = metric or self.main
        direction = 1 if chosen.higher_is_better else -1

        def order(index: int) -> tuple[float, ...]:
            case = self.cases[index]
            gain = case.gain(chosen)
            if gain is None:
                return (math.inf,)
            # Many cases tie on a right-or-wrong metric, and the others tell those apart.
            others = [case.gain(other) or 0.0 for other in self.metrics]
            return gain, direction * case.scores[chosen.name].tuned, *others

        return sorted(range(len(self.cases)), key=order)

    def to_json(self) -> Record:
        report: Record = {
            "rows": self.rows,
            "cases": len(self.cases),
            "metrics": _as_json(self.metrics),
            "changes": self.changes()._asdict(),
            "breakdowns": {column: list(map(_group_json, own)) for column, own in self.breakdowns.items()},
        }
        if self.unleaked:
            report["unleaked"] = _group_json(self.unleaked)
        if self.confusion:
            report["confusion"] = dict(
                zip(("base", "tuned"), map(_confusion_json, self.confusion), strict=True)
            )
        return report


def _as_json(metrics: Sequence[MetricComparison]) -> list[Record]:
    return [metric.to_json() for metric in metrics]


def _group_json(group: Group) -> Record:
    return {"group": group.name, "rows": group.rows, "metrics": _as_json(group.metrics)}


def _confusion_json(confusion: Confusion) -> list[Record]:
    labels = [*confusion.labels, None]
    cells = Counter(zip(confusion.expected, confusion.predicted, strict=True))
    return [
        {"expected": labels[expected], "predicted": labels[predicted], "cases": cases}
        for (expected, predicted), cases in sorted(cells.items())
        if expected >= 0
    ]
