"""What each maximum length would cost a dataset."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.masking.encoded import EncodedRow

_USUAL = [size for power in range(6, 20) for size in (2**power, 3 * 2 ** (power - 1))]


class Limit(NamedTuple):
    """`rows` fit this length and no shorter one.

    `cut` lose trained tokens at it, and `lost` lose all of them.
    """

    max_length: int
    rows: int
    cut: int
    lost: int
    trained_share: float


def lengths_to_try(current: int | None) -> list[int]:
    return sorted({*_USUAL, current or _USUAL[0]})


def tally_limits(rows: list[EncodedRow], lengths: list[int]) -> NDArray[np.int64]:
    """For each length, the rows that are longer, cut and lost, and the trained tokens kept. These add up."""
    limits, totals = np.array(lengths), np.zeros((4, len(lengths)), np.int64)
    rows = [row for row in rows if row.sides and all(side.ranges for side in row.sides)]
    if rows:
        longest = [max(side.length for side in row.sides) for row in rows]
        ends = [max(side.ranges[-1][1] for side in row.sides) for row in rows]
        begins = [max(side.ranges[0][0] + 1 for side in row.sides) for row in rows]
        spans = np.array([span for row in rows for side in row.sides for span in side.ranges])
        totals[:3] = (np.array([longest, ends, begins])[:, :, None] > limits).sum(1)
        totals[3] = (np.minimum(spans[:, 1:], limits) - np.minimum(spans[:, :1], limits)).sum(0)
    return totals


def as_limits(totals: NDArray[np.int64], lengths: list[int], rows: int) -> list[Limit]:
    """From the first length that any row fits to the first that all do."""
    longer, cut, lost, kept = totals.tolist()
    fitting = [before - after for before, after in zip([rows, *longer], longer, strict=False)]
    limits = [
        Limit(*each[:4], each[4] / max(kept[-1], 1))
        for each in zip(lengths, fitting, cut, lost, kept, strict=True)
    ]
    used = [place for place, each in enumerate(limits) if each.rows]
    return limits[max(used[0] - 1, 0) : used[-1] + 1] if used else []
