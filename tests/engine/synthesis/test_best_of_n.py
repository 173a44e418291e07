"""best-of-n keeps columns, tools, calls and reasoning, with a judge or through a candidates file."""

from itertools import cycle
from pathlib import Path

import pyarrow.json
import pytest

from soup_tui import engine
from soup_tui.display.hidden_differences import whole_text
from soup_tui.display.review import candidate_panes
from tests.engine.synthesis.teachers import AFTER_A_RESULT, by_prompt, call, message, reply
from tests.servers import Raw
from tests.support import read, write

COLUMNS = '"id": "007", "price": 1.10'


@pytest.fixture
def server(serve):
    cities = cycle(["Rome", "Lima"])

    def teacher_and_judge(asked):
        if "<reply>" in asked.text:
            return "5" if "Lima" in asked.text.partition("<reply>")[2] else "1"
        city = next(cities)
        return reply(asked, reasoning=f"Perhaps {city}.", arguments={"city": city})

    line = write([AFTER_A_RESULT]).read_text().strip()
    write([f"{line[:-1]}, {COLUMNS}}}"])
    return serve(teacher_and_judge)


def calling(city):
    return message("assistant", "", reasoning_content=f"Perhaps {city}.", tool_calls=[call(city, "c2")])


def assert_all_is_kept():
    [best] = read("best.jsonl")
    [pair] = read("pairs.jsonl")
    assert (best["messages"][-1], best["messages"][2]["train"]) == (calling("Lima"), False)
    assert (pair["prompt"], pair["chosen"], pair["rejected"]) == (
        AFTER_A_RESULT["messages"],
        [calling("Lima")],
        [calling("Rome")],
    )
    assert best["tools"] == pair["tools"] == AFTER_A_RESULT["tools"]
    for name in ("best.jsonl", "pairs.jsonl"):
        assert COLUMNS in Path(name).read_text()
        assert engine.validate(name).usable == 1


def test_with_a_judge(server):
    options = server.options(n=2, judge=f"{server.url}/judge", output="best.jsonl", emit_pairs="pairs.jsonl")
    [shown] = engine.best_of_n("data.jsonl", **options, trial=1).exhibits
    assert shown.record["messages"][-1] == calling("Lima")
    assert engine.best_of_n("data.jsonl", **options, resume=True).requests == 0
    assert server.asked[0].body["tools"] == AFTER_A_RESULT["tools"]
    assert_all_is_kept()


def test_through_review(server):
    engine.best_of_n("data.jsonl", **server.options(n=2, export_candidates="c.jsonl"))
    data = engine.open("c.jsonl")
    row = data.row(2)
    shown = whole_text(candidate_panes(row, row.example, [0, 1], 1, [])[2].document)
    assert ("Perhaps Lima." in shown, "get.weather" in shown) == (True, True)
    data.judge(2, "rank 2>1")
    engine.review_export(data, to="judgments", output="j.jsonl")
    engine.best_of_n("c.jsonl", judgments="j.jsonl", output="best.jsonl", emit_pairs="pairs.jsonl")
    assert_all_is_kept()


def rate_by_digit(asked):
    return asked.text.partition("Reply ")[2][0]


@pytest.mark.parametrize(("reasoning", "side_type"), [("", str), ("Hmm.", list)])
def test_all_pairs_of_a_file_have_one_form(serve, reasoning, side_type):
    digits = cycle("12")

    def teacher_and_judge(asked):
        if "<reply>" in asked.text:
            return rate_by_digit(asked)
        return reply(asked, f"Reply {next(digits)}", reasoning if asked.text == "B?" else "")

    server = serve(teacher_and_judge)
    options = server.options(n=2, judge=f"{server.url}/j", concurrency=1, emit_pairs="pairs.jsonl")
    engine.best_of_n(write([{"prompt": "A?"}, {"prompt": "B?"}]), output="best.jsonl", **options)
    assert {type(pair[side]) for pair in read("pairs.jsonl") for side in ("prompt", "chosen")} == {side_type}
    assert [pyarrow.json.read_json(name).num_rows for name in ("best.jsonl", "pairs.jsonl")] == [2, 2]


def test_the_prompts_that_are_left_out_are_listed(serve):
    replies = {"A?": ["Yes", "No"], "B?": ["Yes", ""], "C?": [Raw(500)], "D?": [""]}
    server = serve(by_prompt(replies))
    write([{"prompt": prompt} for prompt in replies])
    result = engine.best_of_n("data.jsonl", **server.options(n=2, retries=0, export_candidates="c.jsonl"))
    assert {each.reason: list(each.rows) for each in result.findings if each.check == "left_out"} == {
        "left out, as it has fewer than two usable candidates": [2],
        "left out, as a request got no reply": [3],
        "left out, as the model or the judge gave no usable reply": [4],
    }
