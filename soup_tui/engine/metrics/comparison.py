"""The difference between two models on the same rows, with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.records import Record
from soup_tui.engine.metrics.intervals import confidence_interval
from soup_tui.engine.metrics.jackknife import Estimate, jackknife
from soup_tui.engine.metrics.metric import Metric, Scores


class Change(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "no clear difference"


@dataclass(frozen=True, kw_only=True)
class MetricComparison:
    """`difference` is tuned minus base over `rows` rows, and `low` to `high` is its 95% interval.

    There is no interval if the rows are too few.
    """

    name: str
    base: float
    tuned: float
    difference: float
    low: float | None
    high: float | None
    rows: int
    higher_is_better: bool
    is_share: bool
    is_symptom: bool

    @property
    def change(self) -> Change:
        if self.low is None or self.high is None or self.low <= 0 <= self.high:
            return Change.UNCLEAR
        return Change.BETTER if (self.low > 0) == self.higher_is_better else Change.WORSE

    @property
    def is_absent_symptom(self) -> bool:
        """Whether no reply of either model shows it, so that it needs no line of its own."""
        return self.is_symptom and self.base == self.tuned == 0

    def to_json(self) -> Record:
        return vars(self) | {"change": self.change.value}


def compare(
    metric: Metric, base: Sequence[Scores], tuned: Sequence[Scores], among: NDArray[np.bool_] | None = None
) -> MetricComparison | None:
    """Compare two models on the cases that have a score for both, or return None if none has.

    Each side has one Scores or, for models that were trained with the same several seeds, one for each.
    `among` picks some of the cases.
    """
    is_scored = ~np.isnan(np.sum([scores.values for scores in (*base, *tuned)], axis=0))
    if among is not None:
        is_scored &= among
    if not is_scored.any():
        return None

    row_of_case = metric.context.rows[is_scored]
    base_estimate = jackknife(metric, base, is_scored, row_of_case)
    tuned_estimate = jackknife(metric, tuned, is_scored, row_of_case)
    differences = tuned_estimate.minus(base_estimate)
    low, high = confidence_interval(differences, _max_difference(metric, base_estimate, tuned_estimate))
    return MetricComparison(
        name=metric.name,
        base=base_estimate.value,
        tuned=tuned_estimate.value,
        difference=differences.value,
        low=low,
        high=high,
        rows=differences.rows,
        higher_is_better=metric.higher_is_better,
        is_share=metric.is_share,
        is_symptom=metric.is_symptom,
    )


def _max_difference(metric: Metric, base: Estimate, tuned: Estimate) -> float | None:
    """The metric's own limit or, if it has none, 1 for scores that are all 0 or 1."""
    is_binary = all(np.isin(estimate.by_case, (0, 1)).all() for estimate in (base, tuned))
    return metric.max_difference or (1.0 if is_binary else None)
