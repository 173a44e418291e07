"""A training job, and how each trainer is given it in a process of its own."""

import json
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

LORA = {"r": 16, "alpha": 32}
ROOT = Path(__file__).parents[2]


@dataclass
class Job:
    """`warm_up_steps` are trained and not timed. `settings` go to one trainer, in its own words."""

    name: str
    model: str
    task: str
    data: dict
    rows_per_step: int
    lr: float
    epochs: int = 1
    warm_up_steps: int = 0
    settings: dict = field(default_factory=dict)
    max_steps: int | None = None


@dataclass
class Outcome:
    """`seconds` includes the reference pass of DPO, in proportion to the steps that are timed."""

    step_seconds: list
    reference_seconds: float
    losses: list
    memory: int
    precision: str = ""
    tokens: int = 0

    def seconds(self, warm_up_steps=0):
        timed = self.step_seconds[warm_up_steps:]
        return sum(timed) + self.reference_seconds * len(timed) / len(self.step_seconds)


def run_jobs(trainer, jobs):
    """The outcome of each job under `ours` or `peer`. It is None where memory ran out."""
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from benchmarks.trainers.{trainer} import train"
    )
    program += "; from benchmarks.trainers.contest import serve; serve(train)"
    Path("jobs.json").write_text(json.dumps(list(map(asdict, jobs))))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return [outcome and Outcome(**outcome) for outcome in json.loads(Path("outcomes.json").read_text())]


def serve(train):
    import gc

    import torch

    outcomes = []
    for job in json.loads(Path("jobs.json").read_text()):
        if torch.cuda.is_available():
            torch.cuda.reset_peak_memory_stats()
        try:
            outcomes.append(asdict(train(Job(**job))))
        except torch.OutOfMemoryError:
            outcomes.append(None)
        gc.collect()
        torch.cuda.empty_cache()
    Path("outcomes.json").write_text(json.dumps(outcomes))


def peak_memory():
    """The most that the GPU's tensors have taken or, on a CPU, the process."""
    import resource

    import torch

    if torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def report(job, ours, peer, peer_settings):
    """Print one comparison. The tokens are those of the rows, however few either trainer computes."""
    our_seconds, peer_seconds = (each.seconds(job.warm_up_steps) for each in (ours, peer))
    title = f"{job.name} with {job.settings}" if job.settings else job.name
    gap = max(abs(first - second) for first, second in zip(ours.losses, peer.losses, strict=True))
    print(
        f"{title}: {peer_seconds / our_seconds:.2f}× TRL\n"
        f"  tokens/s: {ours.tokens / our_seconds:,.0f} against {ours.tokens / peer_seconds:,.0f}\n"
        f"  peak memory: {ours.memory / 1e9:.1f} GB against {peer.memory / 1e9:.1f} GB\n"
        f"  last loss: {ours.losses[-1]:.4f} against {peer.losses[-1]:.4f}; "
        f"at most {gap:.4f} apart in any step\n"
        f"  TRL's fastest settings: {peer_settings}",
        flush=True,
    )
