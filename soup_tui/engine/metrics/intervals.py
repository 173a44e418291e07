"""The 95% confidence interval of a paired difference. docs/metrics.md has its measured coverage."""

import math

import numpy as np

from soup_tui.engine.metrics.jackknife import ROUNDING_ERROR, Estimate

_UPPER_QUANTILE = 0.975
_NORMAL_QUANTILE = 1.959963984540054
_BISECTIONS = 50
# With fewer rows, equal scores on all of them do not show that two models are the same.
_MIN_ROWS_FOR_IDENTITY = 10


def confidence_interval(
    difference: Estimate, max_difference: float | None
) -> tuple[float, float] | tuple[None, None]:
    """The interval's two ends, or None for both if the rows are too few."""
    if difference.rows < 2:
        return None, None
    variance = difference.row_variance + difference.seed_variance
    if math.sqrt(variance) < ROUNDING_ERROR * max(abs(difference.value), 1):
        variance = 0.0

    if max_difference:
        return _bounded_interval(difference, variance, max_difference)
    if variance:
        return _t_interval(difference, variance)
    if difference.value:
        # Every row changed by the same amount, so what is uncertain is the share of rows that do.
        return _bounded_interval(difference, variance, abs(difference.value))
    return (0.0, 0.0) if difference.rows >= _MIN_ROWS_FOR_IDENTITY else (None, None)


def _t_quantile(difference: Estimate, variance: float, row_degrees: float) -> float:
    """How many standard errors the interval reaches, given how few the rows and the seeds are."""
    from scipy.special import stdtrit

    squared_margin = stdtrit(row_degrees, _UPPER_QUANTILE) ** 2 * difference.row_variance
    if difference.seed_variance:
        seeds = len(difference.by_seed)
        squared_margin += stdtrit(seeds - 1, _UPPER_QUANTILE) ** 2 * difference.seed_variance
    return math.sqrt(squared_margin / variance)


def _t_interval(difference: Estimate, variance: float) -> tuple[float, float]:
    """Student's t interval, made longer on the side of a long tail, where a small sample falls short."""
    quantile = _t_quantile(difference, variance, difference.degrees_of_freedom)
    row_share = difference.row_variance / variance
    skewness = difference.skewness * row_share**1.5 if row_share > ROUNDING_ERROR else 0.0
    # The first term of the Cornish-Fisher expansion of the t statistic.
    extension = skewness * (2 * _NORMAL_QUANTILE**2 + 1) / 6
    error = math.sqrt(variance)
    low = difference.value - (quantile - min(extension, 0)) * error
    high = difference.value + (quantile + max(extension, 0)) * error
    return low, high


def _bounded_interval(difference: Estimate, variance: float, limit: float) -> tuple[float, float]:
    """Tango's score interval, which stays honest when few rows differ, or when all do.

    It is made for independent rows that score 0 or 1. Partial scores, several cases in a row and several
    seeds enter through the effective sample size: how many such rows would give the same variance.
    """
    mean = float(np.clip(difference.value / limit, -1, 1))
    changed = float(np.clip(np.abs(difference.by_case).mean() / limit, abs(mean), 1))
    variance_of_one = (changed - mean**2) * limit**2

    size = float(difference.rows)
    is_binary_sample = math.isclose(variance * (size - 1), variance_of_one)
    if variance and variance_of_one and not is_binary_sample:
        quantile = _t_quantile(difference, variance, difference.rows - 1)
        size = variance_of_one / variance * (_NORMAL_QUANTILE / quantile) ** 2

    gained = (changed + mean) / 2
    lost = (changed - mean) / 2
    low = -_tango_upper_end(lost, gained, size) * limit
    high = _tango_upper_end(gained, lost, size) * limit
    return min(low, difference.value), max(high, difference.value)


def _tango_upper_end(gained: float, lost: float, size: float) -> float:
    """The largest true difference that the score test accepts, given the shares of rows gained and lost."""
    observed = gained - lost
    accepted = observed
    rejected = 1.0
    for _ in range(_BISECTIONS):
        candidate = (accepted + rejected) / 2
        # The likeliest share of lost rows, if the candidate is the truth, is the root of a quadratic.
        linear = (2 - observed) * candidate - gained - lost
        constant = -lost * candidate * (1 - candidate)
        likeliest_lost = (math.sqrt(max(linear**2 - 8 * constant, 0)) - linear) / 4
        variance = (2 * likeliest_lost + candidate * (1 - candidate)) / size
        if (candidate - observed) ** 2 <= _NORMAL_QUANTILE**2 * variance:
            accepted = candidate
        else:
            rejected = candidate
    return accepted
