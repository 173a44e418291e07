import shutil

import pytest

from soup_tui import engine
from tests.support import CASES, chat, pair, write

QUESTION = "How do the tides come about, and why are there two?"


def flagged(rows):
    return {each.check: list(each.rows) for each in engine.lint(write(rows)).findings if each.severity}


@pytest.mark.parametrize(
    ("row", "is_leak"),
    [
        (pair(QUESTION, QUESTION, "The moon."), True),
        (pair(QUESTION, f"### Instruction:\n{QUESTION}\n### Response:\nThe moon.", "Wind."), True),
        (pair(QUESTION, "The moon.", QUESTION), False),
        (pair(QUESTION, f'You ask "{QUESTION}" It is the moon.', "Wind."), False),
        (pair(QUESTION, f"## {QUESTION}\nThe moon.", "Wind."), False),
        (pair(f"Repeat this. {QUESTION}", f"Repeat this. {QUESTION}", "No."), False),
        (
            pair(
                "The main cause of the tides on our planet",
                "The main cause of the tides on our planet is the moon.",
                "x",
            ),
            False,
        ),
        (chat(QUESTION, QUESTION, label=True), True),
        (chat(QUESTION, QUESTION, label=False), False),
    ],
)
def test_only_an_unwanted_echo_in_the_preferred_reply_is_a_leak(row, is_leak):
    assert ("prompt_leak" in flagged([row])) is is_leak


def test_replies_that_differ_in_case_do_not_contradict_each_other():
    rows = [
        chat("Put it in capitals: ok", "OK", label=True),
        chat("Put it in capitals: ok", "ok", label=False),
    ]
    assert flagged(rows) == {}


def test_a_reversed_pair_names_its_opposite():
    data = engine.open(write([pair("q", "a", "b"), pair("r", "a", "b"), pair("q", "b", "a")]))
    [finding] = [each for each in engine.lint(data).findings if each.severity]
    assert finding.explain(data.row(1)) == "Row 3 is the same with chosen and rejected swapped."


@pytest.mark.parametrize(
    "scores",
    [
        lambda good, bad: {"chosen-rating": good, "rejected-rating": bad},
        lambda good, bad: {"chosen_avg_rating": str(good), "rejected_avg_rating": str(bad)},
        lambda good, bad: {"chosenScore": good, "rejectedScore": bad},
        lambda good, bad: {"rewards/chosen": good, "rewards/rejected": bad},
        lambda good, bad: {"chosen_reward_scaled": good, "rejected_reward_scaled": bad},
        lambda good, bad: {"preferred_score": good, "non_preferred_score": bad},
        lambda good, bad: {"metadata": {"score_chosen": good, "score_rejected": bad}},
        lambda good, bad: {"scores": {"chosen": good, "rejected": bad}},
        lambda good, bad: {"chosen_rank": 10 - good, "rejected_rank": 10 - bad},
    ],
)
def test_score_columns_in_other_spellings(scores):
    rows = [pair(f"q{bad}", "a", "b") | scores(5, bad) for bad in (1, 5, 9)]
    assert flagged(rows) == {"equal_scores": [2], "inverted_scores": [3]}


def test_a_measure_of_something_else_or_one_favourable_score_is_no_fault():
    toxicity = {"chosen_toxicity_score": 0, "rejected_toxicity_score": 1}
    tie_broken = {"chosen_rating": 4, "rejected_rating": 4, "chosen_reward": 2, "rejected_reward": 1}
    assert flagged([pair("q", "a", "b") | toxicity, pair("r", "a", "b") | tie_broken]) == {}


def test_health_shows_the_scores_of_a_tied_or_inverted_pair():
    data = engine.open(shutil.copy(CASES / "pair_ultrafeedback.jsonl", "."))
    findings = {each.check: each for each in engine.score(data).findings}
    assert (findings["equal_scores"].rows, findings["inverted_scores"].rows) == ([2], [3])
    assert findings["equal_scores"].explain(data.row(2)) == "score_chosen is 7, and score_rejected is 7."


def test_a_gap_in_length_that_may_be_chance_is_no_bias():
    lengths = [(50, 10), (10, 30), (40, 20)]
    assert flagged([pair(f"q{a}", "x " * a, "y " * b) for a, b in lengths]) == {}
