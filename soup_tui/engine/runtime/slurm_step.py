"""This process's place among the tasks that srun started, from the variables that srun sets."""

import os
import re
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.process_group import Rendezvous

# Ports above these are handed out for outgoing connections.
_PORTS = range(20000, 32000)
_PORTS_PER_JOB = 10
# Slurm numbers its own steps, such as salloc's interactive one, from here.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


class SrunTask(NamedTuple):
    """One of several tasks of a job step. `local_rank` is its number on its node."""

    rank: int
    local_rank: int
    tasks: int
    tasks_on_node: int
    nodes: int

    def count_processes(self, wanted_in_all: int | None) -> int:
        """How many training processes each task has: one, or all of its node's if it is alone there."""
        is_alone = self.tasks == self.nodes
        if wanted_in_all is None:
            return max(_gpus_on_every_node(self.nodes), 1) if is_alone else 1
        if wanted_in_all % self.tasks or (wanted_in_all > self.tasks and not is_alone):
            raise InputError(
                f"training.processes is {wanted_in_all}, but srun started {self.tasks} tasks. "
                "Remove it, or start one task for each process or one for each node."
            )
        return wanted_in_all // self.tasks

    def rendezvous(self, world_size: int) -> Rendezvous:
        """Where the tasks meet. Each works it out alone, and other jobs on the node get other ports."""
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_JOB_NODELIST"]
        address = first_host(nodes) if self.nodes > 1 else "127.0.0.1"
        serial = int(slurm.current_job()) * _PORTS_PER_JOB + _number("SLURM_STEP_ID")
        return Rendezvous(
            os.environ.get("MASTER_ADDR") or address,
            _number("MASTER_PORT") or _PORTS[serial % len(_PORTS)],
            world_size,
        )

    def variables(self) -> dict[str, str]:
        """torchrun's variables for a task that is itself a training process."""
        # A task that is bound to one GPU sees it as the first.
        gpu = 0 if _visible_gpus() == 1 else self.local_rank
        return self.rendezvous(self.tasks).variables(self.rank, gpu, self.tasks_on_node)


def current_task() -> SrunTask | None:
    """This process as a task, or None unless srun started several."""
    # A batch script and an interactive shell also have the job's number of tasks, though they run once.
    is_shell = "SLURM_PTY_PORT" in os.environ or _number("SLURM_STEP_ID") >= _FIRST_SPECIAL_STEP
    tasks = _number("SLURM_STEP_NUM_TASKS") or _number("SLURM_NTASKS")
    if "SLURM_STEP_ID" not in os.environ or is_shell or tasks < 2:
        return None
    layout = _tasks_per_node(os.environ.get("SLURM_STEP_TASKS_PER_NODE", str(tasks)))
    return SrunTask(
        _number("SLURM_PROCID"), _number("SLURM_LOCALID"), tasks, layout[_number("SLURM_NODEID")], len(layout)
    )


def first_host(node_list: str) -> str:
    """The first name in one of Slurm's lists: gpu07 for `gpu[07-09,12],big1`."""
    without_ranges = re.sub(r"\[(\w+)[^\]]*\]", r"\1", node_list)
    return without_ranges.partition(",")[0]


def _tasks_per_node(layout: str) -> list[int]:
    """`2(x3),1` is [2, 2, 2, 1]."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", layout)
    return [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]


def _gpus_on_every_node(nodes: int) -> int:
    gpus = _visible_gpus()
    in_all = _number("SLURM_GPUS")
    if in_all and in_all != gpus * nodes:
        raise InputError(
            f"The job's {in_all} GPUs are not spread evenly over its {nodes} nodes. "
            "Ask for them with --gpus-per-node, or start one task for each GPU."
        )
    return gpus


def _visible_gpus() -> int:
    devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if devices is None:
        return _number("SLURM_GPUS_ON_NODE")
    return len([device for device in devices.split(",") if device not in ("", "NoDevFiles")])


def _number(variable: str) -> int:
    """A variable's number, which for GPUs may follow their type, as in a100:4. Otherwise 0."""
    text = os.environ.get(variable, "").rpartition(":")[2]
    return int(text) if text.isdecimal() else 0
