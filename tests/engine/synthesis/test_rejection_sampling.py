"""`data answer --keep-if`: which replies pass, the pass rates, the pairs, and what a resume pays for."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.command.jobs import find_job
from soup_tui.engine.data.columns import load_column, saved_column_names
from tests.engine.synthesis.teachers import (
    AFTER_A_RESULT,
    answer,
    by_prompt,
    call,
    message,
    reply,
    rows_by_check,
)
from tests.servers import Raw, in_turn
from tests.support import chat, read, write

SUMS = [
    {"question": "1+1?", "answer": "One and one.\n#### 2"},
    {"question": "2+2?", "answer": "#### 4"},
    {"question": "3+3?", "answer": "#### 6"},
]


@pytest.fixture
def server(serve):
    first = ["It is 2.", "It is 3.", ("It is 2", "length"), "So \\boxed{2}"]
    return serve(by_prompt({"1+1?": first, "2+2?": ["It is 5."], "3+3?": ["It is 6."]}))


def pass_rates(name="pass_rate"):
    return load_column(engine.open("data.jsonl"), name).to_list()


def replies(rows):
    return [row["messages"][-1]["content"] for row in rows]


def test_distinct_passing_replies_are_kept_with_their_pass_rates_and_pairs(server, cli):
    result, rows = answer(server, SUMS, n=4, keep_if="final_answer", emit_pairs="pairs.jsonl")
    assert replies(rows) == ["It is 2.", "So \\boxed{2}", "It is 6."]
    assert [row["_answer"]["pass_rate"] for row in rows] == [0.5, 0.5, 1]
    assert (result.kept, result.pairs, result.pass_rate, result.output) == (3, 1, 0.5, "out.jsonl")
    assert pass_rates() == [0.5, 0, 1]
    assert rows_by_check(result)["never_passed"] == [2]
    assert len({asked.body["seed"] for asked in server.asked}) == 12

    [pair] = read("pairs.jsonl")
    assert (pair["chosen"], pair["rejected"], pair["answer"]) == (
        [message("assistant", "It is 2.")],
        [message("assistant", "It is 3.")],
        SUMS[0]["answer"],
    )
    validation = engine.validate("pairs.jsonl")
    assert (validation.kind, validation.usable, validation.findings) == ("preference", 1, [])
    assert cli("data", "export", "data.jsonl", "--where", "pass_rate = 0", "-o", "hard.jsonl").code == 0
    assert read("hard.jsonl") == [SUMS[1]]


def test_pass_rates_are_saved_even_if_nothing_passes_and_skip_dropped_rows(server):
    engine.open(write(SUMS[:2])).drop(1)
    with pytest.raises(engine.SoupError, match="no reply passed"):
        engine.answer("data.jsonl", keep_if="final_answer", column="Small model", **server.options())
    assert pass_rates("small_model") == [None, 0]


def test_a_trial_shows_a_failing_reply_too_and_saves_no_column(server):
    trial = engine.answer(write(SUMS), keep_if="final_answer", trial=2, **server.options())
    assert [row.record["_answer"].get("passed") for row in trial.exhibits] == [None, False]
    assert (trial.kept, len(server.asked)) == (1, 2)
    assert saved_column_names(engine.open("data.jsonl")) == []


def test_a_prompt_with_a_missing_reply_has_no_pass_rate_until_it_is_resumed(serve):
    server = serve(by_prompt({"1+1?": ["2", Raw(500), "3"], "2+2?": ["4"]}))
    options = {"n": 2, "keep_if": "final_answer", "retries": 0}
    answer(server, SUMS[:2], **options)
    assert pass_rates() == [None, 1]
    assert answer(server, SUMS[:2], **options, resume=True)[0].requests == 1
    assert pass_rates() == [0.5, 1]


def test_resuming_may_sample_more_and_grade_differently(server):
    answer(server, SUMS, n=2)
    result, rows = answer(server, SUMS, n=4, keep_if="final_answer", max_per_prompt=1, resume=True)
    assert (result.requests, replies(rows)) == (6, ["It is 2.", "It is 6."])


def test_a_column_of_answers_outranks_an_earlier_teachers_reply(server):
    _, rows = answer(server, [chat("3+3?", "It is 7.", answer="6")], keep_if="final_answer")
    assert replies(rows) == ["It is 6."]


def test_a_row_that_the_metric_cannot_score_costs_nothing(server):
    result, _ = answer(
        server, [{"question": "Why?", "answer": "Just because."}, SUMS[2]], keep_if="final_answer"
    )
    assert (rows_by_check(result)["left_out"], len(server.asked)) == ([1], 1)


def test_calls_are_graded_against_the_rows_own(serve):
    cities = iter(["Rome", "Lima", "Lima"])
    server = serve(lambda asked: reply(asked, arguments={"city": next(cities)}))
    own = message("assistant", "", tool_calls=[call("Lima", "c9")])
    row = AFTER_A_RESULT | {"messages": [*AFTER_A_RESULT["messages"], own]}
    _, [written] = answer(server, [row], n=3, keep_if="tool_arguments", emit_pairs="pairs.jsonl")
    assert (written["original_reply"], written["_answer"]["pass_rate"]) == ([own], 2 / 3)
    [pair] = read("pairs.jsonl")
    assert (pair["prompt"], pair["tools"]) == (AFTER_A_RESULT["messages"], row["tools"])
    assert pair["rejected"][0]["tool_calls"] == [call("Rome", "c2")]
    assert engine.validate("pairs.jsonl").usable == 1


def test_labels_are_known_from_the_whole_file(serve):
    rows = [chat(f"Text {number}", label) for number, label in enumerate(["good", "bad"] * 3)]
    result, _ = answer(serve(lambda _: "It is good."), rows, keep_if="accuracy")
    assert (result.kept, pass_rates()) == (3, [1, 0] * 3)


def test_a_schema_file_is_the_test(serve):
    Path("schema.json").write_text('{"type": "object", "required": ["a"]}')
    server = serve(in_turn('{"b": 1}', '{"a": 1}'))
    _, rows = answer(server, [chat("JSON?")], n=2, keep_if="json_schema", json_schema="schema.json")
    assert replies(rows) == ['{"a": 1}']


def test_the_users_function_runs_on_the_main_thread_and_needs_a_threshold_for_fractions(serve):
    Path("mine.py").write_text(
        "import threading\n"
        "def score(reply, row):\n"
        "    assert threading.current_thread() is threading.main_thread()\n"
        "    return None if reply == 'skip' else float(reply) * row['scale']\n"
    )
    server = serve(in_turn("3", "skip", "1", "4", "2"))
    options = {"n": 5, "keep_if": "mine.py:score", "emit_pairs": "pairs.jsonl"}
    rows = [{"prompt": "Pick.", "scale": 0.1}]
    with pytest.raises(engine.InputError, match="not pass or fail"):
        answer(server, rows, **options)
    result, written = answer(server, rows, **options, threshold=0.25, resume=True)
    assert (replies(written), result.pass_rate, len(server.asked)) == (["4", "3"], 0.5, 5)
    [pair] = read("pairs.jsonl")
    assert (pair["chosen"][0]["content"], pair["rejected"][0]["content"]) == ("4", "1")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"keep_if": "final_anser"}, "final_answer"),
        ({"keep_if": "judge"}, "best-of-n"),
        ({"keep_if": "loss"}, "does not score a reply"),
        ({"keep_if": "chrf"}, "threshold"),
        ({"keep_if": "exact_match", "threshold": 50}, "from 0 to 1"),
        ({"keep_if": "tool_arguments"}, "can be graded.*calls a tool"),
        ({"keep_if": "exact_match", "emit_pairs": "p.jsonl"}, "two replies"),
        ({"keep_if": "exact_match", "n": 2, "emit_pairs": "p.docx"}, "must end in"),
        ({"keep_if": "exact_match", "n": 2, "emit_pairs": "out.jsonl"}, "same file"),
        ({"keep_if": "exact_match", "column": "turns"}, "built-in"),
        ({"keep_if": "exact_match", "json_schema": "data.jsonl"}, "applies only"),
        ({"n": 2, "emit_pairs": "p.jsonl"}, "applies only"),
        ({"n": 2, "temperature": 0}, "all be the same"),
        ({"answered": "skip"}, "no prompt to answer"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(server, options, error):
    with pytest.raises(engine.InputError, match=error):
        answer(server, SUMS, **options)
    assert server.asked == []


def doubles(rows):
    return write([{"question": f"Twice {number}?", "answer": f"#### {2 * number}"} for number in range(rows)])


def right_for_even_seeds(asked):
    number = int(asked.text.split()[1].rstrip("?"))
    return f"Try {asked.body['seed']} gives {2 * number + asked.body['seed'] % 2}."


@pytest.mark.slow
def test_killed_and_resumed_it_pays_twice_only_for_the_requests_in_flight(serve):
    prompts, n, concurrency, kills = 100, 4, 4, [30, 170, 333]
    doubles(prompts)
    lock = threading.Lock()
    received = 0

    def teacher(asked):
        nonlocal received
        with lock:
            received += 1
            if received in kills:
                process.kill()
        return right_for_even_seeds(asked)

    server = serve(teacher)
    flags = ["--n", str(n), "--keep-if", "final_answer", "--concurrency", str(concurrency), *server.flags()]
    command = [sys.executable, "-m", "soup_tui", "data", "answer", "data.jsonl", *flags, "--resume"]
    command += ["-o", "out.jsonl", "--emit-pairs", "pairs.jsonl"]
    for exit_code in [-signal.SIGKILL] * len(kills) + [0]:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        assert process.wait() == exit_code

    # A kill may come between a request's headers and its body.
    distinct = {(asked.text, asked.body["seed"]) for asked in server.asked if asked.body}
    assert len(distinct) == prompts * n
    assert len(server.asked) <= prompts * n + concurrency * len(kills)
    resumed_rates = pass_rates()
    options = server.options(
        n=n, keep_if="final_answer", output="whole.jsonl", emit_pairs="whole_pairs.jsonl"
    )
    engine.answer("data.jsonl", **options)
    assert Path("out.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert Path("pairs.jsonl").read_bytes() == Path("whole_pairs.jsonl").read_bytes()
    assert resumed_rates == pass_rates()


@pytest.mark.slow
def test_it_runs_as_a_detached_job(serve, cli):
    server = serve(right_for_even_seeds)
    doubles(5)
    started = cli(
        "data", "answer", "data.jsonl", "--n", 4, "--keep-if", "final_answer", *server.flags(), "--detach"
    )
    assert (started.code, cli("jobs", "wait", "answer-1").code) == (0, 0)
    assert len(read("data_answered.jsonl")) == 4 * sum(pass_rates()) > 0
    assert find_job("answer-1").state().rows[0] in read("data_answered.jsonl")
