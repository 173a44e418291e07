"""Metrics of whether a model agrees with a row's preference."""

from collections.abc import Sequence

import numpy as np

from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.metric import Floats, Metric, PairwiseMetric, Scores, ratio

_CHANCE = 0.5
# The same weights give log-probabilities that differ by this much from one batch to another.
_LOG_PROB_NOISE = 1e-4
# An example's label: none for a pair, and true or false for one reply.
_LABELS = (None, True, False)


def _agreement(margin: float, tolerance: float = 0.0) -> float:
    """1 for a margin in favour of the preferred reply, a half for a tie, and otherwise 0."""
    return _CHANCE if abs(margin) <= tolerance else float(margin > 0)


class PreferenceAccuracy(Metric):
    name = "preference_accuracy"
    description = "How often the chosen reply is likelier than the rejected one, per token."
    requirement = "preference pairs"
    needs = Output.LIKELIHOODS

    def applies(self, case: Case) -> bool:
        return case.example.kind is Kind.PREFERENCE

    def score(self, prediction: Prediction, case: Case) -> float | None:
        per_token = [log_prob / tokens for log_prob, tokens in prediction.likelihoods if tokens]
        return _agreement(per_token[0] - per_token[1]) if len(per_token) == 2 else None


class RewardModelAccuracy(PreferenceAccuracy):
    description = "How often the chosen reply gets a higher reward than the rejected one."
    needs = Output.REWARDS

    def score(self, prediction: Prediction, case: Case) -> float | None:
        rewards = prediction.rewards
        return _agreement(rewards[0] - rewards[1]) if len(rewards) == 2 else None


class RewardAccuracy(PairwiseMetric):
    """The accuracy of DPO's implicit reward, which is the log-ratio of the tuned and base likelihoods.

    Good and bad replies weigh the same however many there are of each. Otherwise a model that made every
    reply likelier would score the share of good ones.
    """

    name = "reward_accuracy"
    description = "How often tuning moved the likelihoods towards the preferred reply. Chance is 50%."
    requirement = "preference pairs, or replies that are labelled true or false"
    needs = Output.LIKELIHOODS

    def applies(self, case: Case) -> bool:
        return case.example.kind in (Kind.PREFERENCE, Kind.LABELLED)

    @property
    def max_difference(self) -> float:
        return _CHANCE

    def score_both(self, base: Sequence[Prediction], tuned: Sequence[Prediction]) -> tuple[Scores, Scores]:
        scores = [self._score_change(*each) for each in zip(base, tuned, self.context.cases, strict=True)]
        at_chance = [None if score is None else _CHANCE for score in scores]
        return self._collect(base, at_chance), self._collect(tuned, scores)

    def _score_change(self, base: Prediction, tuned: Prediction, case: Case) -> float | None:
        rewards = [
            after.log_prob - before.log_prob
            for before, after in zip(base.likelihoods, tuned.likelihoods, strict=False)
            if before.tokens and after.tokens
        ]
        if case.example.kind is Kind.PREFERENCE and len(rewards) == 2:
            return _agreement(rewards[0] - rewards[1], _LOG_PROB_NOISE)
        if case.example.kind is Kind.LABELLED and rewards:
            return _agreement(rewards[0] if case.example.label else -rewards[0], _LOG_PROB_NOISE)
        return None

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        in_group = [float(case.example.label is label) for label in _LABELS]
        return [score * is_member for is_member in in_group] + in_group

    def from_counts(self, totals: Floats) -> Floats:
        agreements, sizes = np.split(totals, 2, axis=-1)
        return ratio(ratio(agreements, sizes).sum(axis=-1), (sizes > 0).sum(axis=-1))
