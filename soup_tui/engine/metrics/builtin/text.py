"""Metrics that compare a reply's text with the reference's."""

from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.metric import Metric


class ExactMatch(Metric):
    name = "exact_match"
    description = "Whether the reply is the reference, apart from white space around it."

    def score(self, prediction: Prediction, case: Case) -> float | None:
        if not prediction.reply or not case.expected:
            return None
        return float(prediction.reply.text.strip() == case.expected.text.strip())
