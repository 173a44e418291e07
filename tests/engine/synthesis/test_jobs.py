import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from soup_tui import engine, synthesis
from soup_tui.engine.command.jobs import find_job
from soup_tui.engine.synthesis import prompt_recipes
from tests.servers import NUMBERED, Raw, example_about, wait_for
from tests.support import alpaca, read, write

RECIPE = json.dumps(NUMBERED)


def generate(server, count, **options):
    return engine.generate(
        **{"recipe": RECIPE, "count": count, "output": "out.jsonl"} | server.options(**options)
    )


def command(server, count, *flags):
    given = ["-r", RECIPE, "-n", str(count), "-o", "out.jsonl", *server.flags(), *flags]
    return subprocess.Popen(
        [sys.executable, "-m", "soup_tui", "data", "generate", *given], stdout=subprocess.DEVNULL
    )


def prompts():
    return [row["instruction"] for row in read("out.jsonl")]


def slowly(asked):
    time.sleep(random.uniform(0.005, 0.03))
    return example_about(asked)


@pytest.mark.slow
def test_killed_at_random_and_resumed_it_has_every_row_once(serve):
    server, kills = serve(slowly), sorted(random.Random(0).sample(range(1, 950), 5))
    for requests in kills:
        wait_for(server, requests, process := command(server, 1000, "--resume", "--concurrency", "8"))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert command(server, 1000, "--resume").wait() == 0
    assert prompts() == [f"Prompt {n}" for n in range(1000)]
    assert len(server.asked) <= 1000 + 8 * len(kills)
    assert sorted(path.name for path in Path().iterdir()) == ["out.jsonl", "out.jsonl.checkpoint.jsonl"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupt_keeps_every_paid_reply(serve, number):
    wait_for(server := serve(slowly), 20, process := command(server, 300, "--concurrency", "4"))
    process.send_signal(number)
    assert process.wait() == 130
    assert 20 <= len(prompts()) == len(server.asked) < 300
    assert generate(server, 300, resume=True).kept == len(server.asked) == 300


def test_a_resumed_job_must_be_the_same_and_survives_a_torn_line(serve):
    first = generate(server := serve(example_about), 50, max_total_tokens=100)
    assert (first.kept, first.exit_code, "cap of 100" in first.summary) == (7, 0, True)
    with Path("out.jsonl.checkpoint.jsonl").open("a") as file:
        file.write('{"item": 7, "ke')
    with pytest.raises(engine.InputError, match="differs in: model, models, temperature"):
        generate(server, 50, resume=True, model="other", temperature=0.3)
    assert generate(server, 50, resume=True, max_total_tokens=1).kept == 7
    Path("out.jsonl").unlink()
    with pytest.raises(engine.InputError, match="unfinished job"):
        generate(server, 50)
    last = generate(server, 50, resume=True, concurrency=3)
    assert (last.kept, last.reused, last.tokens["input"], len(server.asked)) == (50, 7, 500, 50)


def test_resuming_asks_again_only_where_no_reply_came(serve):
    server = serve(
        lambda asked: {"Prompt 1": Raw(500), "Prompt 2": "junk"}.get(asked.text) or example_about(asked)
    )
    assert generate(server, 4, retries=0).failed == 2
    server.answer = example_about
    generate(server, 4, resume=True)
    assert prompts() == ["Prompt 0", "Prompt 1", "Prompt 3"]
    assert Counter(each.text for each in server.asked).most_common(2)[0] == ("Prompt 1", 2)


def test_an_empty_balance_midway_keeps_the_rows_and_fails(serve):
    result = generate(
        serve(lambda asked: Raw(402) if asked.text == "Prompt 3" else example_about(asked)), 9, concurrency=1
    )
    assert (result.exit_code, len(prompts())) == (1, 3)


def test_a_model_that_only_writes_junk_is_not_paid_for_long(serve):
    with pytest.raises(engine.SoupError, match="50 requests in a row"):
        generate(server := serve(lambda _: "junk"), 5000, concurrency=2)
    assert len(server.asked) < 55


def test_the_stop_file_cancels_what_is_queued(serve):
    def answer(asked):
        if asked.text == "Prompt 4":
            Path("halt").touch()
        return example_about(asked)

    assert generate(server := serve(answer), 99, stop_file="halt", concurrency=1).kept == 5
    with pytest.raises(engine.InputError, match="Remove it"):
        generate(server, 99, stop_file="halt", resume=True)


def test_a_trial_writes_nothing_and_is_not_paid_twice(serve):
    assert len(generate(server := serve(example_about), 10, trial=3).exhibits) == len(server.asked) == 3
    assert not Path("out.jsonl").exists()
    assert generate(server, 10, resume=True).kept == len(server.asked) == 10
    assert generate(server, 77, plan_only=True).requests == 77


def test_concurrency_is_bounded_and_reached(serve):
    running, peaks = [], []

    def answer(asked):
        running.append(1)
        time.sleep(0.1)
        peaks.append(len(running))
        running.pop()
        return example_about(asked)

    generate(serve(answer), 30, concurrency=5)
    assert max(peaks) == 5


def test_praisonai_trains_yaml_with_snapshots_offset_and_earlier_rows(serve, cli):
    write([alpaca("prompt  11", "Old.")], "old.jsonl")
    config = {"output": "out.jsonl", "num_examples": 5, "deployment": "d", "recipe": NUMBERED, "azure": True}
    config |= {"endpoint": (server := serve(example_about)).url, "api_key": "k", "dedup_from": ["old.jsonl"]}
    Path("g.yaml").write_text(json.dumps(config | {"snapshot_every": 2, "max_completion_tokens": 99}))
    assert cli("data", "generate", "-c", "g.yaml", "--start-offset", 10).code == 0
    assert prompts() == [f"Prompt {n}" for n in (10, 12, 13, 14)]
    assert [len(read(path)) for path in sorted(Path("snapshots").iterdir())] == [2, 4]
    assert (server.asked[0].headers["api-key"], server.asked[0].body["max_completion_tokens"]) == ("k", 99)


def test_the_axes_turn_as_the_manual_says():
    axes = {"t": ["a", "b"], "p": ["x", "y"], "style": ["s", "t", "u"], "audience": ["k", "l"]}
    recipe = prompt_recipes.find_recipe(
        json.dumps({"template": "{task}{topic}{style}{audience}{variant}{x}", "axes": axes})
    )
    assert [each["user"] for each in recipe.prompts(3, 2)] == ["bxuk0{x}", "bysl0{x}", "axtl1{x}"]
    tamil = prompt_recipes.find_recipe("tamil").prompts(1200)
    assert len({each["user"] for each in tamil}) == 1200


def test_generate_dataset_keeps_its_progress_guarantees(serve, monkeypatch):
    monkeypatch.setattr(prompt_recipes, "_registered", {})

    @synthesis.register_recipe
    class Few:
        name = "few"

        def prompts(self, n, start):
            return [f"Prompt {index % 4}" for index in range(start, start + n)]

    config, seen, told = {"recipe": "few", "num_examples": 9} | serve(slowly).options(), [], []
    rows = list(synthesis.generate_dataset(config, seen.append, lambda *now: told.append(now)))
    assert rows == seen
    assert (told[0], told[-1], len(rows)) == ((0, 9, 0), (9, 9, 4), 4)
    assert told == sorted(told)
    assert all(kept <= done for done, _, kept in told)
    with pytest.raises(engine.InputError, match="already"):
        synthesis.register_recipe(Few)


def test_the_guard_halts_after_the_row_that_trips_it(serve):
    config = {"recipe": NUMBERED, "num_examples": 99, "sponsor_check_rows": 3, "stop_file": "halt"}
    answers, server = iter([True, False]), serve(example_about)
    rows = list(
        synthesis.generate_dataset(config | server.options(concurrency=1), should_continue=answers.__next__)
    )
    assert (len(rows), len(server.asked), Path("halt").exists()) == (6, 6, True)


@pytest.mark.parametrize(
    ("script", "goes_on"),
    [
        ("echo Sponsored_2016-01-01", True),
        ("echo PayAsYouGo_2014-09-01", False),
        ("exit 1", True),
        ("echo ?", True),
    ],
)
def test_the_sponsorship_guard_fails_open(monkeypatch, script, goes_on):
    Path("az").write_text(f"#!/bin/sh\n{script}\n")
    Path("az").chmod(0o755)
    monkeypatch.setenv("PATH", os.fspath(Path.cwd()))
    assert synthesis.azure_sponsorship_guard("1234-abcd")() is goes_on


@pytest.mark.slow
def test_a_detached_job_stops_and_resumes_and_stores_no_key(serve, cli):
    flags = [*(server := serve(slowly)).flags(), "--concurrency", 1, "--api-key", "sk-hidden", "--detach"]
    name = cli("data", "generate", "-r", RECIPE, "-n", 150, "-o", "out.jsonl", *flags).out.strip()
    while len(server.asked) < 3:
        assert find_job(name).state().phase == "running"
    assert cli("jobs", "stop", name, "--json").json["phase"] == "stopped"
    assert cli("jobs", "resume", name).code == cli("jobs", "wait", name).code == 0
    assert len(prompts()) == len(server.asked) == 150
    assert "Wrote 150 rows" in cli("jobs").out
    assert not any(b"sk-hidden" in path.read_bytes() for path in find_job(name).folder.iterdir())


def test_a_checkpoint_of_version_1_is_resumed_without_a_request():
    stored = Path(__file__).parents[2] / "stored/checkpoint-1.jsonl"
    shutil.copy(stored, "out.jsonl.checkpoint.jsonl")
    options = {"provider": "vllm", "base_url": "http://127.0.0.1:18731", "model": "teacher"}
    result = engine.generate(recipe=RECIPE, count=2, output="out.jsonl", resume=True, **options)
    assert (result.kept, result.requests) == (2, 0)
