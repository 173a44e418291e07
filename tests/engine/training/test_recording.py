import json
import math
import random
import shutil
from pathlib import Path

import pytest

from soup_tui import engine
from soup_tui.engine.training.runs.history import History
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.metrics import MetricsLine, MetricsReader, latest, write_metrics
from tests.recording import prepared_run, record, recorder_of, spiky_run, step, validation, write_topic
from tests.support import CASES


@pytest.fixture
def run(tiny_model):
    return prepared_run(tiny_model, {"train": str(write_topic("math"))}, logging_steps=2)


def test_each_name_is_a_source_with_its_own_loss(tiny_model):
    for folder in ("a", "b"):
        Path(folder).mkdir()
        write_topic(folder, name=f"{folder}/train.jsonl")
    data = {
        "train": ["a/train.jsonl", "b/train.jsonl"],
        "validation": [str(write_topic("held"))],
        "replay": str(write_topic("old")),
    }
    run = prepared_run(tiny_model, data)
    record(
        run,
        step(1, (0, 1, 1.0, 3), (0, 10, 5.0, 1), (0, 11, 4.0, 2), (2, 1, 0.5, 1)),
        validation(1, (1, 1, 3.0, 1), (1, 2, 1.0, 3)),
    )
    trained, validated = run.metrics()
    assert trained.source_loss == {"a/train.jsonl": 2.0, "b/train.jsonl": 4.0, "old.jsonl": 0.5}
    assert validated.eval_source_loss == {"held.jsonl": 1.5}
    assert run.row_losses(1).select("source", "row").rows() == [
        ("a/train.jsonl", 1),
        ("a/train.jsonl", 10),
        ("b/train.jsonl", 1),
        ("old.jsonl", 1),
    ]
    assert "step 1  loss 2.357  grad_norm 1  lr 0.0001  200 tokens/s  a/train.jsonl 2  " in run.log_tail()


def test_a_line_sums_up_its_steps_and_lines_stay_in_step_order(run):
    rewards = [{"reward_accuracy": accuracy, "reward_margin": 2 * accuracy} for accuracy in (0.5, 1.0, 0.25)]
    steps = [step(n, grad_norm=4.0 / n, **values) for n, values in enumerate(rewards, 1)]
    record(run, validation(0), *steps, validation(3, **rewards[0]), step(4), step(5))
    metrics = run.metrics()
    assert [(metric.step, metric.is_validation) for metric in metrics] == [
        (0, True),
        (2, False),
        (3, False),
        (3, True),
        (4, False),
        (5, False),
    ]
    assert metrics[1].figures() == {
        "loss": 0.75,
        "grad_norm": 4.0,
        "reward_accuracy": 0.75,
        "reward_margin": 1.5,
        "lr": 1e-4,
    }
    assert metrics[3].figures() == {"eval_loss": 2.0, "eval_reward_accuracy": 0.5, "eval_reward_margin": 1.0}
    assert len(run.log_tail().splitlines()) == len(metrics)


def test_values_that_are_not_finite_leave_valid_json_and_point_at_their_row(run, cli):
    bad = step(4, (0, 1, 1.0, 1), (0, 2, math.nan, 1))
    record(run, step(1, grad_norm=math.inf), step(2), step(3), bad, validation(4, (0, 1, math.inf, 1)))
    lines = [
        json.loads(line, parse_constant=pytest.fail) for line in run.metrics_file.read_text().splitlines()
    ]
    assert [line["non_finite"] for line in lines] == [["grad_norm"], ["loss"], ["eval_loss"]]
    assert "steps 3-4: loss not finite" in cli("runs", "show", "output").out
    [first, _] = cli("runs", "rows", "output", "--step", "3-4", "--json").json["row_losses"]
    assert (first["row"], first["loss"]) == (2, None)


