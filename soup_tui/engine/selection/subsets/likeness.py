"""Ranks rows by their likeness to target examples, in the round-robin order of RDS+."""

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import StoredVectors, Vectors
from soup_tui.engine.selection.subsets.quotas import Integers

_ROWS_AT_ONCE = 8192
# 256 MB of similarities.
_MAX_SIMILARITIES = 1 << 26
_NO_TURN = np.iinfo(np.int64).max


def rank_by_likeness(
    vectors: StoredVectors, members: Integers, wanted: int, targets: Vectors, progress: Progress
) -> Integers:
    """Returns at least `wanted` of the `members`, which index the vectors, best first.

    In the first round each target takes its most similar row, in the second its next, and so on. A target
    whose row is already taken loses that turn, as in the authors' code. Every target is served in this way,
    where a ranking by mean similarity would serve only the commonest kind.
    """
    rounds = min(wanted, len(members))
    first_turns = np.full(len(members), _NO_TURN)
    targets_at_once = max(_MAX_SIMILARITIES // len(members), 1)
    for first_target in range(0, len(targets), targets_at_once):
        progress.update("selecting", first_target, len(targets))
        block = targets[first_target : first_target + targets_at_once]
        for target, similarities in enumerate(_similarities(vectors, members, block), first_target):
            cutoff = np.partition(similarities, -rounds)[-rounds]
            nearest = np.flatnonzero(similarities >= cutoff)
            nearest = nearest[np.argsort(-similarities[nearest], kind="stable")][:rounds]
            turns = np.arange(rounds) * len(targets) + target
            first_turns[nearest] = np.minimum(first_turns[nearest], turns)
    taken = np.flatnonzero(first_turns != _NO_TURN)
    return members[taken[np.argsort(first_turns[taken])]]


def _similarities(vectors: StoredVectors, members: Integers, targets: Vectors) -> Vectors:
    similarities = np.empty((len(targets), len(members)), np.float32)
    for start in range(0, len(members), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        similarities[:, block] = targets @ vectors[members[block]].astype(np.float32).T
    return similarities
