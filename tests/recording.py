"""Runs with real rows and made-up losses, for tests of what is recorded. No model is loaded."""

from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.training.rows.preparation import prepare
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.recorder import Recorder, RowLoss, StepReport, ValidationReport
from soup_tui.engine.training.runs.state import Phase
from soup_tui.engine.training.soup_yaml import load_config
from tests.support import chat, write
from tests.training import config


def write_topic(topic, rows=10, name=None):
    return write(
        [chat(f"{topic} question {n}?", f"{topic} {n}") for n in range(1, rows + 1)], name or f"{topic}.jsonl"
    )


def prepared_run(model, data, **training):
    run, lock = claim_new(load_config(config(model, data={"val_split": 0} | data, **training)))
    lock.close()
    state = run.stored_state()
    prepared = prepare(run.config(), run.tokens_folder, SILENT)
    assert not prepared.refusal
    state.sources = prepared.sources
    state.steps = run.config().training.max_steps
    state.end(Phase.STOPPED, "Stopped.")
    run.save(state)
    return run


def recorder_of(run, first_step=0):
    return Recorder(run, run.stored_state(), run.config(), first_step)


def mean_loss(rows):
    return sum(row.loss * row.weight for row in rows) / sum(row.weight for row in rows)


def step(number, *rows, grad_norm=1.0, **task_metrics):
    """A step's report. Each row is its dataset, number, loss and weight."""
    rows = [RowLoss(*row) for row in rows or [(0, 1, 1 / number, 1)]]
    return StepReport(
        step=number,
        loss=mean_loss(rows),
        lr=1e-4,
        grad_norm=grad_norm,
        tokens=100,
        seconds=0.5,
        memory=10**9,
        rows=rows,
        task_metrics=task_metrics,
    )


def validation(number, *rows, **task_metrics):
    rows = [RowLoss(*row) for row in rows or [(0, 1, 2.0, 1)]]
    return ValidationReport(step=number, loss=mean_loss(rows), rows=rows, task_metrics=task_metrics)


def record(run, *reports, first_step=0):
    recorder = recorder_of(run, first_step)
    for report in reports:
        if isinstance(report, StepReport):
            recorder.record_step(report)
        else:
            recorder.record_validation(report)
    recorder.close()


def spiky_run(model):
    """40 steps over two files. Row 3 of code.jsonl spikes at step 20, and row 7 of math.jsonl less at 30."""
    write_topic("math")
    write_topic("code")
    run = prepared_run(model, {"train": ["math.jsonl", "code.jsonl"]}, max_steps=40)
    steps = {
        n: step(n, (0, n % 10 + 1, 2 - n / 50, 5), (0, n % 10 + 11, 1.8 - n / 50, 5)) for n in range(1, 41)
    }
    steps[20] = step(20, (0, 2, 1.5, 5), (0, 13, 9.0, 5), grad_norm=12.0)
    steps[30] = step(30, (0, 7, 6.0, 5), (0, 12, 1.0, 5), grad_norm=5.0)
    held_out = [(0, 1, 1.3, 1), (0, 11, 1.1, 1)]
    record(run, validation(0), *steps.values(), validation(40, *held_out))
    return run
