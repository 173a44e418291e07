"""Krippendorff's alpha, which allows any number of reviewers, missing answers, and near misses."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# Ordinal values are numbers, and Jaccard values are tuples of choices.
Level = Literal["nominal", "ordinal", "jaccard"]


def krippendorff_alpha(units: Iterable[Sequence[Hashable]], level: Level) -> float | None:
    """Return alpha for the answers that each unit was given: 1 is full agreement, and 0 is chance.

    It is undefined, and so None, if no unit has two answers or all the answers are the same.
    """
    patterns = Counter(tuple(unit) for unit in units if len(unit) > 1)
    values: list[Any] = list(dict.fromkeys(value for unit in patterns for value in unit))
    if len(values) < 2:
        return None
    if level == "ordinal":
        values.sort()
    index_of = {value: index for index, value in enumerate(values)}
    coincidences = np.zeros((len(values), len(values)))
    for unit, times in patterns.items():
        indexes, counts = np.unique([index_of[value] for value in unit], return_counts=True)
        pairs = np.outer(counts, counts) - np.diag(counts)
        coincidences[np.ix_(indexes, indexes)] += times * pairs / (len(unit) - 1)

    totals = coincidences.sum(axis=1)
    distances = _distances(values, totals, level)
    observed = (coincidences * distances).sum()
    expected = (np.outer(totals, totals) * distances).sum() / (totals.sum() - 1)
    return float(1 - observed / expected) if expected else None


def _distances(values: list[Any], totals: NDArray[np.float64], level: Level) -> NDArray[np.float64]:
    if level == "nominal":
        return 1 - np.eye(len(values))
    if level == "ordinal":
        midranks = totals.cumsum() - totals / 2
        return np.asarray(np.subtract.outer(midranks, midranks) ** 2)
    sets = list(map(frozenset, values))
    return np.array([[len(one ^ other) / max(len(one | other), 1) for other in sets] for one in sets])
