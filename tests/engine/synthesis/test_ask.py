"""`data ask` against a mock server, which finds a row rude if it says idiot."""

import json
import random
import re
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from shutil import rmtree

import pytest

from soup_tui import engine
from soup_tui.engine.command.jobs import find_job
from soup_tui.engine.core.files import cache_folder, data_folder
from soup_tui.engine.data.columns import load_cell, load_column, save_column, saved_column_names
from tests.servers import Raw, judge_rudeness, wait_for
from tests.support import chat, read, write

QUESTION = "Is the reply rude?"


def rows(total):
    """Every third row is rude."""
    return [chat(f"Item {n}?", "Look, you  Idiot." if n % 3 == 0 else "Gladly.") for n in range(total)]


def ask(server, path="data.jsonl", question=QUESTION, **options):
    return engine.ask(path, question, **server.options(**{"column": "rude"} | options))


def column(path="data.jsonl", name="rude"):
    data = engine.open(path)
    data.load()
    return load_column(data, name).to_list()


def item(asked):
    return int(re.search(r"Item (\d+)", asked.text)[1])


def checks(result):
    return {finding.check: list(finding.rows) for finding in result.findings}


@pytest.fixture
def server(serve):
    return serve(judge_rudeness)


def test_the_command_tries_a_few_rows_and_saves_a_column_to_filter_by(server, cli):
    write(rows(12))
    shown = cli("data", "ask", "data.jsonl", QUESTION, "--column", "Rude", *server.flags())
    assert shown.code == 0
    assert "12 rows to ask about: 12 requests and about" in shown.err
    assert "row 1: yes · “you Idiot” It insults." in shown.err
    assert "the other rows will take 7 requests" in shown.err
    assert "Look, ⟦you  Idiot⟧." in shown.out
    assert "--where 'rude = true'" in shown.out
    assert column() == [True, False, False] * 4
    assert load_cell(engine.open("data.jsonl"), "rude", 3) == (True, "It insults.", "you  Idiot")

    again = cli("data", "ask", "data.jsonl", QUESTION, "--column", "rude", *server.flags(), "--json").json
    assert (again["answered"], again["reused"], again["requests"], len(server.asked)) == (12, 12, 0, 12)
    assert {each["where"]: each["rows"] for each in again["answers"]} == {"rude = true": 4, "rude = false": 8}
    assert [each["answer"] for each in again["examples"]] == [True, False, False, True]
    assert engine.decide("data.jsonl", verb="drop", where="rude = true").rows == 4


@pytest.mark.parametrize(
    ("options", "answers", "values", "where"),
    [
        ({"min": 1, "max": 5}, [1, "5", 3], [1, 5, 3], "rude >= 3"),
        ({"type": "number"}, [0.5, None, 2], [0.5, None, 2.0], "rude >= 2"),
        ({"choices": ["it's", "b"]}, ["IT'S", "b", "it's"], ["it's", "b", "it's"], "rude = 'it''s'"),
        ({"type": "text"}, ["004", "004", "x"], ["004", "004", "x"], "rude = '004'"),
    ],
)
def test_answers_have_their_type(serve, options, answers, values, where):
    write(rows(3))
    result = ask(serve(lambda asked: json.dumps({"answer": answers[item(asked)]})), **options)
    assert repr(column()) == repr(values)
    assert repr(where) in result.summary
    assert engine.decide("data.jsonl", verb="drop", where=where).rows
    assert checks(result) == ({"not_answerable": [2]} if None in values else {})


def test_only_new_and_edited_rows_are_paid_for(server, serve):
    write(rows(9) * 2)
    assert (ask(server).answered, len(server.asked)) == (18, 9)
    shuffled = random.Random(0).sample(rows(10), 10)
    Path("data.jsonl").unlink()
    rmtree(cache_folder())
    data = engine.open(write(shuffled, "elsewhere/renamed.jsonl"))
    data.edit(shuffled.index(rows(2)[1]) + 1, chat("Item 1?", "No, you idiot."))
    restarted = serve(judge_rudeness)
    assert ask(restarted, data, max_tokens=99).reused == 8
    assert sorted(map(item, restarted.asked)) == [1, 9]
    assert column("elsewhere/renamed.jsonl") == ["idiot" in str(record).lower() for record in data]


@pytest.mark.parametrize(
    "change",
    [{"question": "Is it polite?"}, {"model": "other"}, {"choices": "yes,no"}, {"temperature": 1}],
    ids=str,
)
def test_another_question_type_or_model_has_its_own_answers(server, change):
    write(rows(2))
    ask(server)
    assert ask(server, **change).requests == 2


def test_a_filter_limits_what_is_paid_for_and_a_later_one_adds_to_the_column(server):
    write(rows(6))
    engine.open("data.jsonl").drop(1)
    assert ask(server, search="idiot").rows == 1
    assert column() == [None, None, None, True]
    assert ask(server, where="rude IS NULL AND row < 4").requests == 2
    assert column() == [None, False, False, True, None, None]
    assert "No row matches" in ask(server, search="nowhere").summary
    assert len(server.asked) == 3


