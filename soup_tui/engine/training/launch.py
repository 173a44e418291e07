"""Starts a run as a process of its own, which outlives the terminal."""

import shutil
import time
from pathlib import Path
from typing import Any, BinaryIO

from soup_tui.engine.errors import InputError, require_extra
from soup_tui.engine.files import staged
from soup_tui.engine.net.webhooks import Webhooks
from soup_tui.engine.options import build, values_of
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.run import Phase, Run, RunState
from soup_tui.engine.training.soup_yaml import as_config, to_yaml
from soup_tui.engine.training.sources import check_kind, open_training
from soup_tui.engine.work.child import spawn_detached

_MAY_NAME_FILES = ("base", "data.chat_template", "data.train", "data.validation", "data.replay")


def train(config: Any, *, force: bool = False) -> Run:
    """Start a run from a soup.yaml, or a dict like one, and return at once. `Run.wait` waits for it."""
    return spawn(*claim_new(as_config(config), force=force))


def resume(run: Run) -> Run:
    """Go on from the last checkpoint, with the settings and tokens that the run began with."""
    return spawn(*claim_again(run))


def claim_new(config: Config, *, force: bool = False, listed: bool = True) -> tuple[Run, BinaryIO]:
    """The run's folder, ready for its process, and the lock on it."""
    _require_libraries()
    if "-" in config.data.train:
        raise InputError("A run cannot read standard input, as it is detached; save the rows to a file.")
    for data in open_training(config):
        if not config.data.prompt_strategy:
            check_kind(data, config.task)
    run = Run(config.output)
    if run.folder.exists() and not run.folder.is_dir():
        raise InputError(f"The output {config.output} is a file; name a folder.")
    if Path(config.base).expanduser().resolve() == run.folder:
        raise InputError(
            f"The output {config.output} is the base model, which is never written; name another."
        )
    if not force and not run.is_alive() and _holds_work(run):
        raise InputError(
            f"{config.output} is not empty; choose another output, or use --force to replace its run."
        )
    lock = run.claim()
    if run.state_file.exists():
        _clear(run)
    with staged(run.config_file) as stored:
        stored.write(to_yaml(_anchored(config), defaults=True).encode())
    _begin(run, RunState(name=config.experiment_name or run.folder.name, started=time.time()), listed=listed)
    return run, lock


def claim_again(run: Run) -> tuple[Run, BinaryIO]:
    _require_libraries()
    state = run.state()
    if state.phase is Phase.FINISHED:
        raise InputError(f"The run in {run.folder} has finished, so there is nothing to resume.")
    lock = run.claim()
    state.phase, state.message, state.exit_code = Phase.PREPARING, "resuming", 0
    _begin(run, state, listed=True)
    return run, lock


def _begin(run: Run, state: RunState, *, listed: bool) -> None:
    run.stop_file.unlink(missing_ok=True)
    run.save(state)
    if listed:
        run.register()


def _require_libraries() -> None:
    require_extra("train", "Training", "torch", "trl", "peft", "sentence-transformers")


def _holds_work(run: Run) -> bool:
    """A run that failed before its first step leaves nothing worth a --force."""
    names = {entry.name for entry in run.folder.glob("*") if entry.is_file() or any(entry.glob("*"))}
    ours = {path.name for path in (run.state_file, run.config_file, run.log_file, run.tokens_folder)}
    ours |= set() if run.metrics() else {run.metrics_file.name}
    return bool(names - {".lock", ".stop", *(ours if run.state_file.name in names else ())})


def _clear(run: Run) -> None:
    """Only what the earlier run wrote: its weights would be mistaken for the new one's."""
    saved = [run.folder / Path(name).name for name in run.stored_state().saved if Path(name).name.strip(".")]
    for path in (run.tokens_folder, run.checkpoints_folder, run.metrics_file, run.log_file, *saved):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _absolute(name: str) -> str:
    # A template may be given as text, which is too long to be a path.
    is_local = "{" not in name and "://" not in name and ("*" in name or Path(name).expanduser().exists())
    return str(Path(name).expanduser().absolute()) if is_local else name


def _anchored(config: Config) -> Config:
    """The config with absolute paths, so that the run can be resumed from any folder."""
    values = values_of(config)
    for name, value in values.items():
        if isinstance(value, Path):
            values[name] = value.absolute()
        elif value and name in _MAY_NAME_FILES:
            values[name] = list(map(_absolute, value)) if isinstance(value, tuple) else _absolute(value)
    return build(Config, values)


def spawn(run: Run, lock: BinaryIO, hooks: Webhooks | None = None) -> Run:
    spawn_detached(
        "soup_tui.engine.training.process", run.folder, lock, run.log_file, hooks.variables() if hooks else {}
    )
    return run
