import random
import select
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.data.reading_notes import curated_view_note
from tests.support import CASES, EXPECTED, chat, pair, read, reported, write

PAIRS = [pair(f"What is {n} plus {n}?", f"It is {2 * n}.", "No idea.") for n in range(6)]


def judge(author, *verdicts, path="data.jsonl"):
    for row, verdict in enumerate(verdicts, 1):
        engine.open(path, author=author).judge(row, verdict)


def test_two_swaps_are_one_and_a_disagreement_is_held_out_until_settled():
    data = engine.open(write(PAIRS))
    judge("first", "swap", "agree", "agree", "tie")
    judge("second", "swap", "swap", "agree", "tie")
    assert [record["chosen"] for record in data] == ["No idea.", "It is 4.", "It is 8.", "It is 10."]
    result = engine.review(data)
    assert (reported(result), result.agreement[0][2:]) == (
        [2],
        (4, 0.75, pytest.approx((0.75 - 5 / 16) / (11 / 16))),
    )
    assert "1 held out as reviewers disagree" in curated_view_note(data)
    data.judge(2, "agree", settles=True)
    assert (data[1], engine.review(data).agreement[0].share) == (PAIRS[1], 0.75)


def test_an_edit_of_a_swapped_pair_stays_with_its_reply():
    data = engine.open(write(PAIRS))
    data.judge(1, "swap")
    data.edit(1, data[0] | {"chosen": "Some idea."})
    assert data[0]["chosen"] == "Some idea."
    data.judge(1, "agree")
    assert (data[0]["chosen"], data[0]["rejected"]) == ("It is 0.", "Some idea.")


def test_a_verdict_on_a_labelled_row_corrects_its_label_and_drops_nothing():
    write([chat("Q", "A", label=True), chat("R", "B", label=False)])
    judge("first", "bad", "bad")
    assert [record["label"] for record in engine.open("data.jsonl")] == [False, False]


def test_decisions_travel_to_another_copy_once():
    write(PAIRS)
    judge("first", "swap", "tie")
    engine.open("data.jsonl").edit(3, pair("new", "a", "b"))
    engine.decisions_export("data.jsonl", output="decisions.jsonl")
    other = engine.open(write(PAIRS[::-1][:-1], "other/copy.jsonl"))
    assert [engine.decisions_import(other, decisions="decisions.jsonl").summary for _ in range(2)] == [
        "Added 2 of 3 decisions.",
        "Added 0 of 3 decisions.",
    ]
    assert (other[-1]["prompt"], other.decisions(5)[0].author) == ("new", "first")
    with pytest.raises(engine.InputError, match="not a decision"):
        engine.decisions_import(other, decisions="data.jsonl")


@pytest.mark.parametrize(("to", "rows"), [("dpo", 2), ("kto", 6), ("sft", 2)])
@pytest.mark.slow
def test_a_reviewed_export_trains_in_stock_trl(tiny_model, to, rows):
    import datasets
    import trl

    write(PAIRS)
    judge("first", "agree", "swap", "both bad", "tie", "agree")
    engine.open("data.jsonl", author="second").judge(5, "swap")
    assert reported(engine.review_export("data.jsonl", to=to, output="out.jsonl")) == [5]
    assert read("out.jsonl")[0]["provenance"] == {
        "source": "data.jsonl:1",
        "verdict": "agree",
        "reviewers": ["first"],
        "edited": False,
    }
    arguments = getattr(trl, f"{to.upper()}Config")(
        "run", max_steps=1, per_device_train_batch_size=2, bf16=False, report_to="none"
    )
    trainer = getattr(trl, f"{to.upper()}Trainer")(
        tiny_model, args=arguments, train_dataset=datasets.Dataset.from_json("out.jsonl", cache_dir="cache")
    )
    assert (len(trainer.train_dataset), trainer.train().global_step) == (rows, 1)


REVIEWER = """
import sys
from soup_tui import engine
from soup_tui.engine.data.proposals import propose_verdict
from soup_tui.engine.annotation.queue import next_open
data = engine.open("data.jsonl", author=sys.argv[1])
data.load()
while (place := next_open(data, range(len(data.index)), 0)) is not None:
    data.apply(propose_verdict(data.row_at(place), "agree"), quickly=True)
    sys.stdout.write(f"{place + 1}\\n")
    sys.stdout.flush()
    __import__("time").sleep(float(sys.argv[2]))
"""


