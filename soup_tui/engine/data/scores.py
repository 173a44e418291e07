"""Scores computed for rows, such as a loss.

Each is kept in the cache, and is a column that filters can use.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row


class Ranking(NamedTuple):
    """The highest-scoring rows of a score column, each after its score."""

    column: str
    rows: list[tuple[float, Row]]


def _folder(data: Dataset) -> Path:
    return cache_folder() / "scores" / data.index.stamp


def score_names(data: Dataset) -> list[str]:
    return [name for _, name in score_versions(data)]


def score_versions(data: Dataset) -> list[tuple[int, str]]:
    """Return the time at which each score column was saved, and its name, the latest first."""
    return sorted(
        ((path.stat().st_mtime_ns, path.stem) for path in _folder(data).glob("*.npz")), reverse=True
    )


def _edit_ids(data: Dataset) -> set[tuple[int, int]]:
    """Return the position and latest edit id of each edited row, which show when a score is out of date."""
    return set(data.journal.latest_edits().items())


def column_name(name: str) -> str:
    """Return the name under which a column is saved. Queries look columns up in lower case."""
    return re.sub(r"\W+", "_", name).lower()


def save_scores(data: Dataset, name: str, positions: ArrayLike, values: ArrayLike) -> str:
    """Save the scores of the curated rows at these positions, and return the column's name."""
    name = column_name(name)
    indexes = np.asarray(positions, np.int64)
    scores = np.full(int(indexes.max(initial=-1)) + 1, np.nan, np.float32)
    scores[indexes] = values
    with staged(_folder(data) / f"{name}.npz") as file:
        np.savez(file, scores=scores, rewrites=np.array(sorted(_edit_ids(data)), np.int64).reshape(-1, 2))
    return name


def load_scores(data: Dataset, name: str) -> NDArray[np.float32]:
    """Return a score column by position, up to the last row that was scored.

    A row has NaN if it was not scored, or has been edited since.
    """
    with np.load(_folder(data) / f"{name}.npz") as stored:
        scores: NDArray[np.float32] = stored["scores"]
        changed = _edit_ids(data) ^ set(map(tuple, stored["rewrites"].tolist()))
    scores[[position for position, _ in changed if position < len(scores)]] = np.nan
    return scores
