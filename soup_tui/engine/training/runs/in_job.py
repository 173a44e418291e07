"""How `train` claims its folder inside a Slurm job, where the same command may be run again and again."""

import time
from dataclasses import replace

from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.detached_process import POLL_SECONDS
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.sources import open_all
from soup_tui.engine.training.runs.launch import claim_for_resume, claim_new
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import InputDigests, Phase
from soup_tui.engine.training.slurm_options import SlurmOptions
from soup_tui.engine.training.soup_yaml import to_yaml

_SECONDS_TO_WAIT_FOR_SUBMITTER = 60


def claim_new_or_continue(config: Config, *, force: bool) -> tuple[Run, Lock]:
    """Resume the folder's run if this job was requeued or its script submitted again; else begin one."""
    inputs = _digests(config)
    run = Run(config.output)
    latest = run.replacement or run
    if _is_same_run(latest, inputs, force=force):
        return claim_for_resume(latest)
    return claim_new(config, force=force, inputs=inputs)


def wait_for_submitter(run: Run) -> None:
    """A job can start before the command that submitted it has let go of the run's folder."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_SUBMITTER
    while run.is_locked() and run.stored_state().phase is Phase.QUEUED and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _is_same_run(run: Run, inputs: InputDigests, *, force: bool) -> bool:
    if not run.state_file.exists():
        return False
    state = run.stored_state()
    if state.inputs is None or state.inputs.config != inputs.config:
        return False
    if state.phase is not Phase.FINISHED and not run.last_checkpoint() and not run.metrics():
        return False  # There is nothing to continue from.
    is_requeued = state.slurm and state.slurm.id == slurm.current_job() and slurm.restart_count() > 0
    # A requeued job has already had its --force, and the run has its own copy of the rows.
    return bool(is_requeued) or (not force and state.inputs.data == inputs.data)


def _digests(config: Config) -> InputDigests:
    settings = to_yaml(replace(config, slurm=SlurmOptions()), defaults=False)
    datasets = [
        ([origin.stamp for origin in data.origins], data.decisions_digest()) for data in open_all(config)
    ]
    return InputDigests(config=fingerprint(settings), data=fingerprint(datasets))
