"""Scans a dataset for exact and near duplicates, at one threshold or at many in a single pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.hashing import Counts
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.comparison import SPARED, Match
from soup_tui.engine.duplicates.matcher import Edge
from soup_tui.engine.duplicates.signatures import Mask, Signer
from soup_tui.engine.duplicates.store import RowHashStore, SignatureStore, concatenated_ranges
from soup_tui.engine.runtime import ray_cluster

# A structured array with the fields of Match, and the mask of the thresholds at which each match holds.
Edges = NDArray[np.void]
# Takes the thresholds, a mask of the distinct rows and a mask of the protected rows.
_FindNear = Callable[[Sequence[float], Mask, Mask, Progress], Iterable[Edge]]

EVERY_THRESHOLD = [percent / 100 for percent in range(50, 101)]
# Shingle frequencies are sampled from up to this many rows, so the scan need not wait for the whole index.
_SAMPLED_FROM_ROWS = 1_000_000
# Signing is quick and its results are large, so worker processes pay off only on large data.
_SIGNING_COST = 0.2
# Partial results are recomputed whenever the rows have grown by this factor, which adds a seventh in work.
_PARTIAL_RESULT_GROWTH = 8
_EDGE_DTYPE = np.dtype([("row", "i8"), ("keeper", "i8"), ("similarity", "f8"), ("thresholds", "i8")])
_MATCH_DTYPE = np.dtype(
    [
        ("row", "i8"),
        ("keeper", "i8"),
        ("similarity", "f8"),
        ("exact", "?"),
        ("against", "?"),
        ("thresholds", "i8"),
    ]
)


@dataclass(frozen=True)
class Duplicates:
    """The result of a scan, from which the matches at any of its thresholds can be read."""

    thresholds: Sequence[float]
    edges: Edges
    # Groups of the numbers of rows that share a prompt and have different short replies.
    possible_conflicts: list[list[int]]

    def edges_at(self, threshold: float) -> Edges:
        bit = self.thresholds.index(threshold)
        return self.edges[np.flatnonzero((self.edges["thresholds"] >> bit) & 1)]

    def matches(self, threshold: float) -> list[Match]:
        return as_matches(self.edges_at(threshold))

    def counts(self) -> list[int]:
        """Returns the number of duplicates at each threshold."""
        return [int(((self.edges["thresholds"] >> bit) & 1).sum()) for bit in range(len(self.thresholds))]


def as_matches(edges: Edges) -> list[Match]:
    return list(map(Match, *(edges[name].tolist() for name in Match._fields)))


def from_matches(
    threshold: float, matches: Sequence[Match], possible_conflicts: list[list[int]]
) -> Duplicates:
    """Wraps matches that were found in another way, at a single threshold."""
    edges = np.array([(*match, 1) for match in matches], _MATCH_DTYPE)
    return Duplicates([threshold], edges, possible_conflicts)


def find_duplicates(
    data: Dataset,
    signer: Signer,
    thresholds: Sequence[float],
    against: Dataset | None = None,
    window: int = 0,
    progress: Progress = SILENT,
) -> Duplicates:
    """Finds the rows that match an earlier kept row, and reports partial results to `progress` on the way.

    The rows of `against`, the reference dataset, come first and are all kept. With a `window`, a row is
    compared only with that many of the kept rows before it.
    """
    data.index.reach(_SAMPLED_FROM_ROWS)
    signer = signer.fitted_to(data)
    tagged = data.tagged(SPARED)
    if ray_cluster.address():
        if window:
            raise InputError(
                "A sliding window goes through the rows in order, so it cannot run on a Ray cluster. "
                f"Use {option_name('method', 'exact')}, or run on one machine."
            )
        return _find_on_cluster(data, signer, thresholds, against, tagged, progress)
    with SignatureStore(thresholds[0]) as store:
        find_near = partial(store.near_duplicates, window=window)
        if against is not None:
            for batch in against.map(signer, "reading the other dataset", progress):
                store.add(batch)
        reference_rows = len(store)
        reported_rows = 0
        for batch in data.map(signer, "dedup", progress, cost=_SIGNING_COST):
            store.add(batch)
            if progress.on_partial and len(store) >= _PARTIAL_RESULT_GROWTH * reported_rows:
                progress.partial(_match_rows(store, find_near, thresholds, reference_rows, tagged, SILENT))
                reported_rows = len(store)
        return _match_rows(store, find_near, thresholds, reference_rows, tagged, progress)


def _find_on_cluster(
    data: Dataset,
    signer: Signer,
    thresholds: Sequence[float],
    against: Dataset | None,
    tagged: list[int],
    progress: Progress,
) -> Duplicates:
    from soup_tui.engine.duplicates.partitioned import PartitionedStore

    with PartitionedStore() as store:
        if against is not None:
            store.sign(signer, against.batches(progress), progress)
        reference_rows = len(store)
        store.sign(signer, data.batches(progress), progress)
        return _match_rows(store, store.near_duplicates, thresholds, reference_rows, tagged, progress)


def _match_rows(
    store: RowHashStore,
    find_near: _FindNear,
    thresholds: Sequence[float],
    reference_rows: int,
    tagged: list[int],
    progress: Progress,
) -> Duplicates:
    """Combines the exact and the near duplicates in a store, whose first rows are the reference dataset's."""
    numbers = store.numbers()
    rows = np.arange(len(numbers))
    _, first_with_hash, hash_of = np.unique(store.exact_hashes(), return_index=True, return_inverse=True)
    # A row's original is the first row with the same exact hash.
    original_of = first_with_hash[hash_of]
    is_distinct = original_of == rows
    is_reference = rows < reference_rows
    is_protected = is_reference | np.isin(numbers, tagged)

    near = np.array(list(find_near(thresholds, is_distinct, is_protected, progress)), _EDGE_DTYPE)
    dropped_at = np.zeros(len(rows), np.int64)
    np.bitwise_or.at(dropped_at, near["row"], near["thresholds"])

    # A copy matches its original at the thresholds where that is kept, and the original's keeper elsewhere.
    copies = rows[~is_distinct & ~is_protected]
    originals = original_of[copies]
    exact = np.zeros(len(copies), _EDGE_DTYPE)
    exact["row"] = copies
    exact["keeper"] = originals
    exact["similarity"] = 1
    exact["thresholds"] = ~dropped_at[originals] & ((1 << len(thresholds)) - 1)
    inherited = _inherited_edges(near, copies, originals)

    edges = np.zeros(len(exact) + len(near) + len(inherited), _MATCH_DTYPE)
    for name in Edge._fields:
        edges[name] = np.concatenate([exact[name], near[name], inherited[name]])
    edges["exact"][: len(exact)] = True
    edges["against"] = edges["keeper"] < reference_rows
    edges["row"] = numbers[edges["row"]]
    edges["keeper"] = numbers[edges["keeper"]]
    edges = edges[edges["thresholds"] != 0]
    edges = edges[np.argsort(edges["row"], kind="stable")]
    return Duplicates(list(thresholds), edges, _groups_by_prompt(store, is_distinct & ~is_reference))


def _inherited_edges(near: NDArray[np.void], copies: Counts, originals: Counts) -> NDArray[np.void]:
    """Repeats the near matches of each original for its exact copies. `near` must be sorted by row."""
    starts = np.searchsorted(near["row"], originals, "left")
    counts = np.searchsorted(near["row"], originals, "right") - starts
    inherited: NDArray[np.void] = near[np.repeat(starts, counts) + concatenated_ranges(counts)]
    inherited["row"] = np.repeat(copies, counts)
    return inherited


def _groups_by_prompt(store: RowHashStore, row_mask: Mask) -> list[list[int]]:
    """Groups the numbers of the masked rows that have a short reply and share their prompt with another."""
    prompts = np.where(row_mask, store.short_reply_prompts(), np.uint64(0))
    distinct_prompts, counts = np.unique(prompts[prompts != 0], return_counts=True)
    rows = np.flatnonzero(np.isin(prompts, distinct_prompts[counts > 1]))
    numbers = store.numbers()[rows[np.argsort(prompts[rows], kind="stable")]].tolist()
    return [numbers[start:end] for start, end in pairwise([0, *np.cumsum(counts[counts > 1])])]
