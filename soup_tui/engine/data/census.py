"""A few numbers about every row, as arrays: what sampling, splitting and shuffling choose by."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.findings import Finding, Tally
from soup_tui.engine.work.progress import Progress

# One whole number for each of some rows.
Measure = Callable[[list[Row]], Any]


def _measure(measures: Sequence[Measure], batch: Batch) -> tuple[NDArray[np.int64], Tally]:
    rows, tally = [], Tally()
    for row in batch:
        if row.example is None and row.record is None:
            tally.add(row.number, [row.issues[0]._replace(reason=f"left out, as {row.issues[0].reason}")])
        else:
            rows.append(row)
    return np.array(
        [[row.position for row in rows], *(measure(rows) for measure in measures)], np.int64
    ), tally


def take_census(
    data: Dataset, measures: Sequence[Measure], progress: Progress
) -> tuple[NDArray[np.int64], list[Finding]]:
    """The positions of the curated rows and then each measure of them, with the broken rows left out."""
    pieces, broken = [], Tally()
    for piece, tally in data.map(partial(_measure, measures), "reading", progress):
        pieces.append(piece)
        broken.merge(tally)
    return np.concatenate(pieces, axis=1), broken.findings()
