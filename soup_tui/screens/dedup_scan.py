"""The background scan behind the Dedup screen."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.errors import explain
from soup_tui.engine.duplicates.comparison import SPARED, Match
from soup_tui.engine.duplicates.scan import (
    EVERY_THRESHOLD,
    Duplicates,
    as_matches,
    find_duplicates,
    from_matches,
)
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.screens.workbench import Workbench

# A smaller dataset is scanned at every threshold at once.
_QUICK_SCAN_MIN_BYTES = 4 << 20


class DedupScan:
    """The duplicates found so far, and the user's choices of which row to keep.

    A large dataset is scanned at one threshold first, which is quick, and then at all of them.
    """

    def __init__(self, bench: Workbench, threshold: float) -> None:
        self._bench = bench
        # The versions for which the scan is valid: the one scanned, and those that this screen's keys made.
        self.versions = {bench.version}
        self.duplicates: Duplicates = from_matches(threshold, [], [])
        self.is_complete = False
        self.failure = ""
        # The number of duplicates at each threshold, once all have been scanned.
        self.counts: list[int] = []
        # For a threshold and a cluster's first row, the matches of the row that the user keeps instead.
        self.overrides: dict[tuple[float, int], list[Match]] = {}
        self._start([threshold] if bench.data.index.size > _QUICK_SCAN_MIN_BYTES else EVERY_THRESHOLD)

    def _start(self, thresholds: list[float]) -> None:
        arguments = self._bench.data, Signer(), thresholds, None, 0
        on_partial = None if self.is_complete else partial(self._receive, False)
        self._bench.background.start_in_child(
            "dedup",
            find_duplicates,
            arguments,
            partial(self._receive, True),
            partial=on_partial,
            failed=self._fail,
        )

    def _receive(self, is_complete: bool, duplicates: Duplicates) -> None:
        self.duplicates = duplicates
        self.is_complete = is_complete
        self.counts = duplicates.counts() if len(duplicates.thresholds) > 1 else []
        if is_complete and not self.counts:
            self._start(EVERY_THRESHOLD)
        self._bench.changed()

    def _fail(self, error: Exception) -> None:
        self.failure = explain(error)
        self._bench.changed()

    def edges(self, threshold: float) -> NDArray[np.void]:
        """Return the matches at a threshold, with the user's overrides in place of their clusters."""
        overridden = []
        replacements = []
        for (override_threshold, first_row), matches in self.overrides.items():
            if override_threshold == threshold:
                overridden.append(first_row)
                replacements += matches
        edges = self.duplicates.edges_at(threshold)
        untouched = edges[~np.isin(edges["keeper"], overridden)]
        return np.concatenate([untouched, from_matches(threshold, replacements, []).edges])

    def pending(self, threshold: float) -> list[Match]:
        """Return the matches that are still to be dropped.

        It leaves out rows that are dropped, dismissed or marked "keep both", and those whose kept row is
        dropped.
        """
        data = self._bench.data
        dropped = set(map(data.index.number, data.journal.positions_in(State.DROPPED).tolist()))
        decided = dropped.union(data.tagged(SPARED))
        dismissals = Dismissals(data)
        return [
            match
            for match in as_matches(self.edges(threshold))
            if match.row not in decided
            and match.keeper not in dropped
            and not dismissals.covers(match.check, match.row)
        ]
