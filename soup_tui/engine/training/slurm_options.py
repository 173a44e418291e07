"""The `slurm:` section of soup.yaml, which says what `train --slurm` asks the cluster for."""

import re
from dataclasses import dataclass

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import option
from soup_tui.engine.runtime.slurm import parse_time

_SBATCH_OPTION = re.compile(r"(?:--)?([a-z][a-z-]+|-[A-Za-z])(?:[= ] *(.*))?")
_GPUS = re.compile(r"([\w.+-]+:)?\d+")
_NO_TIME_LIMIT = ("infinite", "unlimited")
# For each option of sbatch that cannot be passed on, the reason.
_REFUSED_OPTIONS = {
    **dict.fromkeys(("--nodes", "-N"), "set slurm.nodes instead"),
    **dict.fromkeys(("--time", "-t"), "set slurm.time instead"),
    **dict.fromkeys(
        ("--ntasks", "-n", "--ntasks-per-node", "--ntasks-per-gpu"),
        "each node has one task, which starts a process for each of its GPUs",
    ),
    **dict.fromkeys(
        ("--array", "-a", "--wrap", "--wait", "-W"), "a run is one job, with a script of its own"
    ),
    **dict.fromkeys(("--clusters", "-M"), "set the variable SLURM_CLUSTERS instead, which squeue reads too"),
    "--test-only": "a dry run does that",
}


@dataclass(frozen=True, kw_only=True)
class SlurmOptions:
    """The `slurm:` section. What is not set is left to the cluster's defaults."""

    partition: str | None = option("The partition to submit to.", None)
    account: str | None = option("The account to charge.", None)
    time: str | int | None = option('The time limit: minutes, "H:MM:SS" or "D-H:MM:SS".', None)
    nodes: int = option("Nodes to train on.", 1, minimum=1)
    gpus_per_node: int | str | None = option(
        "GPUs on each node, such as 4, a100:4 or 0; by default, one for each process.", None, minimum=0
    )
    cpus_per_node: int | None = option("CPU cores on each node.", None, minimum=1)
    mem: str | int | None = option("Memory on each node, such as 200G.", None)
    sbatch: tuple[str, ...] = option("More options for sbatch, such as qos=high.", (), positional=True)
    requeue: bool = option("At the time limit, put the job back in the queue to carry on.", False)
    checkpoint_seconds: int = option(
        "In any Slurm job, stop with a checkpoint this long before the time limit.",
        180,
        minimum=1,
        maximum=65535,
    )

    def __post_init__(self) -> None:
        if isinstance(self.time, int):
            # YAML reads an unquoted 4:00:00 as 14400, which Slurm would take for that many minutes.
            raise InputError(
                f"slurm.time was read as the number {self.time}, which could be minutes or seconds. "
                'Put it in quotes, such as "4:00:00".'
            )
        if self.time and parse_time(self.time) is None and self.time.lower() not in _NO_TIME_LIMIT:
            raise InputError(f"slurm.time must be minutes, H:MM:SS or D-H:MM:SS, not {self.time!r}.")
        if self.gpus_per_node is not None and not _GPUS.fullmatch(str(self.gpus_per_node)):
            raise InputError(f"slurm.gpus_per_node must be like 4 or a100:4, not {self.gpus_per_node!r}.")
        for text in (self.partition, self.account, self.mem, *self.sbatch):
            if not str(text).isprintable():
                raise InputError(f"The slurm setting {text!r} has a line break or control character.")
        self.extra_options()

    def extra_options(self) -> list[tuple[str, str | None]]:
        """Each of the `sbatch` options as its flag, with its dashes, and its value if it has one."""
        options = []
        for text in self.sbatch:
            match = _SBATCH_OPTION.fullmatch(text.strip())
            if not match:
                raise InputError(f"slurm.sbatch must list options such as qos=high, not {text!r}.")
            name, value = match.groups()
            flag = name if name.startswith("-") else f"--{name}"
            if flag in _REFUSED_OPTIONS:
                raise InputError(f"slurm.sbatch cannot have {flag}: {_REFUSED_OPTIONS[flag]}.")
            if value and re.search(r"\s--[a-z]", value):
                raise InputError(f"slurm.sbatch must list each option by itself, not {text!r}.")
            options.append((flag, value))
        return options

    def warning_seconds(self, time_limit: int | None) -> int:
        """How long before the limit to stop. A short job still trains for most of its time."""
        if time_limit and self.checkpoint_seconds == SlurmOptions.checkpoint_seconds:
            return min(self.checkpoint_seconds, time_limit // 4)
        return self.checkpoint_seconds
