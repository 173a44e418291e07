"""Runs that have read their rows and have made-up losses, to be compared. No model is loaded."""

from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.training.rows.preparation import prepare
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.state import Phase
from soup_tui.engine.training.soup_yaml import load_config
from tests.recording import record, step, validation
from tests.support import chat
from tests.training import config


def questions(rows, first=1):
    return [chat(f"Question {n}?", f"Answer {n}.") for n in range(first, first + rows)]


def run_on(model, output, data=None, task="sft", **training):
    settings = config(model, task, {"val_split": 0} | (data or {}), **training) | {"output": output}
    run, lock = claim_new(load_config(settings))
    lock.close()
    prepared = prepare(run.config(), run.tokens_folder, SILENT)
    assert not prepared.refusal
    state = run.stored_state()
    state.sources = prepared.sources
    state.workload = prepared.workload
    state.fingerprint = prepared.fingerprint
    state.steps = run.config().training.max_steps
    state.end(Phase.STOPPED, "Stopped.")
    run.save(state)
    record(run, step(1), step(2), *([validation(2)] if prepared.workload.validation_rows else []))
    return run
