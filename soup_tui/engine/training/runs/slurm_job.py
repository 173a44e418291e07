"""What a run's Slurm job adds to its state: that it is queued, or why Slurm ended it."""

import os
from pathlib import Path

from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.detached_process import read_tail
from soup_tui.engine.training.runs.state import Phase, RunState, SlurmJob

# Set by the script that `train --slurm` writes.
SUBMITTED_VARIABLE = "SOUP_TUI_SUBMITTED"
# The cause of a stop that the run makes itself, shortly before its job's time is up.
TIME_LIMIT = "time limit"
# EX_TEMPFAIL. It is not 0, so that what depends on the job's success does not run without a model.
INTERRUPTED_EXIT_CODE = 75

_ENDINGS = {
    "TIMEOUT": "reached its time limit before the run could stop. Raise slurm.checkpoint_seconds, and resume",
    "OUT_OF_MEMORY": "was killed for using more memory than it had asked for. Raise slurm.mem, and resume",
    "NODE_FAIL": "lost a node. Resume the run",
    "BOOT_FAIL": "could not start its node. Resume the run",
    "PREEMPTED": "was preempted. Resume the run",
    "DEADLINE": "could not run before its deadline",
}


def job_of_this_process() -> SlurmJob | None:
    job_id = slurm.current_job()
    return SlurmJob(id=job_id, submitted=SUBMITTED_VARIABLE in os.environ) if job_id else None


def describe_interruption(state: RunState, cause: str) -> None:
    """Add to a stopped run's state that it was Slurm that stopped it, by a signal or its time limit."""
    assert state.slurm
    event = "was near its time limit" if cause == TIME_LIMIT else f"got {cause}"
    message = f"Slurm job {state.slurm.id} {event}. {state.message}"
    state.end(Phase.STOPPED, message, INTERRUPTED_EXIT_CODE)


def is_awaiting_job(state: RunState, *, was_interrupted: bool) -> bool:
    """Whether a run that has no process may yet get one from its job, or is about to learn why not."""
    job = state.slurm
    if not job or job.id in ("", slurm.current_job()) or not (state.phase.is_live or was_interrupted):
        return False
    status = slurm.job_status(job.id)
    if status is None:
        return state.phase is Phase.QUEUED
    # Somebody's own script may go on with other work.
    return status.is_waiting or (job.submitted and not status.has_ended)


def describe_wait(state: RunState) -> None:
    """Show a run that is awaiting its job as queued, with Slurm's reason."""
    assert state.slurm
    status = slurm.job_status(state.slurm.id)
    if status and status.is_waiting:
        reason = f" ({status.reason})" if status.reason else ""
        state.phase = Phase.QUEUED
        state.exit_code = 0
        state.set_stage(f"waiting as Slurm job {state.slurm.id}{reason}")
    elif status and state.phase is Phase.QUEUED:
        state.set_stage(f"starting as Slurm job {state.slurm.id}")


def describe_end(state: RunState, log_file: Path) -> bool:
    """End the state of a run that died or never started, if its job tells why. Return whether it does."""
    job = state.slurm
    if job is None:
        return False
    if not job.id:
        state.end(Phase.FAILED, "The submission to Slurm was cut short. Resume the run.", exit_code=1)
        return True
    status = slurm.job_status(job.id)
    outcome = status.state if status else ""
    if outcome == "CANCELLED":
        state.end(Phase.STOPPED, f"Slurm job {job.id} was cancelled.", INTERRUPTED_EXIT_CODE)
    elif outcome in _ENDINGS:
        state.end(Phase.FAILED, f"Slurm job {job.id} {_ENDINGS[outcome]}.", exit_code=1)
    elif state.phase is Phase.QUEUED:
        message = f"Slurm job {job.id} ended before the run began. {_explain_no_start(log_file)}"
        state.end(Phase.FAILED, message, exit_code=1)
    else:
        return False
    return True


def _explain_no_start(log_file: Path) -> str:
    lines = [line for line in read_tail(log_file).splitlines() if line.strip()]
    # srun adds its own lines about each task that failed.
    own_lines = [line for line in lines if not line.startswith(("srun: ", "slurmstepd"))]
    errors = [line for line in own_lines if "error" in line.lower()]
    if lines:
        return f"{log_file} says: {(errors or own_lines or lines)[-1]}"
    return "It printed nothing. If it was not cancelled, check that the nodes can write to the run's folder."
