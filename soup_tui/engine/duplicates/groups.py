"""Matches gathered under the row that they keep, as the Dedup screen lists them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.comparison import Match
from soup_tui.engine.duplicates.matcher import lowest_similarity
from soup_tui.engine.duplicates.signatures import Signer

ORDERS = ("largest first", "weakest first", "in file order")


def in_order(edges: Any, order: str) -> tuple[Any, Any]:
    """The edges cluster by cluster, and the size of each one's cluster."""
    keepers, cluster, sizes = np.unique(edges["keeper"], return_inverse=True, return_counts=True)
    weakest = np.ones(len(keepers))
    np.minimum.at(weakest, cluster, edges["similarity"] - 1e-9 * ~edges["exact"])
    rank = {ORDERS[0]: -sizes, ORDERS[1]: weakest, ORDERS[2]: keepers}[order]
    places = np.lexsort((edges["similarity"], cluster, rank[cluster]))
    return edges[places], sizes[cluster][places] + 1


def changed(before: Any, after: Any) -> Any:
    """The matches of the rows that only one of two thresholds drops, closest call first."""
    edges = np.concatenate(
        [one[~np.isin(one["row"], other["row"])] for one, other in ((after, before), (before, after))]
    )
    return edges[np.argsort(edges["similarity"], kind="stable")]


def matches_of(keeper: Row, others: Sequence[Row], threshold: float) -> list[Match]:
    """Those rows that match another keeper. One that only matched the old keeper is no longer a duplicate."""
    signer = Signer()

    def signed(row: Row) -> tuple[int, list[list[int]]]:
        one = signer.sign(list(filter(None, [signer.texts_of(row)])))
        return int(one.exact.sum()), [
            one.shingles[start:end].tolist() for start, end in pairwise([0, *np.cumsum(one.sizes)])
        ]

    (key, own), matches = signed(keeper), []
    sets = list(map(set, own))
    for row, (other_key, sides) in ((row, signed(row)) for row in others):
        if other_key == key:
            matches.append(Match(row.number, keeper.number, 1.0, exact=True))
        elif own and len(own) == len(sides) and (similarity := lowest_similarity(sets, sides, threshold)):
            matches.append(Match(row.number, keeper.number, similarity, exact=False))
    return matches
