"""Divides a queue of rows among reviewers, evenly and with a chosen overlap."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import combinations


def allocate(
    rows: Sequence[int],
    reviewers: Sequence[str],
    *,
    shared: Collection[int],
    reviews_per_shared_row: int,
    backlog: Counter[str],
    may_review: Callable[[str, int], bool],
    rng: random.Random,
) -> dict[int, list[str]]:
    """Return the reviewers of each row. It goes to whoever has the least to do, counting their `backlog`.

    Rows are dealt in order, so that everyone gets some of the head of a sorted queue. Shared rows go to the
    reviewers who have shared the fewest, so that every pair of them can be compared.
    """
    loads = Counter(backlog)
    shared_counts = Counter[frozenset[str]]()
    allocation: dict[int, list[str]] = {}
    # The shared rows go first, since the others can then even out the loads.
    for row in sorted(rows, key=lambda row: row not in shared):
        candidates = [name for name in reviewers if may_review(name, row)]
        rng.shuffle(candidates)
        chosen: list[str] = []
        for _ in range(min(reviews_per_shared_row if row in shared else 1, len(candidates))):
            costs = {
                name: (sum(shared_counts[frozenset((name, other))] for other in chosen), loads[name])
                for name in candidates
                if name not in chosen
            }
            chosen.append(min(costs, key=costs.__getitem__))
        loads.update(chosen)
        shared_counts.update(map(frozenset, combinations(chosen, 2)))
        allocation[row] = chosen
    return {row: allocation[row] for row in rows}
