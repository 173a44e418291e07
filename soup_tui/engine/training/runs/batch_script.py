"""Writes the batch script with which a Slurm job trains a run."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.runtime.child_process import python_command
from soup_tui.engine.runtime.slurm import parse_time
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.slurm_job import SUBMITTED_VARIABLE

_GPU_FLAGS = ("--gres", "--gpus", "-G", "--gpus-per-node", "--gpus-per-task")
_MAX_JOB_NAME_LENGTH = 100


class BatchScript(NamedTuple):
    """A script, and its #SBATCH lines as arguments too, since SBATCH_ variables would override the lines."""

    text: str
    arguments: list[str]


def batch_script(run: Run, config: Config, processes: int | None = None) -> BatchScript:
    """The script that resumes a run, or begins it. `processes` is the number that it began with."""
    options = _sbatch_options(run, config, processes or config.training.processes)
    lines = ["#!/bin/bash"]
    arguments = []
    for flag, value in options:
        if value is None:
            lines.append(f"#SBATCH {flag}")
            arguments.append(flag)
        else:
            separator = "=" if flag.startswith("--") else ""
            lines.append(f"#SBATCH {flag}{separator}{_directive_word(value)}")
            arguments.append(f"{flag}{separator}{value}")
    lines.append("")
    if _output_pattern(run.slurm_log_file) == os.devnull:
        lines.append(f"exec >>{_shell_word(run.slurm_log_file)} 2>&1")
    lines.append(f"cd {_shell_word(Path.cwd())} || exit")
    lines.append(f"export {SUBMITTED_VARIABLE}=1")
    train = python_command("soup_tui", "train", "--resume", str(run.working_folder))
    command = " ".join(map(_shell_word, train))
    if config.slurm.nodes == 1:
        lines.append(f"exec {command}")
    else:
        lines += [
            "# Some versions of srun do not inherit the job's cores for each task.",
            'export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}"',
            "# The job would end with this shell, before the tasks have saved their checkpoint.",
            "trap : TERM USR1",
            f"srun --kill-on-bad-exit {command}",
        ]
    return BatchScript("\n".join(lines) + "\n", arguments)


def _sbatch_options(run: Run, config: Config, processes: int | None) -> list[tuple[str, str | None]]:
    settings = config.slurm
    name = config.experiment_name or run.folder.name
    warning = settings.warning_seconds(parse_time(str(settings.time)))
    # B: signals the script's own process, which the exec makes ours. Without it, srun's tasks are signalled.
    signalled = "B:" if settings.nodes == 1 else ""
    values = {
        "--job-name": "".join(filter(str.isprintable, name))[:_MAX_JOB_NAME_LENGTH] or None,
        "--partition": settings.partition,
        "--account": settings.account,
        "--time": settings.time,
        "--nodes": settings.nodes,
        "--ntasks-per-node": 1,
        "--gres": _gpu_request(config, processes),
        "--cpus-per-task": settings.cpus_per_node,
        "--mem": settings.mem,
        "--signal": f"{signalled}USR1@{warning}",
        "--output": _output_pattern(run.slurm_log_file),
        "--open-mode": "append",
    }
    options: list[tuple[str, str | None]] = [
        (flag, str(value)) for flag, value in values.items() if value is not None
    ]
    if settings.requeue:
        options.append(("--requeue", None))
    return options + settings.extra_options()


def _gpu_request(config: Config, processes: int | None) -> str | None:
    """The value of --gres, which unlike --gpus works under every one of Slurm's scheduling plugins."""
    settings = config.slurm
    if processes and processes % settings.nodes:
        raise InputError(
            f"{processes} processes cannot be spread evenly over {settings.nodes} nodes. "
            "Change slurm.nodes or training.processes."
        )
    processes_per_node = processes // settings.nodes if processes else 1
    if settings.gpus_per_node is None:
        asks_for_gpus = any(flag in _GPU_FLAGS for flag, _ in settings.extra_options())
        return None if asks_for_gpus else f"gpu:{processes_per_node}"
    gpus = int(str(settings.gpus_per_node).rpartition(":")[2])
    if 0 < gpus < processes_per_node:
        raise InputError(
            f"The run has {processes_per_node} processes on each node, "
            f"but slurm.gpus_per_node is {gpus}. Raise it, or remove it."
        )
    return f"gpu:{settings.gpus_per_node}" if gpus else None


def _output_pattern(log_file: Path) -> str:
    """The value of --output. If Slurm would read the path as a pattern, the script redirects its output."""
    path = str(log_file)
    return path if path.isprintable() and not re.search(r"[%\\]", path) else os.devnull


def _directive_word(text: str) -> str:
    """The text as one word of an #SBATCH line, where quotes are not quite the shell's."""
    if re.fullmatch(r"[\w@+:,./=-]+", text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _shell_word(text: str | Path) -> str:
    """The text as one word for bash, on one line."""
    if str(text).isprintable():
        return shlex.quote(str(text))
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(text)) + "'"
