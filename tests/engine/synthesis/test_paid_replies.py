"""A reply that was paid for is reused: after the input changes, a trial, or a job that wrote nothing."""

from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.data.columns import load_column
from tests.engine.pipelines.test_pipelines import SEED, run
from tests.engine.synthesis.teachers import answer, by_prompt, rows_by_check
from tests.servers import Raw
from tests.support import read, write

CHECKPOINT = Path("out.jsonl.checkpoint.jsonl")
BLOCKED = Raw(403, {"error": {"message": 'gpt-4o requires moderation. Your input was flagged for "hate"'}})


def prompts(*numbers):
    return [{"prompt": f"Prompt {number}?", "answer": "7"} for number in numbers]


@pytest.fixture
def server(serve):
    """Its reply differs with the seed, and so between samples."""
    return serve(lambda asked: "yes" if "Is it good" in asked.text else f"It is {asked.body['seed']}.")


def replies(rows):
    return [row["messages"][-1]["content"] for row in rows]


def test_moved_rows_keep_their_replies_and_equal_prompts_have_their_own(server):
    before = replies(answer(server, prompts(1, 2, 2, 3))[1])
    result, rows = answer(server, prompts(0, 2, 3, 2, 2), resume=True)
    after = replies(rows)
    assert (result.requests, result.reused) == (2, 3)
    assert after[1:4] == [before[1], before[3], before[2]]
    assert len(set(after)) == 5


def test_a_recipe_pays_to_answer_and_ask_about_only_the_new_row(server):
    nodes = [SEED, ("reply", "answer"), ("good", "ask", {"question": "Is it good?", "column": "good"})]
    write(prompts(1, 2, 3))
    run(*nodes, **server.options())
    assert len(server.asked) == 6
    write(prompts(0, 1, 2, 3))
    run(*nodes, **server.options())
    assert len(server.asked) == 8
    assert [row["_answer"]["source_line"] for row in read("out/good.jsonl")] == [1, 2, 3, 4]


def test_a_recipes_earlier_replies_do_not_count_against_its_token_cap(server):
    for last in (2, 4):
        write(prompts(*range(last)))
        run(SEED, ("reply", "answer"), **server.options(max_total_tokens=35))
    assert len(read("out/reply.jsonl")) == len(server.asked) == 4


def test_ask_sees_provenance_only_if_it_is_named(server):
    write([{"text": "A", "_evolve": {"seed": "Origin"}}])
    engine.ask("data.jsonl", question="Is it good?", column="a", **server.options())
    engine.ask("data.jsonl", question="Is it good?", column="b", fields=["_evolve"], **server.options())
    assert ["Origin" in asked.text for asked in server.asked] == [False, True]


@pytest.mark.parametrize("name", ["answer", "evolve", "augment", "best_of_n"])
def test_an_output_that_cannot_hold_the_provenance_is_refused_before_any_request(server, name):
    options = server.options(
        output="out.csv", **({"judge": f"{server.url}/j"} if name == "best_of_n" else {})
    )
    with pytest.raises(engine.GateError, match=f"field _{name} only as text.*allow_loss"):
        getattr(engine, name)(write(prompts(1)), **options)
    assert not server.asked


@pytest.mark.parametrize("force", [False, True])
def test_accepting_a_loss_afterwards_sends_nothing_again(server, force):
    write([{"prompt": "A?", "weight": 0.5}, '{"prompt": "B?", "weight": 1e999}'])
    options = server.options(output="out.parquet", force=force)
    refused = engine.answer("data.jsonl", **options)
    assert (refused.passed, "resume" in refused.summary) == (False, True)
    assert engine.answer("data.jsonl", **options, allow_loss=True).kept == len(server.asked) == 2


def test_replies_of_which_none_passed_outlive_reruns(server):
    for options in ({}, {}, {"temperature": 0.5}, {}):
        with pytest.raises(engine.SoupError, match=r"no reply passed.*resume"):
            answer(server, prompts(1, 2), keep_if="final_answer", **options)
    assert len(server.asked) == 4


