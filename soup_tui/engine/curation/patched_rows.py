"""The bulk edits that are in force on a dataset, by the positions of their rows."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from soup_tui.engine.core.decision import Step
from soup_tui.engine.curation.row_states import IntArray, order_of

if TYPE_CHECKING:
    from soup_tui.engine.curation.bulk_edits import BulkEdit


class PlacedEdit(NamedTuple):
    """A bulk edit, with its step, its id among the dataset's decisions, and where its file starts."""

    edit: "BulkEdit"
    step: Step
    id: int
    file_start: int

    @property
    def positions(self) -> IntArray:
        return self.edit.positions + self.file_start

    def indexes_in(self, start: int, stop: int) -> IntArray:
        """Return the indexes into `positions` of those in a range."""
        first, last = self.edit.positions.searchsorted((start - self.file_start, stop - self.file_start))
        return np.arange(first, last)


class RowPatch(NamedTuple):
    """A row's patch, and the `order_of` its step."""

    content: bytes
    order: tuple[int, int]


class PatchedRows:
    """Bulk edits, oldest first. It never changes, so threads can share it.

    Every patch turns the source record into the row as its author left it, so only the latest is applied.
    """

    def __init__(self, edits: Iterable[PlacedEdit] = ()) -> None:
        self.edits: Sequence[PlacedEdit] = sorted(edits, key=lambda placed: placed.step.order)

    def __bool__(self) -> bool:
        return bool(self.edits)

    @cached_property
    def positions(self) -> IntArray:
        return union(placed.positions for placed in self.edits)

    def without(self, steps: Iterable[Step]) -> "PatchedRows":
        uids = {step.uid for step in steps}
        return PatchedRows(placed for placed in self.edits if placed.step.uid not in uids)

    def on_row(self, position: int) -> list[PlacedEdit]:
        return [placed for placed in self.edits if len(placed.indexes_in(position, position + 1))]

    def latest_in(self, start: int, stop: int) -> dict[int, RowPatch]:
        """Return the latest patch of each position in a range that has any."""
        latest: dict[int, RowPatch] = {}
        for placed in reversed(self.edits):
            indexes = placed.indexes_in(start, stop)
            if latest:
                indexes = indexes[~np.isin(placed.edit.positions[indexes] + placed.file_start, list(latest))]
            positions = placed.edit.positions[indexes] + placed.file_start
            order = order_of(placed.step)
            for position, content in zip(positions.tolist(), placed.edit.patches(indexes), strict=True):
                latest[position] = RowPatch(content, order)
        return latest


def union(ascending: Iterable[IntArray]) -> IntArray:
    """Return the sorted union of arrays of positions. A mask is far quicker here than sorting."""
    arrays = [positions for positions in ascending if len(positions)]
    is_present = np.zeros(max((int(positions[-1]) + 1 for positions in arrays), default=0), np.bool_)
    for positions in arrays:
        is_present[positions] = True
    return np.flatnonzero(is_present)
