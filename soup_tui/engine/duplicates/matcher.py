"""Matches each row against the rows kept so far, by exact Jaccard similarity."""

import math

from soup_tui.engine.duplicates.comparison import Match
from soup_tui.engine.duplicates.signatures import Hashes, Signature


class Matcher:
    """Two sets that reach the threshold share one of their first few shingles, so only those are indexed."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._exact: dict[bytes, int] = {}
        self._kept: dict[int, list[Hashes]] = {}
        self._holders: dict[int, list[int]] = {}

    def match(self, signature: Signature) -> Match | None:
        if keeper := self._exact.get(signature.exact):
            return Match(signature.row, keeper, 1.0, exact=True)
        if not signature.sides:
            return None
        # Every side must match, so the one with the fewest candidates is enough.
        postings = min(
            (
                [self._holders[s] for s in self._prefix(side) if s in self._holders]
                for side in signature.sides
            ),
            key=lambda lists: sum(map(len, lists)),
        )
        if not postings:
            return None
        sets = [set(side.tolist()) for side in signature.sides]
        similarity, keeper = max(
            ((self._similarity(sets, self._kept[row]), row) for row in set().union(*postings)),
            key=lambda scored: (scored[0], -scored[1]),
        )
        return Match(signature.row, keeper, similarity, exact=False) if similarity else None

    def keep(self, signature: Signature) -> None:
        self._exact.setdefault(signature.exact, signature.row)
        self._kept[signature.row] = signature.sides
        for side in signature.sides:
            for shingle in self._prefix(side):
                self._holders.setdefault(shingle, []).append(signature.row)

    def _prefix(self, side: Hashes) -> list[int]:
        return side[: len(side) - math.ceil(self._threshold * len(side) - 1e-9) + 1].tolist()  # type: ignore[no-any-return]

    def _similarity(self, sets: list[set[int]], sides: list[Hashes]) -> float:
        """The lowest Jaccard similarity of the sides, or 0 if it is under the threshold."""
        pairs = list(zip(sets, sides, strict=True))
        if any(min(len(a), len(b)) / max(len(a), len(b)) < self._threshold for a, b in pairs):
            return 0
        lowest = 1.0
        for mine, theirs in pairs:
            shared = len(mine.intersection(theirs.tolist()))
            lowest = min(lowest, shared / (len(mine) + len(theirs) - shared))
            if lowest < self._threshold:
                return 0
        return lowest