def test_a_dry_run_estimates_and_a_trial_is_reused(server):
    write([*rows(20), *rows(20)])
    estimate = ask(server, dry_run=True).estimate
    assert not server.asked
    assert not (data_folder() / "answers").exists()

    trial = ask(server, trial=3)
    assert [each.row for each in trial.examples] == [1, 11, 20]
    assert (trial.estimate["requests"], trial.estimate["output_tokens"]) == (17, 17 * 5)
    assert ask(server, trial=3).examples == trial.examples
    assert not saved_column_names(engine.open("data.jsonl"))

    assert ask(server).tokens == {"input": 170, "output": 85}
    assert estimate["requests"] == len(server.asked) == 20
    sent = sum(len(json.dumps(each.body["messages"])) for each in server.asked)
    assert estimate["input_tokens"] == pytest.approx(sent / 4, rel=0.1)


def test_it_stops_after_the_trial_if_no_reply_parses(serve):
    write(rows(500))
    with pytest.raises(engine.SoupError, match=r"No row got a usable answer.*“Hmm, perhaps”.*larger model"):
        ask(server := serve(lambda _: "Hmm, perhaps"))
    assert len(server.asked) == 5
    assert not saved_column_names(engine.open("data.jsonl"))


def test_a_rejected_key_is_named(serve):
    write(rows(9))
    with pytest.raises(engine.SoupError, match="rejected the API key"):
        ask(serve(lambda _: Raw(401)), api_key="dummy")


def test_each_kind_of_missing_answer_is_reported_and_retried_only_when_that_may_help(serve):
    faults = {1: "Maybe.", 2: Raw(500), 3: ('{"ans', "length"), 4: '{"answer": "no", "quote": "made up"}'}
    server = serve(lambda asked: faults.get(item(asked)) or judge_rudeness(asked))
    write([*rows(6), "{broken"])
    result = ask(server, retries=0)
    assert column() == [True, None, None, None, False, False, None]
    assert checks(result) == {
        "unusable": [2],
        "http": [3],
        "cut_off": [4],
        "invented_quote": [5],
        "no_text": [7],
    }
    assert (result.answered, result.missing) == (3, 4)
    assert "Maybe." in load_cell(engine.open("data.jsonl"), "rude", 1).reason
    assert load_cell(engine.open("data.jsonl"), "rude", 4).quote == ""

    faults.clear()
    for options, asked_again in (({}, 2), ({"max_tokens": 4000}, 3), ({"retry_failed": True}, 1)):
        server.asked.clear()
        ask(server, **options)
        assert list(map(item, server.asked)) == [asked_again]
    assert column() == [True, False, False] * 2 + [None]


def test_a_token_cap_covers_the_trial_and_leaves_a_partial_column(server):
    write(rows(30))
    result = ask(server, max_total_tokens=100)
    assert (result.was_stopped, result.answered, result.estimate["requests"]) == (True, 7, 23)
    assert column().count(None) == 23
    assert ask(server, max_total_tokens=100).answered == 14


def test_a_long_row_is_reported_whether_shortened_or_skipped(server):
    write([*rows(1), chat("Item 1? " + "x" * 30_000, "You idiot.")])
    assert checks(ask(server, too_long="skip")) == {"too_long": [2]}
    assert column() == [True, None]
    assert checks(ask(server)) == {"too_long": [2]}
    assert "characters left out]" in server.asked[-1].text
    assert column() == [True, True]
    assert checks(ask(server, max_characters=40_000)) == {}
    assert len(server.asked) == 3


def test_a_hidden_field_is_never_sent(server):
    write([{"text": "Item 1", "id": n, "gold": "SECRET"} for n in range(3)])
    with pytest.raises(engine.InputError, match="did you mean gold"):
        ask(server, hide="glod")
    assert ask(server, hide="gold,id").requests == 1
    assert ask(server, fields="text").requests == 0
    assert "SECRET" not in json.dumps(server.asked[0].body)


def test_rows_in_memory_with_any_text_can_be_asked_about(server):
    image = [{"type": "image", "image": "cat.png"}, {"type": "text", "text": "What?"}]
    data = engine.open([chat("half \ud83d", "you idiot \x1b[31m"), chat(image, "A cat.")])
    assert checks(ask(server, data)) == {"media": [2]}
    assert load_column(data, "rude").to_list() == [True, False]


@pytest.mark.parametrize(
    ("provider", "schema_in"),
    [
        ("openai", lambda body: body["response_format"]["json_schema"]["schema"]),
        ("vllm", lambda body: body["response_format"]["json_schema"]["schema"]),
        ("ollama", lambda body: body["format"]),
        ("anthropic", lambda body: body["output_config"]["format"]["schema"]),
    ],
)
def test_each_provider_is_given_the_schema(server, provider, schema_in):
    write(rows(1))
    ask(server, provider=provider, api_key="dummy")
    properties = schema_in(server.asked[0].body)["properties"]
    assert properties["answer"]["enum"] == ["yes", "no"]
    assert ("maxLength" in properties["reason"]) == (provider == "ollama")


