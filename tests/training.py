"""Configs and runs for tests."""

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


def rows_in(batch):
    """Each sequence of a trainer's batch as its ids with their labels."""
    ids = batch["input_ids"]
    labels = batch["labels"] if "labels" in batch else ids.masked_fill(batch["completion_mask"] == 0, -100)
    if "position_ids" in batch:
        starts = (batch["position_ids"][0] == 0).nonzero()[1:, 0]
        sides = zip(ids[0].tensor_split(starts), labels[0].tensor_split(starts), strict=True)
    else:
        assert (labels[batch["attention_mask"] == 0] == -100).all()
        sides = (
            (row[real], own[real])
            for row, own, real in zip(ids, labels, batch["attention_mask"].bool(), strict=True)
        )
    return [list(zip(row.tolist(), own.tolist(), strict=True)) for row, own in sides]


def real_batches(settings):
    from soup_tui.engine.training.trainer.training_loop import build_trainer

    *parts, lock = ready(settings)
    lock.close()
    trainer, seen = build_trainer(*parts)[0], []
    compute_loss = trainer.compute_loss

    def watch(model, batch, **keywords):
        seen.append(dict(batch))
        return compute_loss(model, batch, **keywords)

    trainer.compute_loss = watch
    trainer.train()
    return trainer, seen
