"""Opens the rows that a run trained on or held out."""

import tempfile
from pathlib import Path

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.content_key import content_key
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.rows.preparation import TRAIN_FILE, VALIDATION_FILE
from soup_tui.engine.training.rows.prompt_strategy import apply_prompt_strategy
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.rows.sources import open_all
from soup_tui.engine.training.rows.stored_rows import (
    RowNumbers,
    RowUse,
    has_stored_rows,
    open_stored_rows,
    store_rows,
)
from soup_tui.engine.training.runs.run import Run

_TOKEN_FILES = {RowUse.TRAINED: TRAIN_FILE, RowUse.HELD_OUT: VALIDATION_FILE}


class RowsNotStoredError(InputError):
    """A run has no copy of its rows, and they cannot be found again in its sources."""


def run_rows(run: Run, use: RowUse, progress: Progress = SILENT) -> dict[int, Dataset]:
    """The rows as the run had them, by the number of their dataset. They keep their row numbers.

    `source_of` gives the source of a dataset's row, and `RowFinder` finds the row as it is now.
    """
    folder = run.tokens_folder
    return open_stored_rows(folder if has_stored_rows(folder) else _recover_rows(run, progress), use)


def _recover_rows(run: Run, progress: Progress) -> Path:
    """For a run that stored only tokens, find its rows in its sources by their content, and cache them."""
    state = run.stored_state()
    try:
        keys = {use: _content_keys(run.tokens_folder / name) for use, name in _TOKEN_FILES.items()}
        if not keys[RowUse.TRAINED]:
            raise InputError(f"{run.tokens_folder} does not say which they were.")
        config = run.config()
        sources = open_all(config)
    except InputError as error:
        raise RowsNotStoredError(f"{state.name} has no copy of its rows, and {error}") from None

    for data in sources:
        # A row that has been dropped or edited since was trained as it was before.
        data.journal.overlook([action for action in data.journal.actions() if action.time > state.started])
    versions = [(data.index.stamp, data.decisions_digest()) for data in sources]
    folder = cache_folder() / "run-rows" / fingerprint(state.started, state.fingerprint, versions)
    if not has_stored_rows(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            strategy = config.data.prompt_strategy
            datasets = [apply_prompt_strategy(data, strategy, Path(scratch), progress)[0] for data in sources]
            store_rows(folder, [(data, _rows_with(data, keys, progress)) for data in datasets], progress)
    return folder


def count_lost_rows(run: Run, progress: Progress = SILENT) -> int:
    """How many distinct rows `run_rows` lacks, as the run has no copy and its sources have changed."""
    if has_stored_rows(run.tokens_folder):
        return 0
    lost = 0
    for use, name in _TOKEN_FILES.items():
        keys = _content_keys(run.tokens_folder / name)
        for data in run_rows(run, use, progress).values():
            keys.difference_update(content_key(row.example) for row in data.rows(progress) if row.example)
        lost += len(keys)
    return lost


def used_content_keys(run: Run) -> set[int]:
    """The content keys of its trained and held-out rows, which a run may have even if it has no copy."""
    return set().union(*(_content_keys(run.tokens_folder / name) for name in _TOKEN_FILES.values()))


def _content_keys(token_file: Path) -> set[int]:
    """Packed rows and embedding rows have none."""
    if not token_file.exists():
        return set()
    table = Samples(token_file).table
    return set(table["content"].to_pylist()) if "content" in table.column_names else set()


def _rows_with(data: Dataset, keys: dict[RowUse, set[int]], progress: Progress) -> dict[RowUse, RowNumbers]:
    numbers: dict[RowUse, list[int]] = {use: [] for use in keys}
    for row in data.rows(progress):
        key = row.example and content_key(row.example)
        for use, own_keys in keys.items():
            if key in own_keys:
                numbers[use].append(row.number)
    return {use: np.array(found, np.int64) for use, found in numbers.items()}
