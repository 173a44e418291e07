"""The difference between two models on the same rows, with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.records import Record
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

    def to_json(self) -> Record:
        return vars(self) | {"change": self.change.value}


def compare(
    metric: Metric, base: Sequence[Scores], tuned: Sequence[Scores], among: NDArray[np.bool_] | None = None
) -> MetricComparison | None:
    """Compare two models on the cases that have a score for both, or return None if none has.

    Each side has one Scores or, for models that were trained with the same several seeds, one for each.
    `among` picks some of the cases.
    """
    is_scored = ~np.isnan(base[0].values + tuned[0].values)
    if among is not None:
        is_scored &= among
    if not is_scored.any():
        return None
    differences = (tuned[0].values - base[0].values)[is_scored]
    margin = 2 * differences.std() / np.sqrt(len(differences))
    base_value = float(metric.from_counts(base[0].counts[is_scored].sum(0)))
    tuned_value = float(metric.from_counts(tuned[0].counts[is_scored].sum(0)))
    difference = tuned_value - base_value
    return MetricComparison(
        name=metric.name,
        base=base_value,
        tuned=tuned_value,
        difference=difference,
        low=float(difference - margin),
        high=float(difference + margin),
        rows=len(differences),
        higher_is_better=metric.higher_is_better,
        is_share=metric.is_share,
        is_symptom=metric.is_symptom,
    )
