"""Training on real rows, against TRL with the fastest of several settings for this machine."""

from dataclasses import replace
from pathlib import Path

from benchmarks.measure import arguments, scratch
from benchmarks.trainers.contest import Job, report, run_jobs

# Each has its file, task, rows in all, rows in a step, epochs, learning rate and chat template.
WORKLOADS = {
    "tools": ("openai/drone_training.jsonl", "sft", 16, 8, 1, 2e-4, "qwen2_5"),
    "pairs": ("dpo/openai_format_orca_validation.jsonl", "dpo", 4, 4, 3, 2e-5, None),
    "chats": ("openai/gsm8k_chat_train.jsonl", "sft", 32, 8, 1, 2e-4, None),
}


def peer_settings(job, precision):
    """What an expert would try. All leave off gradient checkpointing, and bf16 where it would be emulated."""
    common = {"precision": precision}
    if job.task == "dpo":
        return [common | {"micro_batch_size": size, "precompute_ref_log_probs": True} for size in (1, 2)]
    return [
        common | {"micro_batch_size": 1},
        common | {"micro_batch_size": 4},
        common | {"micro_batch_size": 4, "padding_free": True},
    ]


def fastest_settings(job, precision):
    """The winner of a trial on the same four rows."""
    candidates = peer_settings(job, precision)
    trials = [replace(job, rows_per_step=4, max_steps=1, settings=settings) for settings in candidates]
    seconds = [outcome.seconds() for outcome in run_jobs("peer", trials)]
    return candidates[seconds.index(min(seconds))]


def main():
    given = arguments(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct", only=",".join(WORKLOADS), scale=1)
    with scratch():
        for name in given.only.split(","):
            file, task, rows, rows_per_step, epochs, lr, template = WORKLOADS[name]
            lines = (given.shared / "data/formats" / file).read_text().splitlines(keepends=True)
            Path(f"{name}.jsonl").write_text("".join(lines[: rows * given.scale]))
            data = {"train": f"{name}.jsonl", "chat_template": template}
            job = Job(name, given.model, task, data, rows_per_step, lr, epochs)
            [ours] = run_jobs("ours", [job])
            settings = fastest_settings(job, ours.precision)
            [peer] = run_jobs("peer", [replace(job, settings=settings)])
            report(job, ours, peer, settings)


if __name__ == "__main__":
    main()
