"""A logistic regression that orders rows for review, from the few that have a label."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from soup_tui.engine.core.vectors import normalised
from soup_tui.engine.selection.active.diversity import across_clusters
from soup_tui.engine.selection.active.options import Aim
from soup_tui.engine.selection.active.ranking import Floats
from soup_tui.engine.selection.active.scores import sigmoid
from soup_tui.engine.selection.suspects.probe import Features

# The wanted class is rare, so the unlabelled rows stand in for the other one. Together they weigh as much as
# this many labels. With them, one wanted row is enough to learn from.
_UNLABELLED_WEIGHT = 20
_MAX_ITERATIONS = 100
_TOLERANCE = 1e-5
_COLD_START_CLUSTERS = 32
_PROJECTED_WORD_DIMENSIONS = 128


class Classifier:
    """Orders a fixed set of rows. Its order depends only on their labels, and not on when they were given."""

    def __init__(self, features: Features) -> None:
        self._dense, self._words = features

    def order(self, labels: Floats, aim: Aim) -> tuple[NDArray[np.intp], Floats]:
        """Return the indexes of all the rows, the first to review first, and each row's score from 0 to 1.

        A label is 1 for a wanted row, 0 for another, and NaN if it is unknown. Until a row is known to be
        wanted, the order is a diverse one and the scores are NaN.
        """
        if not (labels == 1).any():
            return self._diverse_order, np.full(len(labels), np.nan)
        logits = self._fitted_logits(labels)
        keys = -logits if aim == "likely" else np.abs(logits)
        return np.argsort(keys, kind="stable"), sigmoid(logits)

    @cached_property
    def _diverse_order(self) -> NDArray[np.intp]:
        rng = np.random.default_rng(0)
        # K-means needs dense vectors, and a random projection keeps the similarities of the sparse ones.
        projection = rng.standard_normal((self._words.shape[1], _PROJECTED_WORD_DIMENSIONS), np.float32)
        vectors = normalised(np.hstack([self._dense, normalised(self._words @ projection)]))
        shuffled = rng.permutation(len(vectors))
        return shuffled[across_clusters(vectors[shuffled], _COLD_START_CLUSTERS)]

    def _logits(self, weights: Floats) -> Floats:
        """`weights` has the intercept, then the dense features' weights, and then the words'."""
        intercept, dense, words = np.split(weights.astype(np.float32), [1, 1 + self._dense.shape[1]])
        return np.asarray(intercept + self._dense @ dense + self._words @ words, np.float64)

    def _fitted_logits(self, labels: Floats) -> Floats:
        is_wanted = labels == 1
        is_unknown = np.isnan(labels)
        importance = np.where(is_unknown, min(_UNLABELLED_WEIGHT / max(is_unknown.sum(), 1), 1), 1.0)
        # Both classes get the same total weight, so that a score of 0.5 divides them however rare one is.
        importance[is_wanted] = importance[~is_wanted].sum() / is_wanted.sum()

        def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
            logits = self._logits(weights)
            loss = importance @ (np.logaddexp(0, logits) - is_wanted * logits)
            errors = (importance * (sigmoid(logits) - is_wanted)).astype(np.float32)
            gradient = np.concatenate([[errors.sum()], errors @ self._dense, self._words.T @ errors])
            return loss + weights @ weights / 2, gradient + weights

        start = np.zeros(1 + self._dense.shape[1] + self._words.shape[1])
        limits = {"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE}
        return self._logits(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=limits).x)
