"""Scores computed for rows, such as a loss.

Each is kept in the cache, and is a column that filters can use.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row

if TYPE_CHECKING:
    import polars


# One reason is read at a time, with the others of its group.
_REASONS_PER_GROUP = 4096


class Ranking(NamedTuple):
    """The highest-scoring rows of a score column, each after its score, and perhaps the reason for each."""

    column: str
    rows: list[tuple[float, Row]]
    reasons: Sequence[str] = ()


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
    return set(map(tuple, data.journal.latest_edits().tolist()))


def column_name(name: str) -> str:
    """Return the name under which a column is saved. Queries look columns up in lower case."""
    return re.sub(r"\W+", "_", name).lower()


def save_scores(
    data: Dataset, name: str, positions: ArrayLike, values: ArrayLike, reasons: "polars.Series | None" = None
) -> str:
    """Save the scores of the curated rows at these positions, and any reasons. Return the column's name."""
    name = column_name(name)
    indexes = np.asarray(positions, np.int64)
    scores = np.full(int(indexes.max(initial=-1)) + 1, np.nan, np.float32)
    scores[indexes] = values
    _reasons_file(data, name).unlink(missing_ok=True)
    if reasons is not None:
        by_position = reasons.clear(len(scores)).scatter(indexes, reasons)
        with staged(_reasons_file(data, name)) as file:
            by_position.to_frame().write_parquet(file, row_group_size=_REASONS_PER_GROUP)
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


def load_reason(data: Dataset, name: str, position: int) -> str:
    """Return the reason that was saved with a row's score, or "" if there is none."""
    path = _reasons_file(data, name)
    if not path.exists():
        return ""
    import polars

    found = polars.scan_parquet(path, glob=False).slice(position, 1).collect()
    return "" if found.is_empty() else found.item() or ""


def _reasons_file(data: Dataset, name: str) -> Path:
    return _folder(data) / f"{name}.reasons.parquet"