def test_a_resume_takes_back_the_steps_past_its_checkpoint_and_what_a_crash_left(run):
    record(run, *map(step, range(1, 5)), validation(4), *map(step, range(5, 9)))
    assert run.metrics()[-1].step == 8
    for path, remains in ((run.metrics_file, b'\0\0\n{"step":9,"ti'), (run.row_losses_file, bytes(500))):
        path.write_bytes(path.read_bytes() + remains)
    assert run.row_losses(8)["step"].to_list() == [8]
    again = [step(n, (0, 2, 7.0, 1)) for n in range(5, 13)]
    record(run, validation(4), *again, first_step=4)
    assert [metric.step for metric in run.metrics()] == [2, 4, 4, 6, 8, 10, 12]
    assert run.metrics()[3].loss == 7.0
    assert run.row_losses().select("step", "row").rows() == [(n, 1 if n <= 4 else 2) for n in range(1, 13)]


def test_row_losses_of_a_newer_release_are_refused(run):
    record(run, step(1))
    content = bytearray(run.row_losses_file.read_bytes())
    content[12] += 1
    run.row_losses_file.write_bytes(content)
    with pytest.raises(engine.InputError, match="newer soup-tui"):
        run.row_losses()


def test_a_run_that_was_only_validated_does_not_occupy_its_folder(run):
    record(run, validation(0))
    again, lock = claim_new(run.config())
    lock.close()
    assert not again.is_replacement


def test_a_follower_reads_each_line_once(run):
    recorder = recorder_of(run)
    reader = MetricsReader()
    for number in range(1, 7):
        recorder.record_step(step(number))
        if number == 2:
            reader.skip_to_end(run.metrics_file)
    new, is_from_start = reader.read_new(run.metrics_file)
    assert ([metric.step for metric in new], is_from_start) == ([4, 6], False)
    assert reader.read_new(run.metrics_file) == ([], False)
    assert run.metrics()[0] is run.metrics()[0]


@pytest.mark.parametrize("steps", [0, 1, 5, 500])
def test_the_latest_lines_are_found_from_the_end(run, steps):
    metrics = [MetricsLine(0, 0, eval_loss=3.0), *(MetricsLine(n, n, loss=1.0) for n in range(1, steps + 1))]
    write_metrics(run.metrics_file, metrics)
    assert run.latest_metrics() == latest(metrics) == run.history().latest
    assert run.to_json()["eval_loss"] == 3.0


def spikes_in(losses):
    history = History()
    history.extend([MetricsLine(n, n, loss=loss) for n, loss in enumerate(losses, 1)])
    return [spike.step for spike in history.spikes]


def test_noise_and_a_falling_loss_are_no_spikes():
    rng = random.Random(0)
    falling = [(1 + 3 * math.exp(-n / 30)) * rng.gauss(1, 0.08) for n in range(1000)]
    assert spikes_in(falling) == []
    falling[600] *= 2
    assert spikes_in(falling) == [601]
    assert spikes_in([0.7 * 0.85**n + (0.5 if n == 20 else 0) for n in range(30)]) == [21]
    assert spikes_in([0.69, *(rng.lognormvariate(-8, 1) for _ in range(300))]) == []


def test_runs_show_names_the_spikes_and_the_command_for_their_rows(tiny_model, cli):
    run = spiky_run(tiny_model)
    shown = cli("runs", "show", "output").out
    assert "step 20: loss 5.250, usually" in shown
    assert f"soup-tui runs rows {run.folder} --step 20" in shown
    assert "code.jsonl 1.180, validation 1.100" in shown
    assert [spike["step"] for spike in cli("runs", "show", "output", "--json").json["spikes"]] == [20, 30]


def test_a_run_of_an_earlier_release_says_that_it_has_no_row_losses(cli):
    shutil.copytree(CASES.with_name("stored") / "run-1", "old")
    result = cli("runs", "rows", "old")
    assert (result.code, "an earlier soup-tui" in result.err) == (3, True)
    assert engine.Run("old").row_losses().is_empty()
