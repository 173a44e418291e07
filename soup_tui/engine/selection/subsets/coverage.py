"""Ranks rows so that the first of them cover the meaning of all, by greedy facility location.

The objective is the sum, over all rows, of the cosine similarity to the nearest selected row. So a row is
worth as much as the rows that it stands for: an outlier stands only for itself, and a copy adds nothing.

The greedy algorithm compares every pair of rows. To scale, it runs within cells of nearby rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import hash_bytes
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import StoredVectors
from soup_tui.engine.selection.kmeans import assign_clusters, fit_centroids
from soup_tui.engine.selection.subsets.quotas import Integers

_CELL_ROWS = 2048
_MAX_CELLS_PER_SPLIT = 16
_ROWS_AT_ONCE = 8192
# Cells know nothing of each other's picks, which matters little if each cell gets many. So while there are
# more rows than this for each pick, they are condensed into fewer rows that stand for the others.
_MAX_ROWS_PER_PICK = 32
_CONDENSING_FACTOR = 8
# A cell of varied rows may deserve this many times its proportional share of the picks.
_MAX_SHARE_FACTOR = 4
# Any less is rounding error.
_MIN_GAIN = 1e-4


class _Picks(NamedTuple):
    """The rows picked in a cell, best first."""

    rows: Integers
    # How much each added to the objective.
    gains: NDArray[np.float64]
    # The total weight of the rows that are nearest to each.
    weights: NDArray[np.float64]


def rank_by_coverage(
    vectors: StoredVectors, members: Integers, wanted: int, seed: int, progress: Progress
) -> Integers:
    """Orders the `members`, which index the vectors.

    Those well past the first `wanted` are in random order.
    """
    shuffled = np.random.default_rng(seed).permutation(members)
    hashes = np.array([hash_bytes(vectors[row].tobytes()) for row in shuffled.tolist()], np.uint64)
    _, first_copies, copies = np.unique(hashes, return_index=True, return_counts=True)
    # In the shuffled order, so that the seed breaks ties and any first rows are a random sample.
    in_order = np.argsort(first_copies)
    rows = shuffled[first_copies[in_order]]
    weights = copies[in_order].astype(np.float64)
    distinct_rows = rows

    while len(rows) > max(_CELL_ROWS, _MAX_ROWS_PER_PICK * wanted):
        rows, _, weights = _pick_in_cells(vectors, rows, weights, 1 / _CONDENSING_FACTOR, seed, progress)
    picks = _pick_in_cells(vectors, rows, weights, _MAX_SHARE_FACTOR * wanted / len(rows), seed, progress)

    ranking = np.concatenate([picks.rows[np.argsort(-picks.gains, kind="stable")], distinct_rows, shuffled])
    first_mentions = np.unique(ranking, return_index=True)[1]
    return ranking[np.sort(first_mentions)]


def _pick_in_cells(
    vectors: StoredVectors,
    rows: Integers,
    weights: NDArray[np.float64],
    share: float,
    seed: int,
    progress: Progress,
) -> _Picks:
    """Picks up to this share of the rows of each cell."""
    picks = []
    done = 0
    for cell in _cells(vectors, rows, np.arange(len(rows)), seed):
        progress.update("selecting", done, len(rows))
        picks.append(_pick_greedily(vectors, rows[cell], weights[cell], math.ceil(share * len(cell))))
        done += len(cell)
    return _Picks._make(map(np.concatenate, zip(*picks, strict=True)))


def _cells(vectors: StoredVectors, rows: Integers, part: Integers, seed: int) -> Iterator[Integers]:
    """Splits some indexes into `rows` by k-means, again and again, until each part is small enough."""
    if len(part) <= _CELL_ROWS:
        yield part
        return
    clusters = min(math.ceil(2 * len(part) / _CELL_ROWS), _MAX_CELLS_PER_SPLIT)
    sample = np.random.default_rng(seed).choice(rows[part], _CELL_ROWS, replace=False)
    centroids = fit_centroids(vectors[sample].astype(np.float32), clusters, seed)
    blocks = np.array_split(rows[part], math.ceil(len(part) / _ROWS_AT_ONCE))
    labels = np.concatenate(
        [assign_clusters(vectors[block].astype(np.float32), centroids) for block in blocks]
    )
    if labels.min() == labels.max():  # The rows are too alike for k-means to tell them apart.
        labels = np.arange(len(part)) % clusters
    for label in np.unique(labels):
        yield from _cells(vectors, rows, part[labels == label], seed)


def _pick_greedily(
    vectors: StoredVectors, rows: Integers, weights: NDArray[np.float64], limit: int
) -> _Picks:
    """Takes the row with the highest gain, then the highest given that one, and so on."""
    cell = vectors[rows].astype(np.float32)
    similarities = np.maximum(cell @ cell.T, 0)
    gains = weights @ similarities
    # Each row's similarity to its nearest pick, and which pick that is.
    covered = np.zeros(len(rows), np.float32)
    nearest = np.zeros(len(rows), np.int64)
    picked: list[int] = []
    picked_gains = []
    while len(picked) < limit:
        best = int(gains.argmax())
        if picked and gains[best] < _MIN_GAIN:
            break
        picked_gains.append(gains[best])
        # Only the rows that this pick covers better can change what the others would gain.
        closer = np.flatnonzero(similarities[best] > covered)
        before = covered[closer, None]
        after = similarities[best, closer, None]
        gains -= weights[closer] @ (similarities[closer].clip(before, after) - before)
        gains[best] = -np.inf
        covered[closer] = after[:, 0]
        nearest[closer] = len(picked)
        picked.append(best)
    stood_for = np.bincount(nearest, weights, len(picked)).astype(np.float64)
    return _Picks(rows[picked], np.array(picked_gains), stood_for)
