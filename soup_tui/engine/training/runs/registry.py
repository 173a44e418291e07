"""The list of this user's runs, wherever their folders are."""

import hashlib
import os
import re
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import data_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.training.runs.run import Run

_CHECKPOINT_PATH = re.compile(r"checkpoint-\d+/?$")


def _registry_folder() -> Path:
    """The folder with one file for each run, which holds the run's path."""
    return data_folder() / "runs"


def register_run(run: Run) -> None:
    path = bytes(run.folder)
    with staged(_registry_folder() / hashlib.sha256(path).hexdigest()[:16]) as file:
        file.write(path)


def list_runs() -> list[Run]:
    """This user's runs whose folders still exist, newest first."""
    runs = []
    for entry in sorted(_registry_folder().glob("[!.]*"), key=lambda entry: -entry.stat().st_mtime_ns):
        run = Run(os.fsdecode(entry.read_bytes()))
        runs += [found for found in (run.replacement, run) if found and found.state_file.exists()]
    return runs


def find_run(name: str) -> Run:
    """A run by its folder or one of its checkpoints, or else the newest with this name.

    Of a run and its replacement, this is the one whose model is in the folder.
    """
    candidates = [Run(name)]
    if _CHECKPOINT_PATH.search(name):
        candidates.append(Run(Path(name).resolve().parents[1]))
    for run in candidates:
        if run.state_file.exists():
            return run
    for run in list_runs():
        if run.stored_state().name == name:
            return Run(run.folder)
    raise InputError(f"There is no run named {name}. {command_name('runs')} lists them.")
