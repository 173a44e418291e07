"""Slurm's commands: submitting a job, asking how it is doing, cancelling it and requeueing it."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError

_COMMAND_TIMEOUT_SECONDS = 60
# Every squeue is a request to the one controller that the whole cluster shares.
_SECONDS_BETWEEN_QUERIES = 5
_SECONDS_BETWEEN_QUERIES_ONCE_ENDED = 300
_WAITING_STATES = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_ENDED_STATES = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "FORGOTTEN",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
)
# These say which cluster to talk to. The other SLURM_ variables describe the job that we are in.
_CLUSTER_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")


class JobStatus(NamedTuple):
    """A job's state in Slurm's words, or FORGOTTEN for one that ended and of which Slurm kept no record."""

    state: str
    reason: str = ""
    seconds_left: int | None = None
    time_limit: int | None = None

    @property
    def is_waiting(self) -> bool:
        return self.state in _WAITING_STATES

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED_STATES

    @property
    def is_suspended(self) -> bool:
        return self.state in ("SUSPENDED", "STOPPED")


def current_job() -> str:
    """The id of the job that this process is in, or an empty string."""
    return os.environ.get("SLURM_JOB_ID", "")


def restart_count() -> int:
    """How many times the job that this process is in has been requeued."""
    return int(os.environ.get("SLURM_RESTART_COUNT") or 0)


def parse_time(text: str) -> int | None:
    """The seconds in one of Slurm's times: M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. None for anything else."""
    match = _TIME.fullmatch(text)
    if not match:
        return None
    days, clock = match.groups()
    numbers = [int(number) for number in clock.split(":")]
    units = (3600, 60, 1) if days or len(numbers) == 3 else (60, 1)
    return int(days or 0) * 86400 + sum(number * unit for number, unit in zip(numbers, units, strict=False))


def is_installed() -> bool:
    return shutil.which("sbatch") is not None


def require_installed() -> None:
    if not is_installed():
        raise InputError("Slurm's sbatch is not on the PATH. Submit from a login node of the cluster.")


def submit(script: str, arguments: Sequence[str], variables: Mapping[str, str]) -> str:
    """Submit a batch script with this process's environment and `variables`, and return the job's id."""
    printed = _sbatch(["--parsable", *arguments], script, variables).stdout
    # A site's wrapper may print more than the id. After the id may come ";cluster".
    ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;.*)?$", printed, re.MULTILINE)
    if not ids:
        raise SoupError(f"sbatch printed no job id: {printed.strip()!r}. Look for the job with squeue.")
    return str(ids[-1])


def check_submission(script: str, arguments: Sequence[str]) -> str:
    """Raise if Slurm would refuse a batch script, and otherwise return its estimate of the start."""
    return _one_line(_sbatch(["--test-only", *arguments], script, {}).stderr)


def _sbatch(
    arguments: list[str], script: str, variables: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    require_installed()
    environment = {**os.environ, **variables}
    if current_job():
        for name in os.environ:
            if name.startswith(("SLURM_", "SRUN_")) and name not in _CLUSTER_VARIABLES:
                del environment[name]
    done = _run(["sbatch", *arguments], script, environment)
    if done.returncode:
        raise SoupError(f"Slurm refused the job: {_one_line(done.stderr)}.")
    return done


def cancel(job: str) -> None:
    done = _run(["scancel", job])
    if done.returncode:
        raise SoupError(f"Slurm job {job} could not be cancelled: {_one_line(done.stderr)}.")
    _answers.pop(job, None)


def requeue(job: str) -> None:
    """Put a running job back in the queue. Slurm then ends its processes."""
    done = _run(["scontrol", "requeue", job])
    if done.returncode:
        raise SoupError(f"Slurm job {job} could not be requeued: {_one_line(done.stderr)}.")


# For each job, the latest answer and the time until which it is used.
_answers: dict[str, tuple[JobStatus | None, float]] = {}


def job_status(job: str) -> JobStatus | None:
    """How a job is doing, as of a few seconds ago. None if Slurm cannot be asked from here."""
    status, valid_until = _answers.get(job, (None, 0.0))
    if time.monotonic() >= valid_until:
        with suppress(SoupError):  # A busy controller times out now and then, and the last answer stands.
            status = _ask_queue(job) or _ask_accounting(job)
        has_ended = status and status.has_ended
        seconds = _SECONDS_BETWEEN_QUERIES_ONCE_ENDED if has_ended else _SECONDS_BETWEEN_QUERIES
        _answers[job] = status, time.monotonic() + seconds
    return status


def _ask_queue(job: str) -> JobStatus | None:
    """The job's status, or None if it has left the queue, as it does some minutes after its end."""
    # The user's defaults for squeue, such as a partition, could hide the job.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    command = ["squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%A|%T|%L|%l|%r"]
    done = _run(command, environment=environment)
    if done.returncode and "Invalid job id" not in done.stderr:
        raise SoupError(_one_line(done.stderr))
    # The id of an array's last task is also that of the array, whose other tasks are then listed too.
    for line in done.stdout.splitlines():
        fields = line.strip().split("|", 4)
        if fields[0] == job:
            _, state, left, limit, reason = fields
            return JobStatus(state, "" if reason == "None" else reason, parse_time(left), parse_time(limit))
    return None


def _ask_accounting(job: str) -> JobStatus:
    with suppress(SoupError):  # Not every cluster keeps accounts.
        done = _run(
            ["sacct", "--noheader", "--parsable2", "--allocations", f"--jobs={job}", "--format=State"]
        )
        for state in done.stdout.split():  # Such as "CANCELLED by 1000".
            if state in _ENDED_STATES:
                return JobStatus(state)
    return JobStatus("FORGOTTEN")


def _run(
    command: list[str], stdin: str = "", environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            input=stdin,
            env=environment,
            capture_output=True,
            errors="surrogateescape",
            timeout=_COMMAND_TIMEOUT_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise SoupError(
            f"Slurm's {command[0]} is not on the PATH. Use a login node of the cluster."
        ) from None
    except subprocess.TimeoutExpired:
        raise SoupError(f"Slurm's {command[0]} did not answer. Check the queue, and try again.") from None


def _one_line(printed: str) -> str:
    lines = (re.sub(r"^s\w+: (error: )?", "", line).strip(" .") for line in printed.splitlines())
    return "; ".join(filter(None, lines))
