"""Metrics of how likely a model finds the row's own replies."""

import math
from collections.abc import Sequence

from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.metric import Metric

# Stands in for NaN and infinity, so that a diverged model is the worse one instead of going unscored.
_DIVERGED_LOSS = 100.0


class Loss(Metric):
    name = "loss"
    description = "The cross-entropy of the reference reply, per trained token."
    requirement = "rows that have a good reply or a text"
    needs = Output.LIKELIHOODS
    higher_is_better = False
    is_share = False

    def applies(self, case: Case) -> bool:
        if case.example.kind is Kind.PROMPT:
            return case.expected is not None
        return case.example.label is not False

    def suits(self, case: Case) -> bool:
        # Preference training often makes even the chosen reply less likely, which is no regression.
        # A prompt's reference is only an answer to check against, not the wording to be learned.
        return case.example.kind not in (Kind.PREFERENCE, Kind.LABELLED, Kind.PROMPT)

    def score(self, prediction: Prediction, case: Case) -> float | None:
        log_prob, tokens = prediction.likelihoods[0]
        if not tokens:
            return None
        if not math.isfinite(log_prob):
            self.note(
                f"A model's loss is NaN or infinite on some rows, where it counts as {_DIVERGED_LOSS:g}."
            )
            return _DIVERGED_LOSS
        return -log_prob / tokens

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        tokens = prediction.likelihoods[0].tokens
        return score * tokens, tokens
