"""Starts or resumes a run: claims its folder, and spawns the process that outlives the terminal."""

import shutil
import socket
import time
from pathlib import Path

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.options import build, values_of
from soup_tui.engine.core.output_guard import guarding
from soup_tui.engine.core.staging import staged, swap
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.runtime.lock import Lock, heartbeat_files
from soup_tui.engine.runtime.webhooks import Webhooks
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.sources import open_all, require_trainable_kind
from soup_tui.engine.training.runs.registry import register_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.slurm_job import job_of_this_process
from soup_tui.engine.training.runs.state import InputDigests, Phase, RunState
from soup_tui.engine.training.runs.submit import (
    SlurmOverrides,
    check_submittable,
    should_submit_again,
    submit,
    with_overrides,
)
from soup_tui.engine.training.soup_yaml import ConfigSource, as_config, to_yaml
from soup_tui.engine.training.trackers.builtin import require_trackers

_PROCESS_MODULE = "soup_tui.engine.training.runs.process"
_KEYS_THAT_MAY_NAME_FILES = ("base", "data.chat_template", "data.train", "data.validation", "data.replay")


class AlreadyFinishedError(InputError):
    """A run that was to be resumed has finished."""


def train(config: ConfigSource, *, force: bool = False, slurm: bool | SlurmOverrides = False) -> Run:
    """Start a run from a soup.yaml, or a dict like one, and return at once. `Run.wait` waits for it.

    `slurm` submits it as a job instead. It is True, or keys that override the config's `slurm:` section.
    """
    return start_new(as_config(config), force=force, slurm=slurm)


def start_new(
    config: Config, *, force: bool, slurm: bool | SlurmOverrides, webhooks: Webhooks | None = None
) -> Run:
    if slurm is False:
        return spawn(*claim_new(config, force=force), webhooks)
    config = with_overrides(config, {} if slurm is True else slurm)
    check_submittable(Run(config.output), config)
    return submit(*claim_new(config, force=force), {}, webhooks)


def resume(run: Run, *, slurm: bool | SlurmOverrides | None = None, webhooks: Webhooks | None = None) -> Run:
    """Continue from the last checkpoint, with the settings and tokens that the run began with.

    `slurm` is as for `train`. By default, a run that was submitted is submitted again.
    """
    if slurm is None:
        slurm = should_submit_again(_run_to_resume(run))
    if slurm is False:
        return spawn(*claim_for_resume(run), webhooks)
    overrides = {} if slurm is True else slurm
    check_submittable(run, with_overrides(_run_to_resume(run).config(), overrides))
    return submit(*claim_for_resume(run), overrides, webhooks)


def spawn(run: Run, lock: Lock, webhooks: Webhooks | None = None) -> Run:
    """Start the process of a run that has been claimed."""
    run.spawn(_PROCESS_MODULE, lock, webhooks.variables() if webhooks else {})
    return run


def claim_new(
    config: Config, *, force: bool = False, listed: bool = True, inputs: InputDigests | None = None
) -> tuple[Run, Lock]:
    """Set up a new run's folder, and return the run with its lock. `listed` adds it to the user's runs."""
    _require_libraries()
    require_trackers(config.training.report_to)
    if "-" in config.data.train:
        raise InputError("A run is detached, so it cannot read standard input. Save the rows to a file.")
    datasets = open_all(config)
    if not config.data.prompt_strategy:
        for data in datasets:
            require_trainable_kind(data, config)
    run = Run(config.output)
    _check_output(run, config, force=force)
    lock = run.claim()
    shutil.rmtree(run.replacement_folder, ignore_errors=True)
    working_folder = run.folder
    if run.state_file.exists():
        if _has_progress(run):
            working_folder = run.replacement_folder
        else:
            swap(dict.fromkeys(run.working_files))
    # The tokens can be decoded and the weights may memorize rows, so the config gets the datasets'
    # permissions. The run's process passes them on to all that it writes.
    with guarding(path for data in datasets for path in data.files):
        with staged(working_folder / run.config_file.name) as file:
            file.write(to_yaml(_with_absolute_paths(config), defaults=True).encode())
        run = Run(working_folder)
        with staged(run.log_file):
            pass  # Creates it empty, with those permissions.
        state = RunState(name=config.experiment_name or run.folder.name, started=time.time(), inputs=inputs)
        _mark_started(run, state, "starting", listed=listed)
    return run, lock


