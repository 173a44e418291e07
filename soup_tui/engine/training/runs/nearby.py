"""Finds the runs that are not in the user's registry, such as those copied from another machine."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.training.runs.registry import list_runs
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import RunState
from soup_tui.engine.training.soup_yaml import read_values

_MAX_RUNS = 50


def runs_at_hand(data: Dataset, named: Path | None = None) -> list[Run]:
    """The user's latest runs, then those in the current folder or beside `data`, and the `named` one."""
    registered = list_runs()[:_MAX_RUNS]
    places = {Path(), *(origin.home.parent for origin in data.origins[:1] if origin.home)}
    folders = {Run(folder).folder for place in places for folder in _possible_runs(place)}
    runs = registered + _newest_first(folders - {run.folder for run in registered})[:_MAX_RUNS]
    if named and all(run.folder != named for run in runs):
        runs += _newest_first([named])
    return runs


def _possible_runs(place: Path) -> Iterator[Path]:
    """A folder's direct subfolders that have a run.json, and the output that its soup.yaml names."""
    with suppress(OSError), os.scandir(place) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_dir() and Path(entry.path, "run.json").is_file():
                    yield Path(entry.path)
    with suppress(InputError, OSError):
        output = read_values(place / "soup.yaml").get("output")
        if isinstance(output, str):
            yield place / os.path.expanduser(output)  # noqa: PTH111 - Path's raises for an unknown user


def _newest_first(folders: Iterable[Path]) -> list[Run]:
    """The runs in these folders. Other tools write a run.json too, and theirs are left out."""
    started = {}
    for folder in folders:
        with suppress(InputError, OSError):
            started[folder] = Run(folder).stored_state().started
    return [Run(folder) for folder in sorted(started, key=lambda folder: (-started[folder], folder))]


def distance_to(data: Dataset, state: RunState) -> int:
    """0 if the run trained on this dataset, 1 if on one of that name, as after a copy, and otherwise 2."""
    trained = {name for source in state.sources if source.role == "train" for name in source.names}
    opened = {*data.names, *(str(origin.home) for origin in data.origins if origin.home)}
    if set(map(os.path.realpath, trained)) & set(map(os.path.realpath, opened)):
        return 0
    return 1 if {Path(name).name for name in trained} & {Path(name).name for name in opened} else 2
