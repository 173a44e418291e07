"""Hands a run to Slurm, instead of starting its process here."""

from collections.abc import Mapping
from dataclasses import replace

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.options import build, values_of
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.staging import staged
from soup_tui.engine.runtime import slurm
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.batch_script import BatchScript, batch_script
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, SlurmJob
from soup_tui.engine.training.slurm_options import SlurmOptions
from soup_tui.engine.training.soup_yaml import dump, read_values

# Keys of the `slurm:` section, with values that replace the config's.
SlurmOverrides = Mapping[str, object]


def with_overrides(config: Config, overrides: SlurmOverrides) -> Config:
    return replace(config, slurm=build(SlurmOptions, {**values_of(config.slurm), **overrides}))


def should_submit_again(run: Run) -> bool:
    """Whether a run is to be resumed in a new job, rather than on what is probably a login node."""
    job = run.stored_state().slurm
    return job is not None and job.submitted and slurm.is_installed() and not slurm.current_job()


def check_submittable(run: Run, config: Config) -> None:
    """Raise, before anything is written, if no script could be submitted for these settings."""
    slurm.require_installed()
    batch_script(run, config)


def submit(run: Run, lock: Lock, overrides: SlurmOverrides, webhooks: Webhooks | None = None) -> Run:
    """Submit a job for a run that has been claimed. The run keeps the overrides for later submissions."""
    with lock:
        state = run.stored_state()
        state.phase = Phase.QUEUED
        state.host = ""
        state.slurm = SlurmJob(id="", submitted=True)
        state.set_stage("submitting to Slurm")
        run.save(state)
        try:
            config = with_overrides(run.config(), overrides)
            script = batch_script(run, config, state.plan.processes if state.plan else None)
            _write_files(run, config.slurm, script)
            variables = webhooks.variables() if webhooks else {}
            state.slurm.id = slurm.submit(script.text, script.arguments, variables)
        except SoupError as error:
            state.end(Phase.FAILED, str(error), error.exit_code)
            run.save(state)
            raise
        state.set_stage(f"waiting as Slurm job {state.slurm.id}")
        run.save(state)
    return run


def _write_files(run: Run, options: SlurmOptions, script: BatchScript) -> None:
    stored = read_values(run.config_file)
    stored |= {f"slurm.{name}": value for name, value in values_of(options).items()}
    audience = Audience.of([run.config_file.stat()])
    # The log starts empty, so that its last line is about this job. train.log has the whole run.
    contents = {run.config_file: dump(stored), run.script_file: script.text, run.slurm_log_file: ""}
    for path, text in contents.items():
        with staged(path, audience) as file:
            file.write(text.encode())
