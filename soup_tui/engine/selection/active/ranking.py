"""An order in which to review rows, and which rows are still open for review."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.findings import Finding
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.data.dataset import Dataset

Positions = NDArray[np.int64]
Floats = NDArray[np.float64]

UNCERTAINTY = "uncertainty"
RANK_COLUMN = "review_rank"


@dataclass(frozen=True)
class ReviewOrder:
    """Rows, the first to review first, and the score that put each there. A row without a score has NaN."""

    positions: Positions
    scores: Floats
    # What the scores are, such as "uncertainty" or "loss".
    measure: str
    # Sentences that tell the user where the scores came from.
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def take(self, indexes: NDArray[np.integer] | NDArray[np.bool_] | slice) -> "ReviewOrder":
        return replace(self, positions=self.positions[indexes], scores=self.scores[indexes])


def is_open(data: Dataset, positions: Positions) -> NDArray[np.bool_]:
    """Whether each row still needs a review: nobody has reviewed or dropped it."""
    return ~(among(positions, data.journal.reviewed) | among(positions, data.journal.dropped))
