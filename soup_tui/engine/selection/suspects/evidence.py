"""The one scale on which rows are scored: how much likelier what is seen would be if the row were wrong.

Which signal deserves trust differs from one dataset to the next. So errors are planted on purpose, as decoys,
and the signals get the weights that best tell the dataset's own rows from them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

Floats = NDArray[np.float64]

# The share of rows that is supposed to be wrong before any has been looked at.
ERROR_RATE = 0.05
PRIOR_LOG_ODDS = float(np.log(ERROR_RATE / (1 - ERROR_RATE)))
# Fewer rows than this show too little of what a right one is like.
MIN_ITEMS = 10
# The chance that a row is real is kept within these, as some real rows are wrong and some decoys happen to
# be right. Without that, those few would decide the weights.
_MIN_CHANCE = 0.02
_MAX_CHANCE = 0.94


class Evidence(NamedTuple):
    """The log of the likelihood ratio of wrong to right, for the row at a position, and what it rests on."""

    position: int
    log_ratio: float
    reason: str


class Assessment(NamedTuple):
    """The evidence from one way of checking. `separation` is its AUC against decoys, where 0.5 is chance."""

    evidence: list[Evidence]
    separation: float


class Weights(NamedTuple):
    """A logistic regression over signals, each of which is higher for a row that is right."""

    slopes: Floats
    intercept: float

    def log_ratios(self, signals: Floats) -> Floats:
        return -(signals @ self.slopes + self.intercept)


def fit_weights(real: Floats, decoys: Floats) -> Weights:
    """Fit the weights, given a row of signals for each real item and each decoy. None is negative."""
    from scipy.optimize import minimize

    signals = np.concatenate([real, decoys])
    mean = signals.mean(axis=0)
    spread = np.maximum(signals.std(axis=0), 1e-4)
    inputs = np.column_stack([np.ones(len(signals)), (signals - mean) / spread])
    is_real = np.arange(len(signals)) < len(real)
    # Each side has the same weight in total, which makes the log-odds a likelihood ratio.
    importance = np.where(is_real, len(decoys) / len(real), 1)
    scale = _MAX_CHANCE - _MIN_CHANCE

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        sigmoid = expit(inputs @ weights)
        chance = _MIN_CHANCE + scale * sigmoid
        likelihood = np.where(is_real, chance, 1 - chance)
        errors = np.where(is_real, -1, 1) * importance / likelihood * scale * sigmoid * (1 - sigmoid)
        slopes = np.append(0, weights[1:])
        return slopes @ slopes / 2 - importance @ np.log(likelihood), inputs.T @ errors + slopes

    start = np.append(0, np.full(real.shape[1], 0.5))
    bounds = [(None, None)] + [(0, None)] * real.shape[1]
    fitted = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    slopes = fitted[1:] / spread
    return Weights(slopes, float(fitted[0] - slopes @ mean))


def area_under_curve(lower: Floats, higher: Floats) -> float:
    """The chance that a value of `higher` exceeds one of `lower`, with a tie as half."""
    ordered = np.sort(lower)
    ranks = ordered.searchsorted(higher, "left") + ordered.searchsorted(higher, "right")
    return float(ranks.mean() / (2 * len(lower)))
