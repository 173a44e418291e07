"""Estimates a metric's sampling variance by leaving out one row at a time.

This works for any metric that is a function of summed counts. A row is left out with all its cases, since
the replies of one conversation are not independent.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.metrics.metric import Floats, Metric, Scores

# What is left of equal values after sums in a different order.
ROUNDING_ERROR = 1e-11


class Estimate(NamedTuple):
    """A metric's value, or the difference between two models' values. Each array has a line for each seed.

    `by_case` has the cases' own scores, and `without_row` has the value with each row left out.
    """

    by_seed: Floats
    by_case: Floats
    without_row: Floats

    @property
    def value(self) -> float:
        mean = float(self.by_seed.mean())
        return 0.0 if abs(mean) < ROUNDING_ERROR else mean

    @property
    def rows(self) -> int:
        return int(self.without_row.shape[1])

    def minus(self, other: "Estimate") -> "Estimate":
        """The paired difference. A side with one seed is paired with every seed of the other."""
        return Estimate(*(own - others for own, others in zip(self, other, strict=True)))

    @property
    def influences(self) -> Floats:
        """How far each row pulls the value. For a mean, that is the row's score less the mean."""
        centre: Floats = self.without_row.mean(axis=1, keepdims=True)
        return (self.rows - 1) * (centre - self.without_row)

    @property
    def row_variance(self) -> float:
        """The variance that comes from which rows were drawn."""
        return float(self.influences.mean(axis=0).var(ddof=1) / self.rows)

    @property
    def seed_variance(self) -> float:
        """The further variance that comes from which seeds were drawn.

        Seeds also differ by chance on single rows. `row_variance` has that part, so it is taken out here.
        """
        seeds = len(self.by_seed)
        if seeds == 1:
            return 0.0
        between_seeds = float(self.by_seed.var(ddof=1))
        if seeds == 2:
            # Two seeds often agree by luck, and taking anything out would then hide a real variance.
            return between_seeds / seeds
        on_single_rows = float(self.influences.var(axis=0, ddof=1).mean()) / (self.rows - 1)
        return max(between_seeds - on_single_rows, 0.0) / seeds

    @property
    def skewness(self) -> float:
        """The skewness of the value's sampling distribution."""
        influences = self.influences.mean(axis=0)
        return float((influences**3).sum() / (influences**2).sum() ** 1.5)

    @property
    def degrees_of_freedom(self) -> float:
        """Those of `row_variance`, by Satterthwaite's rule. They are fewer if a few rows make most of it."""
        squares = self.influences.mean(axis=0) ** 2
        if not squares.any():
            return self.rows - 1
        excess_kurtosis = max(float((squares**2).mean() / squares.mean() ** 2) - 3, 0.0)
        return 2 / (2 / (self.rows - 1) + excess_kurtosis / self.rows)


def jackknife(
    metric: Metric, seeds: Sequence[Scores], is_scored: NDArray[np.bool_], row_of_case: NDArray[np.int64]
) -> Estimate:
    """One model's estimate over the scored cases. `row_of_case` has an entry for each of those."""
    order = np.argsort(row_of_case, kind="stable")
    _, row_starts = np.unique(row_of_case[order], return_index=True)
    cases_by_row = np.flatnonzero(is_scored)[order]

    by_seed = []
    without_row = []
    for scores in seeds:
        row_counts = np.add.reduceat(scores.counts[cases_by_row], row_starts)
        totals = row_counts.sum(axis=0)
        by_seed.append(metric.from_counts(totals))
        # Without the only row, nothing is left to have a value.
        remaining = totals - row_counts if len(row_starts) > 1 else row_counts
        without_row.append(metric.from_counts(remaining))
    by_case = [scores.values[is_scored] for scores in seeds]
    return Estimate(np.array(by_seed), np.array(by_case), np.array(without_row))
