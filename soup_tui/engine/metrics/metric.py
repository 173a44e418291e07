"""The base of every metric."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.options import MetricOptions

Floats = NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class MetricContext:
    """What a metric is set up from: all the cases, the user's options, and a folder for a judge's verdicts."""

    cases: Sequence[Case]
    options: MetricOptions = MetricOptions()
    cache_folder: Path | None = None
    progress: Progress = SILENT


class Scores(NamedTuple):
    """One model's scores. `values` has each case's own, and NaN where the metric does not apply.

    `counts` has a row of sufficient statistics for each case. Their sum over any cases gives the metric.
    """

    values: Floats
    counts: Floats


class Metric(ABC):
    """By default a metric is the mean of its cases' scores. A corpus-level one also says what to count."""

    name: str
    description: str
    needs: ClassVar[Output] = Output.REPLY
    higher_is_better: ClassVar[bool] = True
    # A share lies between 0 and 1, and is shown as a percentage.
    is_share: bool = True
    # A symptom is a sign of a broken fine-tune, and is always reported.
    is_symptom: ClassVar[bool] = False
    # A pairwise metric scores one model against another, and has no value for a model alone.
    is_pairwise: ClassVar[bool] = False

    def __init__(self, context: MetricContext) -> None:
        self.context = context

    @abstractmethod
    def score(self, prediction: Prediction, case: Case) -> float | None:
        """The score of one case, or None if the metric does not apply to it."""

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        return score, 1

    def from_counts(self, totals: Floats) -> Floats:
        """The metric's value for summed counts, which lie along the last axis."""
        return totals[..., 0] / totals[..., 1]

    def score_all(self, predictions: Sequence[Prediction]) -> Scores:
        """Score a model's predictions, one for each of the context's cases."""
        values = np.full(len(predictions), np.nan)
        counted = {}
        for index, (prediction, case) in enumerate(zip(predictions, self.context.cases, strict=True)):
            score = self.score(prediction, case) if getattr(prediction, self.needs) else None
            if score is not None:
                values[index] = score
                counted[index] = self.counts(prediction, case, score)
        counts = np.zeros((len(predictions), max(map(len, counted.values()), default=2)))
        for index, own_counts in counted.items():
            counts[index] = own_counts
        return Scores(values, counts)

    def score_both(self, base: Sequence[Prediction], tuned: Sequence[Prediction]) -> tuple[Scores, Scores]:
        return self.score_all(base), self.score_all(tuned)

    def value(self, scores: Scores) -> float | None:
        """The metric over all the cases, or None if it applies to none."""
        if np.isnan(scores.values).all():
            return None
        return float(self.from_counts(scores.counts.sum(0)))
