import os
import shutil
import signal
import subprocess
import time

import pytest

from soup_tui import engine
from soup_tui.engine.training.config import load_config
from soup_tui.engine.training.launch import resume
from tests.support import CASES, pair, sums, write

PAIRS = [pair(f"What is {n} plus {n}?", f"It is {2 * n}.", "No idea.") for n in range(24)]


def config(model, task="sft", **training):
    training = {"max_steps": 12, "lr": 0.01, "batch_size": 4, "gradient_accumulation_steps": 1} | training
    return {
        "base": model,
        "task": task,
        "data": {"train": "data.jsonl"},
        "training": training | {"lora": {"r": 4}},
    }


@pytest.mark.parametrize(("task", "rows"), [("sft", sums(24)), ("dpo", PAIRS)])
def test_a_run_lowers_its_loss_and_ends_in_an_adapter_that_peft_loads(tiny_model, task, rows):
    from peft import AutoPeftModelForCausalLM

    engine.open(write([*rows, "{broken"])).drop([1, 2, 3, 4])
    run = engine.train(config(tiny_model, task))
    state = run.wait()
    assert state.phase == "finished", run.log_tail()
    losses = [metric.loss for metric in run.metrics() if metric.loss is not None]
    assert len(losses) == 12
    assert losses[-1] < losses[0]
    assert "4 dropped" in state.notes[0]
    assert state.notes[1].startswith("18 rows to train and 2 to validate")
    assert state.notes[2].startswith("Left out, 1 row: the record is not valid JSON")
    model = AutoPeftModelForCausalLM.from_pretrained(run.folder)
    assert any(weight.abs().sum() > 0 for name, weight in model.named_parameters() if "lora_B" in name)


def test_a_run_stops_with_a_checkpoint_resumes_and_shows_as_failed_once_killed(tiny_model):
    write(sums(24))
    run = engine.train(config(tiny_model, max_steps=100_000))

    def wait_for_steps(steps):
        while len(run.metrics()) < steps:
            assert run.is_alive(), run.log_tail()
            time.sleep(0.1)

    wait_for_steps(2)
    run.stop()
    assert run.wait().phase == "stopped"
    stopped_at = run.metrics()[-1].step
    resume(run)
    wait_for_steps(stopped_at + 2)
    found = subprocess.run(
        ["pgrep", "-P", str(os.getpid()), "-f", str(run.folder)], capture_output=True, check=True
    )
    os.kill(int(found.stdout), signal.SIGKILL)
    assert (run.wait().phase, "died" in run.state().message) == ("failed", True)
    assert [metric.step for metric in run.metrics()][: stopped_at + 2] == list(range(1, stopped_at + 3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"training": {"epohcs": 1}}, "no key training.epohcs; did you mean training.epochs?"),
        ({"training": {"lr": "fast"}}, "training.lr must be a number"),
        ({"backend": "unsloth"}, "backend: unsloth is not supported"),
        ({"task": "dpo"}, "need task: sft"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused_by_name(change, message):
    write(sums(2))
    with pytest.raises(engine.InputError, match=message):
        engine.train(config("any") | change)


def test_an_output_folder_with_other_files_is_not_touched():
    write(sums(2))
    write(["mine"], "output/notes.txt")
    with pytest.raises(engine.InputError, match="not empty"):
        engine.train(config("any"))


def test_a_version_1_run_opens_whole():
    run = engine.Run(shutil.copytree(CASES.with_name("stored") / "run-1", "run"))
    assert (run.state().phase, run.state().steps, len(run.metrics())) == ("finished", 4, 5)
    assert load_config(run.config_file).training.max_steps == 4