@pytest.mark.slow
def test_a_reviewer_killed_a_hundred_times_beside_another_loses_nothing():
    write([pair(f"q{n}", "a", "b") for n in range(20_000)])
    chance, acknowledged = random.Random(0), {"steady": b"", "killed": b""}

    def start(name, pause):
        return subprocess.Popen(
            [sys.executable, "-c", REVIEWER, name, pause], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def end(name, process):
        assert process.poll() is None, process.stderr.read()
        process.kill()
        acknowledged[name] += process.communicate()[0]

    steady = start("steady", "0.02")
    try:
        for _ in range(100):
            killed = start("killed", "0")
            assert select.select([killed.stdout], [], [], 60)[0]
            time.sleep(chance.random() / 50)
            end("killed", killed)
    finally:
        end("steady", steady)
    (data := engine.open("data.jsonl")).load()
    for name, printed in acknowledged.items():
        assert len(printed.split()) >= 100
        assert set(map(int, printed.split())) <= set((data.journal.reviews.completed(name) + 1).tolist())


def checks(result):
    return {each.check: (each.severity.name, list(each.rows)) for each in result.findings if each.severity}


def test_lint_names_each_kind_of_fault():
    long = "Please tell me, at some length, how tides come about."
    rows = [
        pair("q", "a", "b"),
        pair("q", "b", "a"),
        pair("r", "a", "a "),
        pair(long, f"{long} Moon.", "x " * 12),
        pair("s", "", "b"),
        pair("q", "a", "b"),
    ]
    assert checks(engine.lint(write(rows))) == {
        "reversed_pairs": ("MAJOR", [1, 2, 6]),
        "identical_pairs": ("MAJOR", [3]),
        "prompt_leak": ("MAJOR", [4]),
        "empty_reply": ("MAJOR", [5]),
        "near_duplicates": ("MINOR", [6]),
    }


def test_length_bias_is_cohens_d_and_a_small_steady_gap_is_not_flagged(cli):
    chosen, rejected = [30, 44, 25, 60, 38], [12, 30, 28, 9, 20]
    path = write([pair(f"q{a}", "x " * a, "y " * b) for a, b in zip(chosen, rejected, strict=True)])
    pooled = ((statistics.variance(chosen) + statistics.variance(rejected)) / 2) ** 0.5
    result = engine.lint(path)
    assert result.cohens_d == pytest.approx((statistics.mean(chosen) - statistics.mean(rejected)) / pooled)
    assert (checks(result), cli("data", "lint", path).code) == ({"length_bias": ("MAJOR", [])}, 2)
    assert "█" in cli("data", "lint", path).out
    assert checks(engine.lint(write([pair(f"q{n}", "x " * 101, "y " * 100) for n in range(9)]))) == {}


def test_kto_labels_must_be_balanced():
    rows = [chat(f"q{n}", "a", label=n > 0) for n in range(10)]
    assert checks(engine.lint(write(rows)))["label_imbalance"] == ("MINOR", [])


def test_the_pair_cases(smollm2):
    for name, options in (
        ("c02_transcripts.jsonl", {}),
        ("c03_pair_truncation.jsonl", {"model": smollm2.name_or_path, "max_length": 64}),
    ):
        found = engine.lint(CASES / name, **options).findings
        assert sorted({row for each in found for row in each.rows}) == EXPECTED[name]["report"]


@pytest.mark.slow
def test_every_public_preference_file_lints_and_reviews(shared):
    for path in [*(shared / "data/formats/dpo").iterdir(), *(shared / "data/formats/kto").iterdir()]:
        data = engine.open(shutil.copy(path, "."))
        before = data.row(1).example
        assert engine.lint(data).cohens_d is not None, path
        data.judge(1, "swap")
        assert (data.row(1).example.rejected, data.row(1).example.label) == (
            before.chosen,
            None if before.label is None else not before.label,
        )
        assert engine.review_export(data, to="kto", output="out.jsonl", force=True).written > 0


def chosen(rows, **options):
    return [row for row, _ in engine.active_sample(write(rows), **options).chosen]


def test_active_sampling_in_both_modes(cli):
    rows = [
        chat("q", "a", **score)
        for score in ({"rm_score": 0.9}, {"rm_score": 0.5}, {}, {"rm_scores": [0.1, 0.7]})
    ]
    result = cli(
        "data", "active-sample", "--input", write(rows), "--output", "out.jsonl", "--budget", "2", "--json"
    )
    assert (read("out.jsonl"), result.json["findings"][0]["rows"]) == ([rows[1], rows[3]], [3])


def test_no_scores_and_logits_are_never_guessed_at():
    with pytest.raises(engine.InputError, match="reward_model"):
        chosen(PAIRS, logits=True)
    rows = [chat("q", "a", rm_score=score) for score in (0.5, -3, 0.1)]
    with pytest.raises(engine.InputError, match="logits=True"):
        chosen(rows)
    assert chosen(rows, logits=True) == [3, 1, 2]


def test_diverse_sampling_reaches_every_cluster():
    rows = [
        chat("bread oven flour" if n < 8 else "planet orbit star", "a", rm_score=0.5 + n / 50)
        for n in range(12)
    ]
    assert (chosen(rows, budget=2), chosen(rows, budget=2, diverse=True, embed_model="tfidf")) == (
        [1, 2],
        [1, 9],
    )


@pytest.mark.slow
def test_a_reward_model_scores_unscored_rows(tiny_model):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(tiny_model, num_labels=1),
        AutoTokenizer.from_pretrained(tiny_model),
    )
    model.save_pretrained("rm")
    tokenizer.save_pretrained("rm")
    rows = [chat("Q", "x" * n) for n in range(1, 6)]
    logits = [
        model(torch.tensor([tokenizer.apply_chat_template(row["messages"])["input_ids"]])).logits.item()
        for row in rows
    ]
    assert chosen(rows, reward_model=str(Path("rm").absolute())) == sorted(
        range(1, 6), key=lambda row: abs(logits[row - 1])
    )
