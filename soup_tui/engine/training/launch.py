"""Starts a run as a process of its own, which outlives the terminal."""

import os
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.example import Kind
from soup_tui.engine.errors import InputError, require_extra
from soup_tui.engine.files import staged
from soup_tui.engine.options import build, values_of
from soup_tui.engine.training.config import Config, load_config, to_yaml
from soup_tui.engine.training.run import Phase, Run, RunState
from soup_tui.engine.work.child import python_command

TASK_OF_KIND = {
    Kind.CHAT: "sft",
    Kind.COMPLETION: "sft",
    Kind.TEXT: "sft",
    Kind.SEGMENTS: "sft",
    Kind.PRE_TOKENIZED: "sft",
    Kind.PREFERENCE: "dpo",
}


def train(config: Config | str | os.PathLike[str] | Mapping[str, Any], *, force: bool = False) -> Run:
    """Start a run from a soup.yaml, or a dict like one, and return at once. `Run.wait` waits for it."""
    if not isinstance(config, Config):
        config = load_config(config if isinstance(config, Mapping) else Path(config))
    _require_libraries()
    open_data(config)
    run = Run(config.output)
    if run.folder.exists() and not run.folder.is_dir():
        raise InputError(f"The output {config.output} is a file; name a folder.")
    if not force and not run.is_alive() and _holds_work(run):
        raise InputError(
            f"{config.output} is not empty; choose another output, or use --force to replace its run."
        )
    with run.claim() as lock:
        if run.state_file.exists():
            for folder in (run.tokens_folder, run.checkpoints_folder):
                shutil.rmtree(folder, ignore_errors=True)
            for file in (run.metrics_file, run.log_file):
                file.unlink(missing_ok=True)
        with staged(run.config_file) as stored:
            stored.write(to_yaml(_anchored(config), defaults=True).encode())
        _spawn(run, RunState(name=config.experiment_name or run.folder.name, started=time.time()), lock)
    return run


def resume(run: Run) -> Run:
    """Go on from the last checkpoint, with the settings and tokens that the run began with."""
    _require_libraries()
    state = run.state()
    if state.phase is Phase.FINISHED:
        raise InputError(f"The run in {run.folder} has finished, so there is nothing to resume.")
    with run.claim() as lock:
        state.phase, state.message, state.exit_code = Phase.PREPARING, "resuming", 0
        _spawn(run, state, lock)
    return run


def open_data(config: Config) -> Dataset:
    """The run's dataset, once it is known to suit the task."""
    data = config.data.open()
    kind = data.require_format().kind
    if kind not in TASK_OF_KIND:
        raise InputError(f"{data.name} holds {kind} rows, which neither sft nor dpo can train on.")
    if TASK_OF_KIND[kind] != config.task:
        raise InputError(
            f"{data.name} holds {kind} rows, which need task: {TASK_OF_KIND[kind]}, not {config.task}."
        )
    if config.task == "dpo" and config.data.trains_everything:
        raise InputError("dpo scores the replies only, so data.train_on_responses_only cannot be false.")
    return data


def _require_libraries() -> None:
    require_extra("train", "Training", "torch", "trl", "peft")


def _holds_work(run: Run) -> bool:
    """A run that failed before its first step leaves nothing worth a --force."""
    names = {entry.name for entry in run.folder.glob("*")}
    ours = {path.name for path in (run.state_file, run.config_file, run.log_file, run.tokens_folder)}
    return bool(names - {".lock", ".stop", *(ours if run.state_file.name in names else ())})


def _anchored(config: Config) -> Config:
    """The config with absolute paths, so that the run can be resumed from any folder."""
    values = values_of(config)
    for name, value in values.items():
        # A template may be given as text, which is too long to be a path.
        names_file = name in ("base", "data.chat_template") and value and "{" not in value
        may_be_path = names_file and Path(value).expanduser().exists()
        if isinstance(value, Path) or may_be_path:
            values[name] = str(Path(value).expanduser().absolute())
    is_local = all(part.origin.home for part in config.data.open().source.parts)
    values["data.train"] = [
        str(Path(name).expanduser().absolute()) if is_local else name for name in config.data.train
    ]
    return build(Config, values)


def _spawn(run: Run, state: RunState, lock: BinaryIO) -> None:
    run.stop_file.unlink(missing_ok=True)
    run.save(state)
    run.register()
    with run.log_file.open("ab") as log:
        process = subprocess.Popen(
            python_command("soup_tui.engine.training.process", str(run.folder)),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            env={"HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1", **os.environ},
        )
    threading.Thread(target=process.wait, daemon=True).start()
