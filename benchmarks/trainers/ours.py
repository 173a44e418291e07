"""A job under soup-tui, with its defaults for everything that only affects speed."""

import shutil
import time

from benchmarks.trainers.contest import LORA, Outcome, peak_memory
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.process import prepare_run
from soup_tui.engine.training.soup_yaml import load_config
from soup_tui.engine.training.trainer.training_loop import TrainingLoop


def train(job):
    training = {
        "effective_batch_size": job.rows_per_step,
        "epochs": job.epochs,
        "max_steps": job.max_steps,
        "lr": job.lr,
        "lora": LORA,
        "processes": 1,
        "scheduler": "constant",
        "weight_decay": 0,
    }
    shutil.rmtree(job.name, ignore_errors=True)
    settings = {"base": job.model, "task": job.task, "output": job.name, "training": training | job.settings}
    run, lock = claim_new(load_config(settings | {"data": job.data | {"val_split": 0}}), listed=False)
    with lock:
        state = run.stored_state()
        prepare_run(run, state, run.config())
        loop = TrainingLoop(run, state, run.config())
        reference_seconds = _timed(loop.trainer.learner, "prepare")
        loop.train()
        loop.finish()
    steps = [metric for metric in run.metrics() if metric.loss is not None]
    return Outcome(
        step_seconds=[metric.seconds for metric in steps],
        reference_seconds=sum(reference_seconds),
        losses=[metric.loss for metric in steps],
        memory=peak_memory(),
        precision=state.plan.precision,
        tokens=sum(metric.tokens for metric in steps[job.warm_up_steps :]),
    )


def _timed(owner, name):
    """The list to which each call of this method will add its seconds."""
    method = getattr(owner, name)
    seconds = []

    def call(*arguments):
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    setattr(owner, name, call)
    return seconds
