"""The win rate from an LLM judge, on a server of the test's own."""

import re
import threading

import numpy as np
import pytest

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.inference.cache_only import NotCachedError, cache_only
from tests.engine.metrics.cases import case, metric, reply
from tests.servers import Raw

CASES = [case(f"Reference {row}.", f"Question {row}?", row=row) for row in range(3)]
BASE = [reply("bad"), reply("good"), reply("same")]
TUNED = [reply("good"), reply("bad"), reply("same")]


def prefers_good(asked):
    return re.search(r"<reply (A|B)>\ngood", asked.text)[1]


def judge_at(server, cases=CASES, **others):
    return metric("judge", cases, judge=f"{server.url}/v1/big", **others)


def test_the_judge_sees_both_orders_and_the_reference_and_no_identical_replies(serve):
    server = serve(prefers_good)
    base, tuned = judge_at(server).score_both(BASE, TUNED)
    assert (list(base.values), list(tuned.values)) == ([0, 1, 0.5], [1, 0, 0.5])
    assert sorted(re.search(r"Reference (\d)", asked.text)[1] for asked in server.asked) == list("0011")


def test_a_judge_that_always_picks_the_first_gives_a_tie(serve):
    server = serve(lambda _: "A")
    _, tuned = judge_at(server, [case(None, kind=Kind.PROMPT)]).score_both(BASE[:1], TUNED[:1])
    assert list(tuned.values) == [0.5]
    assert "<reference>" not in server.asked[0].text


def test_pairs_are_judged_at_the_same_time(serve):
    both_asked = threading.Barrier(2, timeout=10)

    def answer(asked):
        both_asked.wait()
        return prefers_good(asked)

    _, tuned = judge_at(serve(answer), retries=0).score_both(BASE, TUNED)
    assert list(tuned.values) == [1, 0, 0.5]


def test_scoring_again_asks_nothing_even_for_other_rows_of_the_same_data(serve, tmp_path):
    server = serve(prefers_good)
    judge_at(server, cache_folder=tmp_path / "new").score_both(BASE, TUNED)
    _, tuned = judge_at(server, CASES[1:], cache_folder=tmp_path / "new").score_both(BASE[1:], TUNED[1:])
    assert list(tuned.values) == [0, 0.5]
    assert len(server.asked) == 4


def test_unreadable_verdicts_are_left_out_and_counted(serve):
    judge = judge_at(
        serve(lambda asked: "Hard to say." if "Question 1" in asked.text else prefers_good(asked))
    )
    np.testing.assert_equal(judge.score_both(BASE, TUNED)[1].values, [1, np.nan, 0.5])
    assert re.search("1 of 2 pairs.*Hard to say", judge.notes[0])


def test_without_any_verdict_there_is_no_win_rate(serve):
    judge = judge_at(serve(lambda _: "Hard to say."))
    assert judge.value(judge.score_both(BASE, TUNED)[1]) is None


def test_a_dead_or_failing_server_is_an_error(serve):
    server = serve(lambda _: Raw(500, {"error": "out of order"}))
    with pytest.raises(SoupError, match=r"answered no request.*out of order"):
        judge_at(server, retries=0).score_both(BASE, TUNED)
    server.close()
    with pytest.raises(SoupError, match=r"judge did not finish.*Check that the server is running"):
        judge_at(server).score_both(BASE, TUNED)


def test_no_verdict_is_asked_for_where_only_the_cache_may_answer(serve, tmp_path):
    server = serve(prefers_good)
    judge_at(server, CASES[:1], cache_folder=tmp_path).score_both(BASE[:1], TUNED[:1])
    with cache_only():
        judge_at(server, CASES[:1], cache_folder=tmp_path).score_both(BASE[:1], TUNED[:1])
        with pytest.raises(NotCachedError):
            judge_at(server, cache_folder=tmp_path).score_both(BASE, TUNED)
    assert len(server.asked) == 2
