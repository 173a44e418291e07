"""The loss that a run recorded for a row, as evidence that the row is wrong."""

import math

import numpy as np

from soup_tui.engine.curation.identity import digest
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.attribution.losses import RecordedLosses
from soup_tui.engine.selection.suspects.evidence import Evidence
from soup_tui.engine.training.rows.row_digests import read_trained_digests
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.sources import digests_file

# A right row's loss is at any percentile. This share of wrong rows are supposed to crowd towards the top
# instead, with a density that rises as this power of the percentile.
_HARD_SHARE = 0.7
_POWER = 7


class RunLosses:
    """Finds a row among a run's by its content, so that it may have moved, but not changed, since."""

    def __init__(self, run: Run) -> None:
        state = run.stored_state()
        self.run_name = state.name
        self._losses = RecordedLosses(run, None)
        self._datasets = []
        for dataset in sorted({source.dataset for source in state.sources}):
            digests = read_trained_digests(digests_file(run.tokens_folder, dataset))
            order = np.argsort(digests)
            self._datasets.append((dataset, digests[order], order + 1))

    def evidence(self, row: Row) -> Evidence | None:
        """None if the run did not train on the row as it is now."""
        wanted = digest(row.raw)
        for dataset, digests, numbers in self._datasets:
            for number in numbers[digests.searchsorted(wanted) : digests.searchsorted(wanted, "right")]:
                if recorded := self._losses.of(dataset, int(number)):
                    ratio = 1 - _HARD_SHARE + _HARD_SHARE * (_POWER + 1) * recorded.percentile**_POWER
                    reason = (
                        f"In {self.run_name} its loss was {recorded.loss:.2f}, above that of "
                        f"{recorded.percentile:.0%} of the rows trained around the same time."
                    )
                    return Evidence(row.position, math.log(ratio), reason)
        return None
