"""Loss, preference and retrieval metrics, which need no generated reply."""

import math

import numpy as np
import pytest

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Likelihood, Output, Prediction
from soup_tui.engine.metrics.comparison import Change, compare
from tests.engine.metrics.cases import case, cases_of, metric, score

PAIR = case("Good.", kind=Kind.PREFERENCE)
QUERY = case("A passage.", kind=Kind.EMBEDDING)


def likely(*likelihoods):
    return Prediction(likelihoods=tuple(Likelihood(*each) for each in likelihoods))


def test_loss_weighs_tokens_and_leaves_out_bad_replies():
    loss = metric("loss", [case("a"), case("b"), case("c"), case("d", kind=Kind.LABELLED, label=False)])
    scores = loss.score_all([likely((-2, 1)), likely((-9, 9)), likely((0, 0)), likely((-50, 1))])
    np.testing.assert_equal(scores.values, [2, 1, np.nan, np.nan])
    assert loss.value(scores) == 1.1


def test_a_diverged_model_has_the_worse_loss():
    loss = metric("loss", cases_of("abcdefgh"))
    base, tuned = loss.score_both([likely((-n, 2)) for n in range(8)], [likely((math.nan, 2))] * 8)
    assert compare(loss, [base], [tuned]).change is Change.WORSE
    assert "NaN" in loss.notes[0]


def test_preference_accuracy_is_per_token_or_by_reward():
    assert score("preference_accuracy", likely((-10, 10), (-4, 2)), PAIR) == 1
    assert score("preference_accuracy", likely((-4, 2), (-10, 10)), PAIR) == 0
    by_reward = [Prediction(rewards=rewards) for rewards in [(1, -1), (0, 0), (-1, 1)]]
    assert [score("preference_accuracy", each, PAIR, available=[Output.REWARDS]) for each in by_reward] == [
        1,
        0.5,
        0,
    ]


def test_reward_accuracy_is_how_often_tuning_favoured_the_chosen_reply():
    accuracy = metric("reward_accuracy", cases_of("abcd", kind=Kind.PREFERENCE))
    before = [likely((-10, 5), (-5, 5))] * 4
    after = [likely((-9, 5), (-5, 5)), likely((-12, 5), (-9, 5)), likely((-9, 5), (-3, 5)), before[0]]
    base, tuned = accuracy.score_both(before, after)
    assert list(tuned.values) == [1, 1, 0, 0.5]
    result = compare(accuracy, [base], [tuned])
    assert (result.base, result.tuned) == (0.5, 0.625)
    assert -0.5 < result.low < 0 < result.high < 0.5
    with pytest.raises(InputError, match="compares two models"):
        accuracy.score_all(after)


def test_making_every_reply_likelier_is_no_agreement_with_the_labels():
    cases = [case("a", row=row, kind=Kind.LABELLED, label=row > 0) for row in range(10)]
    accuracy = metric("reward_accuracy", cases)
    before = [likely((-10, 5))] * 10
    likelier = [likely((-8, 5))] * 10
    assert accuracy.value(accuracy.score_both(before, likelier)[1]) == 0.5
    assert accuracy.value(accuracy.score_both(before, [likely((-12, 5)), *likelier[1:]])[1]) == 1


@pytest.mark.parametrize(
    ("name", "expected"), [("recall@1", 0), ("recall@2", 0.5), ("recall@20", 1), ("mrr", 0.5), ("mrr@1", 0)]
)
def test_recall_and_reciprocal_rank(name, expected):
    assert score(name, Prediction(ranks=(12, 2)), QUERY) == expected


@pytest.mark.slow
@pytest.mark.parametrize("cutoff", [1, 3, 10])
def test_ranking_metrics_are_scikit_learns(cutoff):
    from sklearn import metrics as sklearn

    rng = np.random.default_rng(0)
    similarities = rng.random((40, 30))
    ranks = (-similarities).argsort().argsort() + 1

    def ours(name, is_positive):
        ranking = metric(name, [QUERY] * 40)
        predictions = [
            Prediction(ranks=tuple(own[mask])) for own, mask in zip(ranks, is_positive, strict=True)
        ]
        return pytest.approx(ranking.value(ranking.score_all(predictions)))

    first = np.arange(40) % 30
    one_positive = np.eye(30, dtype=bool)[first]
    several = one_positive | (rng.random((40, 30)) < 0.1)
    assert ours(f"ndcg@{cutoff}", several) == sklearn.ndcg_score(several, similarities, k=cutoff)
    assert ours(f"recall@{cutoff}", one_positive) == sklearn.top_k_accuracy_score(
        first, similarities, k=cutoff
    )
    assert ours("mrr", one_positive) == sklearn.label_ranking_average_precision_score(
        one_positive, similarities
    )
