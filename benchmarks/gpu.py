"""Tokens per second and peak memory on a GPU, against TRL. With no GPU, the same code runs at a tiny size."""

import argparse
from dataclasses import replace
from importlib.util import find_spec

import torch

from benchmarks.measure import scratch
from benchmarks.trainers.contest import Job, report, run_jobs
from benchmarks.trainers.random_models import save_random_model, write_rows

ROWS_PER_STEP = 16
STEPS = 6
# Kernels are compiled and tuned in these.
WARM_UP_STEPS = 2
# The model, the rows, the task and the epochs.
WORKLOADS = [
    ("dense", "chats", "sft", 1),
    ("dense", "tools", "sft", 1),
    ("dense", "pairs", "dpo", 3),
    ("moe", "chats", "sft", 1),
]


def peer_settings(job, precision, *, on_gpu):
    """What an expert would try: no gradient checkpointing, no padding where TRL allows it, and Liger."""
    common = {"precision": precision}
    if on_gpu and find_spec("liger_kernel"):
        # Its kernel for experts would tune itself for longer than the whole benchmark takes.
        common |= {"use_liger_kernel": True, "liger_kernel_config": {"swiglu": "moe" not in job.name}}
    if job.task == "dpo":
        return [common | {"micro_batch_size": size, "precompute_ref_log_probs": True} for size in (2, 4)]
    common |= {"padding_free": True, "attn_implementation": "torch_varlen" if on_gpu else "sdpa"}
    # Ours has no load-balancing loss, as an adapter leaves the routers as they are.
    common |= {"router_aux_loss_coef": 0.0} if "moe" in job.name else {}
    sizes = (8, 16) if "moe" in job.name else (4, 8)
    return [common | {"micro_batch_size": size} for size in sizes]


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    on_gpu = torch.cuda.is_available()
    print(
        torch.cuda.get_device_name() if on_gpu else "No GPU: these figures say nothing about speed.",
        flush=True,
    )
    with scratch():
        shapes = dict.fromkeys(shape for shape, *_ in WORKLOADS)
        models = {shape: save_random_model(shape, shape, is_tiny=not on_gpu) for shape in shapes}
        jobs = []
        for shape, kind, task, epochs in WORKLOADS:
            data = {"train": write_rows(kind, ROWS_PER_STEP * STEPS // epochs, is_tiny=not on_gpu)}
            # A run of real length compiles by default.
            settings = {"torch_compile": on_gpu}
            name = f"{shape}-{kind}"
            jobs.append(
                Job(name, models[shape], task, data, ROWS_PER_STEP, 1e-4, epochs, WARM_UP_STEPS, settings)
            )
        ours = run_jobs("ours", jobs)
        contenders = list(zip(jobs, ours, strict=True))
        if on_gpu and find_spec("liger_kernel"):
            with_liger = replace(jobs[0], settings={"use_liger": True})
            contenders += zip([with_liger], run_jobs("ours", [with_liger]), strict=True)
        trials = [
            replace(job, settings=settings)
            for job in jobs
            for settings in peer_settings(job, ours[0].precision, on_gpu=on_gpu)
        ]
        finished = [pair for pair in zip(trials, run_jobs("peer", trials), strict=True) if pair[1]]
        for job, outcome in contenders:
            rivals = [(trial, peer) for trial, peer in finished if trial.name == job.name]
            if outcome and rivals:
                trial, peer = min(rivals, key=lambda pair: pair[1].seconds(WARM_UP_STEPS))
                report(job, outcome, peer, trial.settings)
            else:
                print(f"{job.name}: {'TRL' if outcome else 'soup-tui'} ran out of memory.")


if __name__ == "__main__":
    main()