def test_failed_requests_do_not_hide_that_no_reply_passed(serve):
    server = serve(by_prompt({"Prompt 1?": [("It is", "length"), "8"], "Prompt 2?": [BLOCKED]}))
    with pytest.raises(engine.SoupError, match="1 row: no reply passed"):
        answer(server, prompts(1, 2), n=2, keep_if="final_answer")


def test_an_existing_output_points_to_resume_and_force_starts_over(server):
    answer(server, prompts(1, 2))
    with pytest.raises(engine.InputError, match=r"already exists.*force.*resume"):
        answer(server, prompts(1, 2))
    assert answer(server, prompts(1, 2), force=True)[0].requests == 2
    CHECKPOINT.unlink()
    with pytest.raises(engine.InputError, match=r"to replace it\.$"):
        answer(server, prompts(1, 2))


def test_no_trial_discards_a_finished_jobs_replies(server):
    rows = prompts(1, 2, 3)
    answer(server, rows)
    saved = CHECKPOINT.read_bytes()
    same = answer(server, rows, force=True, trial=1)[0]
    assert (same.requests, same.tokens["input"], CHECKPOINT.read_bytes()) == (0, 10, saved)
    assert answer(server, rows, force=True, trial=1, seed=5)[0].requests == 1
    assert answer(server, [*rows, *prompts(4)], resume=True)[0].requests == 1
    assert answer(server, rows, resume=True, seed=5)[0].requests == 2
    assert answer(server, [*rows, *prompts(4)], resume=True)[0].requests == 0


def test_a_trial_leaves_a_stopped_job_unfinished(server):
    rows = prompts(1, 2, 3)
    answer(server, rows, max_total_tokens=1)
    Path("out.jsonl").unlink()
    engine.answer("data.jsonl", trial=2, **server.options(output="out.jsonl"))
    with pytest.raises(engine.InputError, match="unfinished job"):
        answer(server, rows)
    assert answer(server, rows, resume=True)[0].kept == len(server.asked) == 3


def test_trials_and_the_run_after_them_share_their_replies(server):
    write(prompts(1, 2, 3))
    sent = [engine.answer("data.jsonl", **server.options(trial=rows)).requests for rows in (2, 2, None)]
    assert sent == [2, 0, 1]


def test_only_the_replies_that_count_are_reported_as_reused(serve):
    server = serve(by_prompt({"Prompt 1?": [("It is", "length"), "7"]}))
    answer(server, prompts(1), n=6)
    result, _ = answer(server, prompts(1), n=2, resume=True)
    assert (result.reused, "1 of 2 requests failed" in result.summary) == (2, True)


def test_a_blocked_prompt_is_sent_once_and_has_no_pass_rate(serve):
    server = serve(by_prompt({"Prompt 1?": ["7"], "Prompt 2?": [BLOCKED]}))
    answer(server, prompts(2, 1), n=2, keep_if="final_answer")
    result, _ = answer(server, prompts(2, 1), n=4, keep_if="final_answer", resume=True)
    assert [asked.text for asked in server.asked].count("Prompt 2?") == 1
    assert load_column(engine.open("data.jsonl"), "pass_rate").to_list() == [None, 1]
    assert rows_by_check(result)["blocked_prompt"] == [1]


def test_every_replaced_reply_is_kept(serve):
    server = serve(by_prompt({"Why?": ["First", "Second", "Third"]}))
    rows = [{"prompt": "Why?", "completion": "Human"}]
    for _ in range(3):
        _, rows = answer(server, rows, force=True)
    columns = ["original_reply", "original_reply_2", "original_reply_3", "messages"]
    assert [rows[0][name][-1]["content"] for name in columns] == ["Human", "First", "Second", "Third"]
    assert engine.validate("out.jsonl").findings == []


def test_a_metric_that_suits_no_row_says_what_it_needs(server):
    message = "can be graded, as tool_arguments needs rows whose reply calls a tool. Name another metric"
    with pytest.raises(engine.InputError, match=message):
        answer(server, prompts(1, 2), keep_if="tool_arguments")
