import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from tests.recording import prepared_run, record, spiky_run, step, write_topic
from tests.support import TRACES, chat, read, write
from tests.training import config, trained


def worst(run, **options):
    """The status, current number and reply of the row with the highest loss."""
    found = run.rows(top=1, **options)[0].found
    row = found.row
    return found.status, row and row.number, row and row.example.turns[-1].text


def test_the_rows_of_a_step_are_shown_from_any_folder(tiny_model, cli, monkeypatch):
    spiky_run(tiny_model)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    first, second = cli("runs", "rows", "output", "--step", "20", "--json").json["row_losses"]
    assert (first["source"], first["row"], first["loss"], first["status"]) == (
        "code.jsonl",
        3,
        9.0,
        "unchanged",
    )
    assert (first["record"], second["record"]) == (read("../code.jsonl")[2], read("../math.jsonl")[1])
    shown = cli("runs", "rows", "output", "--step", "11-20", "--top", "1").out
    assert "row 3 of code.jsonl" in shown
    assert "code question 3?" in shown
    assert "math" not in shown


def test_without_a_step_each_row_has_its_latest_loss(tiny_model):
    run = prepared_run(tiny_model, {"train": str(write_topic("math"))})
    record(run, step(1, (0, 1, 9.0, 1), (0, 2, 3.0, 1)), step(2, (0, 1, 1.0, 1)))
    assert [(row.step, row.row, row.loss) for row in run.rows()] == [(1, 2, 3.0), (2, 1, 1.0)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--step", "41"], "steps 1 to 40"),
        (["--step", "0"], "steps 1 to 40"),
        (["--step", "9-3"], "give a step"),
        (["--top", "0"], "at least 1"),
    ],
)
def test_a_bad_step_is_explained(tiny_model, cli, arguments, message):
    spiky_run(tiny_model)
    result = cli("runs", "rows", "output", *arguments)
    assert (result.code, message in result.err) == (3, True)


def test_a_row_is_followed_through_changes_to_its_file_and_never_mistaken(tiny_model):
    run = spiky_run(tiny_model)
    rows = read("code.jsonl")
    write(rows[::-1], "code.jsonl")
    assert worst(run, step=20) == ("moved", 8, "code 3")
    write(rows[:2], "code.jsonl")
    assert worst(run, step=20) == ("missing", None, None)
    write([*rows[:2], chat("code question 3?", "another reply"), *rows[3:]], "code.jsonl")
    assert worst(run, step=20) == ("missing", None, None)
    assert "code.jsonl has changed" in run.rows(20)[0].found.note


def test_a_moved_file_is_named_and_can_be_pointed_to(tiny_model, cli):
    run = spiky_run(tiny_model)
    shutil.move("code.jsonl", "renamed.jsonl")
    result = cli("runs", "rows", "output", "--step", "20")
    assert "code.jsonl does not exist" in result.out
    assert "math question 2?" in result.out
    assert "--data" in result.err
    assert (
        "now row 3 of renamed.jsonl"
        in cli("runs", "rows", "output", "--step", 20, "--data", "renamed.jsonl").out
    )
    shutil.rmtree(run.tokens_folder)
    assert worst(run, step=20) == ("missing", None, None)


def test_edits_before_and_after_the_run_are_told_apart(tiny_model):
    data = engine.open(write_topic("math"))
    data.drop(1)
    data.edit(4, chat("Q", "edited before"))
    run = prepared_run(tiny_model, {"train": "math.jsonl"})
    record(run, step(1, (0, 4, 1.0, 1)))
    assert worst(run) == ("unchanged", 4, "edited before")
    data.edit(4, chat("Q", "edited after"))
    assert worst(run) == ("edited", 4, "edited after")


def test_blank_lines_splits_and_a_prompt_strategy_keep_row_numbers_true(tiny_model):
    first = write_topic("first", 3)
    first.write_text(first.read_text().replace("\n", "\n\n"))
    Path("folder").mkdir()
    write_topic("test", name="folder/test.jsonl")
    write_topic("train", name="folder/train.jsonl")
    Path("strategy.py").write_text("def same(record):\n    return record\n")
    run = prepared_run(tiny_model, {"train": ["first.jsonl", "folder"], "prompt_strategy": "strategy:same"})
    numbers = [row.number for row in engine.open(["first.jsonl", "folder/train.jsonl"]).rows()]
    record(run, step(1, (0, numbers[2], 2.0, 1), (0, numbers[3], 1.0, 1)))
    assert [
        (row.source, row.row, row.found.status, row.found.row.example.turns[-1].text) for row in run.rows()
    ] == [
        ("first.jsonl", 5, "unchanged", "first 3"),
        ("folder", 1, "unchanged", "train 1"),
    ]


def test_traces_that_are_converted_together_are_one_source(tiny_model):
    names = [shutil.copy(path, ".") for path in sorted(TRACES.glob("langsmith_runs_*.jsonl"))]
    run = prepared_run(tiny_model, {"train": names, "allow": ["rows_left_out", "truncation_risk"]})
    record(run, step(1, (0, 2, 1.0, 1)))
    [trained] = run.rows()
    assert trained.source == " + ".join(Path(name).name for name in names)
    assert trained.found.row.record == engine.open(names).row(2).record


@pytest.mark.slow
@pytest.mark.parametrize("packing", [False, True])
def test_a_real_run_traces_its_losses_to_rows_and_sources(tiny_model, cli, packing):
    write([chat(f"What is {n}?", "It is so") for n in range(30)], "plain.jsonl")
    write([chat(f"Why {n}?", "zq#vx!!" if n == 6 else "It is so") for n in range(10)], "odd.jsonl")
    data = {
        "train": ["plain.jsonl", "odd.jsonl"],
        "validation": [str(write_topic("held", 3))],
        "max_length": 128,
    }
    run = trained(config(tiny_model, data=data, max_steps=30, packing=packing, lora={"r": 0}))
    [worst_row] = run.rows(top=1)
    assert (worst_row.source, worst_row.row, worst_row.weight) == ("odd.jsonl", 7, len("zq#vx!!") + 1)
    assert worst_row.found.row.record == read("odd.jsonl")[6]
    for metric in run.history().training:
        rows = run.row_losses(metric.step)
        assert (rows["loss"] * rows["weight"]).sum() / rows["weight"].sum() == pytest.approx(
            metric.loss, 1e-5
        )
    first = run.metrics()[0]
    assert (first.step, first.eval_source_loss) == (0, {"held.jsonl": pytest.approx(first.eval_loss)})
    assert f"checkpoints/checkpoint-{run.state().best_step}\n" in cli("runs", "show", "output").out
