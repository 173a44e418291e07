"""Assigns whole groups of related rows to the held-out splits at random, optionally stratified."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import hash_bytes, mixed
from soup_tui.engine.selection.related_rows import NO_KEY, Keys, Relations

Integers = NDArray[np.int64]
TRAIN = 0
# A group is too large to hold out if it has this fraction of all rows, and would overfill a split by half.
_LARGE_GROUP_FRACTION = 0.1
_OVERFILL = 1.5
# Relations are relaxed only if more than this fraction of the rows is in groups that are too large.
_MAX_OVERSIZED_FRACTION = 0.5


class Assignment(NamedTuple):
    """The split of every row."""

    # TRAIN, or 1 for the first held-out split, 2 for the second, and so on.
    splits: Integers
    # A warning if related rows had to go to different splits, and otherwise empty.
    caveat: str


def assign(
    relations: Relations, sizes: Sequence[int], seed: int, strata: Integers | None = None
) -> Assignment:
    """Fills held-out splits of the given sizes, as closely as whole groups allow.

    With `strata`, which labels each row, every split gets the same proportion of each stratum.
    """
    group_of, caveat = _group_rows(relations, min(sizes))
    _, first_rows, group_sizes = np.unique(group_of, return_index=True, return_counts=True)
    # A group's random key comes from its content, so its split survives adding, dropping or moving others.
    content_hashes = np.full(len(first_rows), np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(content_hashes, group_of, relations.shuffle_key)
    salt = np.uint64(hash_bytes(str(seed).encode()))
    random_keys = mixed(content_hashes, salt, salt)
    group_strata = np.zeros_like(first_rows) if strata is None else strata[first_rows]
    queue = _stratified_order(random_keys, group_sizes, group_strata)
    queue = queue[~np.isin(queue, group_of[relations.is_canary])]

    split_of = np.full(len(first_rows), TRAIN)
    for split, remaining in enumerate(sizes, TRAIN + 1):
        while True:
            # A group that is larger than the space left is skipped.
            fitting = queue[(group_sizes[queue] <= remaining) & (split_of[queue] == TRAIN)]
            if not len(fitting):
                break
            taken = fitting[np.cumsum(group_sizes[fitting]) <= remaining]
            split_of[taken] = split
            remaining -= int(group_sizes[taken].sum())
        # If no group fits, the smallest is better than an empty split.
        unassigned = queue[split_of[queue] == TRAIN]
        if split not in split_of and len(unassigned) > 1:
            split_of[unassigned[group_sizes[unassigned].argmin()]] = split
    return Assignment(split_of[group_of], caveat)


def _group_rows(relations: Relations, smallest_split: int) -> tuple[Integers, str]:
    """Returns each row's group, and a warning if some relations had to be ignored.

    Exact duplicates and the chosen field always group rows. Shared prompts and near duplicates do too, unless
    most rows would then be in groups too large to hold out.
    """
    max_size = max(_LARGE_GROUP_FRACTION * len(relations.content), _OVERFILL * smallest_split)
    prompts = relations.prompt
    clusters = relations.near_duplicate_cluster
    ignored = []

    def regroup() -> tuple[Integers, NDArray[np.bool_]]:
        group_of = _connected_components([relations.content, relations.field, prompts, clusters])
        return group_of, np.bincount(group_of)[group_of] > max_size

    group_of, is_oversized = regroup()
    # A prompt that so many rows share is a generic instruction, such as "Write a poem".
    has_generic_prompt = (_occurrences(prompts) > max_size) & (prompts != NO_KEY)
    if is_oversized.mean() > _MAX_OVERSIZED_FRACTION and has_generic_prompt.any():
        prompts = np.where(has_generic_prompt, NO_KEY, prompts)
        ignored.append("rows that share a prompt")
        group_of, is_oversized = regroup()
    is_chained = is_oversized & (_occurrences(clusters) > 1)
    if is_oversized.mean() > _MAX_OVERSIZED_FRACTION and is_chained.any():
        clusters = np.where(is_chained, NO_KEY, clusters)
        ignored.append("near duplicates")
        group_of, _ = regroup()
    if not ignored:
        return group_of, ""
    caveat = (
        "there are too few distinct prompts to hold whole ones out, "
        f"so {' and '.join(ignored)} are on both sides of the split"
    )
    return group_of, caveat


def _occurrences(keys: Keys) -> Integers:
    """Counts, for each row, the rows that have its key."""
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def _connected_components(key_arrays: Sequence[Keys]) -> Integers:
    """Numbers the groups of rows that are connected by equal keys, from 0, and returns each row's group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Each row gets an edge to the first row with its key.
    sources = []
    targets = []
    for keys in key_arrays:
        rows = np.flatnonzero(keys)
        _, first, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
        sources.append(rows)
        targets.append(rows[first[inverse]])
    edges = (np.concatenate(sources), np.concatenate(targets))
    row_count = len(key_arrays[0])
    graph = coo_array((np.ones(len(edges[0]), np.bool_), edges), shape=(row_count, row_count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _stratified_order(random_keys: Keys, group_sizes: Integers, strata: Integers) -> Integers:
    """Shuffles the groups so that every prefix of the order has the right proportion of each stratum."""
    order = np.lexsort((random_keys, strata))
    _, starts, stratum_of = np.unique(strata[order], return_index=True, return_inverse=True)
    sizes = group_sizes[order]
    stratum_sizes = np.add.reduceat(sizes, starts)[stratum_of]
    rows_before = np.cumsum(sizes) - sizes
    rows_before_in_stratum = rows_before - rows_before[starts][stratum_of]
    # Each stratum is stretched from 0 to 1, and a group sorts at its midpoint. A stratum that is a single
    # group sorts at a random point instead.
    offset = np.where(stratum_sizes == sizes, random_keys[order] / 2.0**64, 0.5)
    quantile = (rows_before_in_stratum + sizes * offset) / stratum_sizes
    return order[np.lexsort((random_keys[order], quantile))]
