"""Moves a saved model into its run's folder. Only then does a replacement remove the earlier run."""

import shutil
from pathlib import Path

from soup_tui.engine.core.staging import swap
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import RunState


def move_model_into_place(run: Run, state: RunState, staging: Path) -> None:
    """Move the files in `staging` into the run's folder, and list them in `state.saved`."""
    earlier = Run(run.folder)
    state.saved = sorted(path.name for path in staging.iterdir())
    run.save(state)
    model_moves: dict[Path, Path | None] = {run.folder / name: staging / name for name in state.saved}
    if not run.is_replacement:
        swap(model_moves)
        return
    # The earlier weights would be mistaken for the new ones. Names are cut to their last part, so that an
    # edited run.json cannot remove anything outside the folder.
    earlier_names = [Path(name).name for name in earlier.stored_state().saved]
    removals = dict.fromkeys(run.folder / name for name in earlier_names if name.strip("."))
    working_moves = {
        target: source if source.exists() else None
        for target, source in zip(earlier.working_files, run.working_files, strict=True)
    }
    swap(removals | model_moves | working_moves)
    shutil.rmtree(run.replacement_folder, ignore_errors=True)