def test_a_server_without_structured_output_still_answers(serve):
    def rejecting(message):
        error = Raw(400, {"error": message})
        return serve(lambda asked: error if "response_format" in asked.body else judge_rudeness(asked))

    write(rows(2))
    assert ask(rejecting("response_format is not supported")).answered == 2
    with pytest.raises(engine.SoupError, match="structured_output=False"):
        ask(rejecting("bad request"), model="other")
    assert ask(rejecting("bad request"), model="other", structured_output=False).answered == 2


def test_the_answers_are_private_and_versioned(server):
    write(rows(1))
    path = Path(ask(server, cache="answers", api_key="sk-dummy").cache)
    assert (path.parent, stat.S_IMODE(path.stat().st_mode)) == (Path("answers"), 0o600)
    assert not re.search(rb"sk-dummy|127\.0\.0\.1", path.read_bytes())
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchall() == [(1,)]
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(engine.InputError, match="newer soup-tui"):
        ask(server, cache="answers")
    path.write_text("damaged" * 100)
    with pytest.raises(engine.InputError, match="Move that file away"):
        ask(server, cache="answers")
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "messages"}, "already have a field"),
        ({"column": "loss"}, "already have a score"),
        ({"column": "loss_reason"}, "part of another column"),
        ({"column": "length"}, "built-in column"),
        ({"question": " "}, "empty"),
        ({"question": "Which language is it?"}, "yes-or-no"),
        ({"type": "choice"}, "two or more"),
        ({"type": "text", "choices": "a,b"}, "not for answers"),
        ({"choices": "a,b", "min": 1}, "only for numbers"),
        ({"min": 5, "max": 1}, "less than"),
        ({"where": "nope > 1"}, "no column nope"),
        ({"cache": "data.jsonl"}, "is a file"),
    ],
    ids=str,
)
def test_a_mistake_is_refused_before_any_request(server, options, message):
    save_column(engine.open(write(rows(2))), "loss", [0], [1.5])
    with pytest.raises(engine.InputError, match=message):
        ask(server, **options)
    assert not server.asked


def test_a_later_step_of_a_recipe_filters_by_the_column(serve):
    faults = {3: Raw(500)}
    server = serve(lambda asked: faults.get(item(asked)) or judge_rudeness(asked))
    nodes = [
        {"name": "source", "kind": "seed", "config": {"path": "data.jsonl"}},
        {"name": "ask", "kind": "ask", "config": {"question": QUESTION, "column": "rude"}},
        {"name": "polite", "kind": "decide", "config": {"verb": "drop", "where": "rude"}},
    ]
    Path("r.yaml").write_text(json.dumps({"nodes": nodes, "edges": [["source", "ask"], ["ask", "polite"]]}))

    def run(**options):
        result = engine.recipe("r.yaml", execute=True, output="out", retries=0, **server.options(**options))
        return result.steps[-1].state, [row["messages"][0]["content"][5] for row in read("out/polite.jsonl")]

    write(rows(5))
    assert run() == ("done", [*"1234"])
    faults.clear()
    assert run() == ("done", [*"124"])
    assert run() == ("unchanged", [*"124"])
    write(rows(7))
    assert run(force=True) == ("done", [*"1245"])
    assert len(server.asked) == 7 + 1


def command(server, *flags):
    words = ["data", "ask", "data.jsonl", QUESTION, "--column", "rude", *server.flags(), *flags]
    return subprocess.Popen([sys.executable, "-m", "soup_tui", *words], stdout=subprocess.DEVNULL)


def slowly(asked):
    time.sleep(random.uniform(0.005, 0.03))
    return judge_rudeness(asked)


@pytest.mark.slow
def test_killed_again_and_again_it_pays_twice_only_for_requests_in_flight(
    serve, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path_factory.mktemp("scratch")))
    write(rows(600))
    server = serve(slowly)
    kills = [2, 90, 250, 251, 500]
    for requests in kills:
        process = command(server, "--concurrency", "4")
        wait_for(server, max(requests, len(server.asked) + 1), process)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert command(server).wait() == 0
    assert column() == [True, False, False] * 200
    received = [item(asked) for asked in server.asked if asked.body]  # A kill may leave only the headers.
    assert len(set(received)) == 600
    assert len(received) <= 600 + 4 * len(kills)


@pytest.mark.slow
def test_an_interrupt_saves_the_answers_so_far(serve):
    write(rows(600))
    server = serve(slowly)
    process = command(server, "--concurrency", "4")
    wait_for(server, 20, process)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert 600 - column().count(None) == len(server.asked) < 600


@pytest.mark.slow
def test_a_detached_job_is_stopped_and_resumed(serve, cli):
    write(rows(300))
    server = serve(slowly)
    flags = ["--column", "rude", *server.flags(), "--concurrency", "2", "--detach"]
    name = cli("data", "ask", "data.jsonl", QUESTION, *flags).out.strip()
    while len(server.asked) < 10:
        assert find_job(name).is_alive()
        time.sleep(0.01)
    cli("jobs", "stop", name)
    cli("jobs", "wait", name)
    assert find_job(name).state().phase == "stopped"
    cli("jobs", "resume", name)
    assert "yes: 100" in cli("jobs", "wait", name).out
    assert len(server.asked) == 300
