"""Configs and runs for tests."""

import time

from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.process import prepare_run, train_in_process
from soup_tui.engine.training.soup_yaml import load_config
from tests.support import pair

PAIRS = [pair(f"What is {n} plus {n}?", f"It is {2 * n}.", "No idea.") for n in range(24)]


def config(model, task="sft", data=None, **training):
    quick = {
        "max_steps": 12,
        "lr": 0.01,
        "batch_size": 4,
        "gradient_accumulation_steps": 1,
        "precision": "fp32",
        "lora": {"r": 4},
    }
    return {
        "base": model,
        "task": task,
        "data": {"train": "data.jsonl"} | (data or {}),
        "training": quick | training,
    }


def ready(settings):
    """A run with its rows and plan, in this process, which saves the seconds that one of its own
    takes to start.
    """
    run, lock = claim_new(load_config(settings))
    state, loaded = run.stored_state(), run.config()
    try:
        prepare_run(run, state, loaded)
    except BaseException:
        lock.close()
        raise
    return run, state, loaded, lock


def trained(settings):
    *parts, lock = ready(settings)
    with lock:
        train_in_process(*parts)
    return parts[0]


def trained_text(run, model):
    import pyarrow as pa

    from soup_tui import engine

    rows = pa.ipc.open_stream(run.tokens_folder / "train.arrow").read_all()["input_ids"].to_pylist()
    return "".join(map(engine.Masker(model).tokenizer.decode, rows))


def losses(run, name="loss"):
    return [value for metric in run.metrics() if (value := getattr(metric, name)) is not None]


def built(settings):
    """The training loop of a run, with its model loaded and nothing trained."""
    from soup_tui.engine.training.trainer.training_loop import TrainingLoop

    *parts, lock = ready(settings)
    with lock:
        loop = TrainingLoop(*parts)
        loop.prepare()
    return loop


def real_batches(settings):
    """Train, and return each forward pass as its sequences: lists of ids with their labels."""
    from soup_tui.engine.training.trainer.training_loop import TrainingLoop

    *parts, lock = ready(settings)
    seen = []
    with lock:
        loop = TrainingLoop(*parts)
        learner = loop.trainer.learner
        token_scores = learner.scorer.token_scores

        def watch(sequences):
            if learner.model.training:
                seen.append(
                    [list(zip(*(column.tolist() for column in each), strict=True)) for each in sequences]
                )
            return token_scores(sequences)

        learner.scorer.token_scores = watch
        loop.trainer.try_worst_batch = lambda: None
        loop.train()
    return learner, seen


def wait_for_step(run, step):
    while not run.metrics() or run.metrics()[-1].step < step:
        assert run.is_alive(), run.log_tail()
        time.sleep(0.02)
