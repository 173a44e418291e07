"""Metrics of how likely a model finds the row's own replies."""

from collections.abc import Sequence

from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.metric import Metric


class Loss(Metric):
    name = "loss"
    description = "The cross-entropy of the reference reply, per trained token."
    needs = Output.LIKELIHOODS
    higher_is_better = False
    is_share = False

    def score(self, prediction: Prediction, case: Case) -> float | None:
        log_prob, tokens = prediction.likelihoods[0]
        return -log_prob / tokens if tokens and case.expected else None

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        log_prob, tokens = prediction.likelihoods[0]
        return -log_prob, tokens
