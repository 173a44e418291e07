"""Stops a run with a checkpoint before its Slurm job's time is up, and requeues the job if asked to."""

import os
import signal
import threading
import time

from soup_tui.engine.runtime import slurm
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.slurm_job import TIME_LIMIT
from soup_tui.engine.training.slurm_options import SlurmOptions

# A job's limit can be changed while it runs.
_SECONDS_BETWEEN_CHECKS = 300
# Not TERM, which scancel sends too.
_CAUSES_TO_REQUEUE = (TIME_LIMIT, signal.SIGUSR1.name, signal.SIGUSR2.name)


def watch_time_limit(run: Run, options: SlurmOptions) -> None:
    """In a job, stop the run in time even if no warning signal was asked for, or none reaches it."""
    if slurm.current_job():
        threading.Thread(target=_stop_in_time, args=(run, options), daemon=True).start()


def _stop_in_time(run: Run, options: SlurmOptions) -> None:
    while (seconds := _seconds_to_train(options)) > 0:
        time.sleep(min(seconds, _SECONDS_BETWEEN_CHECKS))
    run.interrupt(TIME_LIMIT)


def _seconds_to_train(options: SlurmOptions) -> float:
    status = slurm.job_status(slurm.current_job())
    if status and status.seconds_left is not None:
        return status.seconds_left - options.warning_seconds(status.time_limit)
    # A container often has no squeue. Slurm sets these from version 23.02.
    start = os.environ.get("SLURM_JOB_START_TIME")
    end = os.environ.get("SLURM_JOB_END_TIME")
    if status is None and start and end:
        return int(end) - time.time() - options.warning_seconds(int(end) - int(start))
    return float("inf")


def should_requeue(run: Run, job_started: float) -> bool:
    """Whether the job is to queue again. One that trained no step would do so for ever."""
    if run.interruption(run.stored_state()) not in _CAUSES_TO_REQUEUE:
        return False
    has_trained = any(metric.loss is not None and metric.time > job_started for metric in run.metrics())
    return has_trained and run.config().slurm.requeue