def claim_for_resume(run: Run) -> tuple[Run, Lock]:
    """Lock a stopped or failed run's folder. A replacement that made progress is resumed instead."""
    _require_libraries()
    run = _run_to_resume(run)
    _require_unfinished(run)
    lock = run.claim()
    # It may have finished on another machine, just before its lock was free.
    _require_unfinished(run)
    if not run.is_replacement:
        shutil.rmtree(run.replacement_folder, ignore_errors=True)
    state = run.stored_state()
    _mark_started(run, state, "resuming" if state.plan else "starting", listed=True)
    return run, lock


def _run_to_resume(run: Run) -> Run:
    replacement = None if run.is_replacement else run.replacement
    if replacement and (replacement.last_checkpoint() or run.stored_state().phase is Phase.FINISHED):
        return replacement
    return run


def _require_unfinished(run: Run) -> None:
    if run.stored_state().phase is Phase.FINISHED:
        raise AlreadyFinishedError(f"The run in {run.folder} has finished, so there is nothing to resume.")


def _mark_started(run: Run, state: RunState, stage: str, *, listed: bool) -> None:
    state.phase = Phase.PREPARING
    state.exit_code = 0
    state.host = socket.gethostname()
    state.slurm = job_of_this_process()
    state.set_stage(stage)
    run.clear_stop_request()
    run.save(state)
    run.reserve_space()
    if listed:
        register_run(run)


def _require_libraries() -> None:
    require_extra("train", "Training", "torch", "accelerate", "peft", "sentence-transformers")


def _check_output(run: Run, config: Config, *, force: bool) -> None:
    if run.folder.exists() and not run.folder.is_dir():
        raise InputError(f"The output {config.output} is a file. Name a folder.")
    if Path(config.base).expanduser().resolve() == run.folder:
        raise InputError(
            f"The output {config.output} is the base model, which is never written. Name another."
        )
    if not force and not run.is_alive() and _has_files_worth_keeping(run):
        effect = "replace its run" if run.state_file.exists() else "save the model among its files"
        message = (
            f"{config.output} is not empty. Choose another output, "
            f"or use {option_name('force', True)} to {effect}."
        )
        if run.state_file.exists() and run.stored_state().phase is not Phase.FINISHED:
            message += " To continue that run with its own settings and rows, resume it."
        raise InputError(message)


def _has_files_worth_keeping(run: Run) -> bool:
    """Whether the folder holds more than a run leaves when it fails before its first step."""
    disposable = {run.lock_file, run.stop_file, run.reserve_file, *heartbeat_files(run.lock_file)}
    if run.state_file.exists():
        disposable |= {run.state_file, run.config_file, run.log_file, run.tokens_folder}
        disposable |= {run.script_file, run.slurm_log_file}
        if not _has_trained(run):
            disposable |= {run.metrics_file, run.row_losses_file}
    present = {entry.name for entry in run.folder.glob("*") if entry.is_file() or any(entry.glob("*"))}
    return bool(present - {path.name for path in disposable})


def _has_progress(run: Run) -> bool:
    return bool(run.stored_state().saved or run.last_checkpoint() or _has_trained(run))


def _has_trained(run: Run) -> bool:
    # The validation at step 0 comes before any training.
    return any(metric.step for metric in run.latest_metrics())


def _with_absolute_paths(config: Config) -> Config:
    """The config with absolute paths, so that the run can be resumed from any folder."""
    values = values_of(config)
    for name, value in values.items():
        if isinstance(value, Path):
            values[name] = value.absolute()
        elif value and name in _KEYS_THAT_MAY_NAME_FILES:
            if isinstance(value, tuple):
                values[name] = [_absolute_if_local(item) for item in value]
            else:
                values[name] = _absolute_if_local(value)
    return build(Config, values)


def _absolute_if_local(name: str) -> str:
    is_template_or_url = "{" in name or "://" in name
    if is_template_or_url or not ("*" in name or Path(name).expanduser().exists()):
        return name
    return str(Path(name).expanduser().absolute())
