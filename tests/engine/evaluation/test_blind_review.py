import json
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference.model_reply import ModelReply
from tests.evaluation import SYSTEM, WORDS, labelled, script_replies, things
from tests.support import read, write
from tests.training import config, trained

pytestmark = pytest.mark.slow

SHRUGS = dict.fromkeys([*WORDS["fruit"], *WORDS["tool"]], "no idea")
TOOL = {"type": "function", "function": {"name": "sort", "parameters": {"type": "object"}}}


def judge(path, prefers, rows=None, author="tester"):
    """Give the win to the side for which `prefers` holds."""
    data = engine.open(path, author=author)
    for number, pair in list(enumerate(read(path), 1))[:rows]:
        data.judge(number, "agree" if prefers(pair["chosen"][0]) else "swap")


def is_tuned(message):
    return message["content"] != "no idea"


@pytest.fixture
def review(classifier_run, monkeypatch):
    script_replies(monkeypatch, base=SHRUGS)
    write(things(30, first=500), "test.jsonl")
    engine.evaluate("run", data="test.jsonl", metric="accuracy")
    return engine.blind_review("run")


def test_only_differing_replies_are_paired_and_nothing_says_whose_they_are(review):
    pairs = read(review.file)
    assert (review.pairs, len(pairs), review.win_rate) == (20, 20, None)
    assert {tuple(pair) for pair in pairs} == {("prompt", "chosen", "rejected")}
    assert 5 <= sum(is_tuned(pair["chosen"][0]) for pair in pairs) <= 15
    prompts = [pair["prompt"][1]["content"] for pair in pairs]
    assert prompts != sorted(prompts)
    with pytest.raises(engine.InputError, match="No pair has a winner yet"):
        engine.blind_review("run", output="pairs.jsonl")


def test_verdicts_give_a_win_rate_and_pairs_that_dpo_trains_on(review, cli, tiny_model):
    judge(review.file, is_tuned, rows=9)
    engine.open(review.file).judge(10, "tie")
    report = cli("blind-review", "run", "-o", "pairs.jsonl", "--json").json
    assert (report["reviewed"], report["win_rate"]) == (10, pytest.approx(0.95))
    assert 0.5 < report["low"] < 0.95 < report["high"] <= 1
    assert report["findings"][0]["check"] == "spent_rows"
    pairs = list(engine.open("pairs.jsonl"))
    assert [(is_tuned(pair["chosen"][0]), pair["prompt"][0]["content"]) for pair in pairs] == [
        (True, SYSTEM)
    ] * 9
    run = trained(config(tiny_model, "dpo", {"train": "pairs.jsonl", "val_split": 0}, max_steps=1))
    assert run.state().rows == 9

    # A second reviewer who disagrees makes those rows ties, and keeps them out of the pairs.
    judge(review.file, lambda message: not is_tuned(message), rows=2, author="other")
    again = engine.blind_review("run", output="pairs.jsonl", force=True)
    assert (again.win_rate.comparison.tuned, len(read("pairs.jsonl"))) == (pytest.approx(0.85), 7)


def test_verdicts_carry_over_to_an_evaluation_of_more_rows(review):
    judge(review.file, is_tuned, rows=6)
    write([*things(30, first=500), *things(9, first=700)], "test.jsonl")
    larger = engine.blind_review("run")
    assert (larger.pairs, larger.reviewed, larger.win_rate.comparison.tuned) == (26, 6, 1)


@pytest.mark.parametrize("as_tags", [False, True])
def test_pairs_keep_their_tools_in_the_form_that_the_rows_had(classifier_run, monkeypatch, as_tags):
    script_replies(
        monkeypatch, tuned={"plum": ModelReply(raw="", text="", calls=(ToolCall("sort", {"a": 1}),))}
    )
    row = labelled("1 plum", "fruit", tools=[TOOL])
    if as_tags:
        row = labelled("1 plum", "fruit", system=f"{SYSTEM}\n<tools>\n{json.dumps([TOOL])}\n</tools>")
    engine.evaluate("run", data=write([row], "test.jsonl"), metric="exact_match")
    path = engine.blind_review("run").file
    judge(path, lambda message: message["content"] != "fruit")
    engine.blind_review("run", output="pairs.jsonl")
    pair = engine.open("pairs.jsonl").row(1).example
    assert (pair.tools, pair.turns[0].text, pair.had_tool_tags) == ((TOOL,), SYSTEM, as_tags)
    assert (pair.chosen[0].calls[0].arguments, pair.rejected[0].text) == ({"a": 1}, "fruit")


def test_equal_replies_leave_nothing_to_review(classifier_run, monkeypatch):
    script_replies(monkeypatch)
    engine.evaluate("run", metric="accuracy")
    with pytest.raises(engine.InputError, match="same reply to every row"):
        engine.blind_review("run")
    assert not Path("run/reviews").exists()
