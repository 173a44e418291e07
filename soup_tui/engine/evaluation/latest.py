"""Remembers how each run was last evaluated, so that the app can show that evaluation again.

This is in the user's own cache: a run's folder may come from anyone, and these options can name code to run.
"""

import json
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.options import OptionValues
from soup_tui.engine.core.staging import staged
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.runs.run import Run


def _path(run: Run) -> Path:
    state = run.stored_state()
    # A run that has gone on training has another model.
    model = fingerprint(str(run.folder), state.started, state.saved, run.last_checkpoint())
    return cache_folder() / "evaluations" / f"latest-{model}.json"


def remember_options(run: Run, values: OptionValues) -> None:
    with suppress(OSError), staged(_path(run)) as file:
        file.write(json.dumps(values).encode())


def latest_options(run: Run) -> OptionValues | None:
    """The options of the run's last complete evaluation, with which `evaluate` generates nothing again."""
    try:
        return dict(json.loads(_path(run).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
