"""The sweep behind the default hyperparameters: short runs of each task, judged on held-out rows."""

import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import arguments, scratch
from soup_tui import engine
from soup_tui.engine.runtime.resources import cores

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST_PAIR_BYTES = 500
FULL = {"lora": {"r": 0}}
TRIALS = [
    ("sft", {}),
    ("sft", {"lr": 2e-5, "lora": {"r": 64, "alpha": 16, "dropout": 0.05}}),
    *(("sft", {"lr": lr}) for lr in (1e-4, 5e-4, 1e-3)),
    ("sft", {"lora": {"r": 64}}),
    ("sft", {"lora": {"dropout": 0.05}}),
    *(("sft", FULL | {"lr": lr}) for lr in (2e-5, 1e-4)),
    ("sft", {"epochs": 3}),
    *(("dpo", {"lr": lr}) for lr in (5e-6, 2e-5, 1e-4)),
    *((task, {"lr": lr}) for task in ("kto", "simpo", "orpo", "reward_model") for lr in (2e-5, 1e-4)),
    *(("embedding", {"lr": lr}) for lr in (2e-5, 2e-4, 1e-3)),
]


def write_datasets(shared):
    """For each kind of row, a file to train on and one to hold out."""
    chats = (shared / "data/formats/openai/gsm8k_chat_train.jsonl").read_text().splitlines()
    dialogues = gzip.decompress(
        (shared / "data/formats/dpo/hh_rlhf_harmless_base_test.jsonl.gz").read_bytes()
    )
    pairs = [line for line in dialogues.decode().splitlines() if len(line) < LONGEST_PAIR_BYTES]
    turns = (json.loads(line)["chosen"].rpartition("Assistant:") for line in dialogues.splitlines()[:800])
    matches = [json.dumps({"anchor": before[-300:], "positive": reply[:300]}) for before, _, reply in turns]
    for name, lines, train, held_out in (
        ("sft", chats, 64, 40),
        ("pairs", pairs, 96, 64),
        ("embedding", matches, 640, 128),
    ):
        Path(f"{name}.jsonl").write_text("\n".join(lines[:train]))
        Path(f"{name}-held-out.jsonl").write_text("\n".join(lines[-held_out:]))


def run_trial(number, task, training, model):
    name = task if task in ("sft", "embedding") else "pairs"
    run = engine.train(
        {
            "base": EMBEDDING_MODEL if task == "embedding" else model,
            "task": task,
            "output": f"trial-{number}",
            "data": {"train": f"{name}.jsonl", "validation": f"{name}-held-out.jsonl"},
            "training": {"epochs": 1} | training,
        }
    )
    state = run.wait()
    assert state.phase == "finished", state.message
    validations = [metric for metric in run.metrics() if metric.eval_loss is not None]
    curve = " → ".join(f"{metric.eval_loss:.3f}" for metric in validations)
    accuracy = validations[-1].eval_reward_accuracy
    ranked = "" if accuracy is None else f", reward accuracy {accuracy:.2f}"
    print(f"{task} {json.dumps(training)}, {state.steps} steps: held-out loss {curve}{ranked}", flush=True)


def main():
    given = arguments(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct", tasks="")
    trials = [trial for trial in TRIALS if not given.tasks or trial[0] in given.tasks.split(",")]
    # A run on each core is quicker than each run on all of them.
    os.environ["OMP_NUM_THREADS"] = "1"
    with scratch(), ThreadPoolExecutor(cores()) as pool:
        write_datasets(given.shared)
        for result in [
            pool.submit(run_trial, number, *trial, given.model) for number, trial in enumerate(trials)
        ]:
            result.result()


if __name__ == "__main__":
    main()
