"""Sorts a scorecard's cases by how they turned out: worse, better, the same, or wrong."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.metrics.comparison import MetricComparison

_PASS_MARK = 0.5
# A metric such as loss has no right and wrong, so this share of the cases stands in for the wrong ones.
_WORST_SHARE = 0.1


class Outcome(StrEnum):
    WORSE = "worse"
    BETTER = "better"
    SAME = "the same"
    WRONG = "wrong"

    def label(self, metric: MetricComparison) -> str:
        if self is not Outcome.WRONG:
            return self.value
        if metric.is_symptom:
            return "affected"
        return "wrong" if metric.is_share else "in the worst tenth"


def cases_with(outcome: Outcome, scorecard: Scorecard, metric: MetricComparison) -> set[int]:
    """The indexes of the cases with this outcome. A wrong one is wrong whatever the baseline did."""
    scored = {index: case for index, case in enumerate(scorecard.cases) if metric.name in case.scores}
    if outcome is not Outcome.WRONG:
        sign = {Outcome.WORSE: -1, Outcome.SAME: 0, Outcome.BETTER: 1}[outcome]
        return {index for index, case in scored.items() if np.sign(case.gain(metric) or 0) == sign}

    direction = 1 if metric.higher_is_better else -1
    merits = {index: direction * case.scores[metric.name].tuned for index, case in scored.items()}
    if metric.is_share:
        return {index for index, merit in merits.items() if merit < direction * _PASS_MARK}
    worst = sorted(merits, key=merits.__getitem__)[: max(round(_WORST_SHARE * len(merits)), 1)]
    best = max(merits.values(), default=0)
    return {index for index in worst if merits[index] < best}


def failing_cases(scorecard: Scorecard, metric: MetricComparison) -> list[int]:
    """The cases that are wrong or got worse, worst first."""
    failing = cases_with(Outcome.WRONG, scorecard, metric) | cases_with(Outcome.WORSE, scorecard, metric)
    return [index for index in scorecard.worst_first(metric) if index in failing]


@dataclass(frozen=True)
class CaseSelection:
    """Some of a scorecard's cases, as `metric` sees them: those `among` a `group` that have an `outcome`."""

    scorecard: Scorecard
    metric: MetricComparison
    group: str = ""
    among: Collection[int] | None = None
    outcome: Outcome | None = None

    def indexes(self) -> list[int]:
        """Worst regression first."""
        wanted = set(range(len(self.scorecard.cases)) if self.among is None else self.among)
        if self.outcome:
            wanted &= cases_with(self.outcome, self.scorecard, self.metric)
        return [index for index in self.scorecard.worst_first(self.metric) if index in wanted]
