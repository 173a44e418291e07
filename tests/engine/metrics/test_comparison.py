"""Paired differences and their confidence intervals."""

import json
import pickle

import numpy as np
import pytest
from scipy import stats

from soup_tui.engine.metrics.comparison import Change, compare
from tests.engine.metrics.simulation import coverage, means, metric_of


def compared(base, tuned, name="exact_match", rows=None, among=None):
    """A side is a list of scores, or one such list for each seed."""
    base, tuned = ([means(seed) for seed in np.atleast_2d(side)] for side in (base, tuned))
    rows = range(len(base[0].values)) if rows is None else rows
    return compare(metric_of(name, rows), base, tuned, among)


@pytest.mark.parametrize(("gained", "lost", "same"), [(7, 1, 13), (0, 3, 40), (12, 0, 0), (0, 0, 12)])
def test_the_ends_for_scores_of_0_or_1_are_where_the_score_test_rejects(gained, lost, same):
    result = compared([0] * gained + [1] * lost + [1] * same, [1] * gained + [0] * lost + [1] * same)
    rows = gained + lost + same
    assert result.low < result.high
    for end in {result.low, result.high} - {result.difference}:
        # The likeliest share of lost rows is searched for here, and not solved for.
        shares = np.linspace(max(0, -end), (1 - end) / 2, 20_001)[1:-1]
        likelihoods = (
            gained * np.log(shares + end) + lost * np.log(shares) + same * np.log(1 - 2 * shares - end)
        )
        variance = (2 * shares[likelihoods.argmax()] + end * (1 - end)) / rows
        if same or end > 0:
            assert abs(result.difference - end) / variance**0.5 == pytest.approx(1.96, abs=0.01)


def test_a_few_rows_show_no_clear_difference_and_a_dozen_do():
    assert compared([0] * 3, [1] * 3).change is Change.UNCLEAR
    assert compared([0] * 12, [1] * 12).change is Change.BETTER
    assert compared([0] * 12, [1] * 12, "loops").change is Change.WORSE
    assert compared([0], [1]).low is None


def test_symmetric_differences_get_students_t_interval():
    base = np.linspace(2, 3, 9)
    tuned = base - np.linspace(0.1, 0.5, 9)
    result = compared(base, tuned, "loss")
    assert (result.low, result.high) == pytest.approx(
        tuple(stats.ttest_rel(tuned, base).confidence_interval())
    )
    assert result.change is Change.BETTER


def test_equal_differences_on_a_handful_of_rows_are_not_certain():
    assert compared([2.5] * 4, [2.5] * 4, "loss").low is None
    assert compared([2.1, 2.2, 2.3], [1.1, 1.2, 1.3], "loss").change is Change.UNCLEAR
    assert compared([2.5] * 20, [1.5] * 20, "loss").change is Change.BETTER
    same = compared([2.5] * 20, [2.5] * 20, "loss")
    assert (same.low, same.high, same.change) == (0, 0, Change.UNCLEAR)


def test_copies_of_a_case_in_one_row_add_no_certainty():
    base = [0, 0, 0, 1, 1, 0, 1, 0]
    tuned = [1, 1, 1, 1, 0, 0, 1, 1]
    once = compared(base, tuned)
    tenfold = compared(base * 10, tuned * 10, rows=list(range(8)) * 10)
    assert tenfold.rows == 8
    assert (tenfold.low, tenfold.high) == pytest.approx((once.low, once.high))


def test_seeds_that_disagree_make_a_difference_unclear():
    noise = np.random.default_rng(0).normal(0, 0.1, (3, 200))
    base = np.full((3, 200), 2.0)
    assert compared(base, base + noise - 0.2, "loss").change is Change.BETTER
    assert compared(base, base + noise - [[0.6], [0.1], [-0.1]], "loss").change is Change.UNCLEAR
    assert compared(base[0], base + noise - 0.2, "loss").difference == pytest.approx(-0.2, abs=0.02)


def test_only_the_picked_cases_that_both_models_have_a_score_for_are_compared():
    base = [0, np.nan, 0, 1, 1]
    tuned = [1, 1, np.nan, 1, 0]
    result = compared(base, tuned, among=np.array([True, True, True, True, False]))
    assert (result.base, result.tuned, result.rows) == (0.5, 1, 2)
    assert compared(base, tuned, among=np.array([False, True, True, False, False])) is None


def test_a_comparison_can_be_pickled_and_written_as_json():
    result = compared([0] * 12, [1] * 12)
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(json.dumps(result.to_json(), allow_nan=False))["change"] == "better"


@pytest.mark.slow
@pytest.mark.parametrize(
    "scenario",
    [
        "0 or 1",
        "0 or 1, several replies in a row",
        "Exponential",
        "Loss, weighted by tokens",
        "Macro F1, 5 uneven classes",
        "chrF",
        "0 or 1, 5 seeds that differ",
    ],
)
def test_the_intervals_cover_the_truth_95_times_in_100(scenario):
    assert 0.93 <= coverage(scenario, rows=100, trials=1500) <= 0.97
