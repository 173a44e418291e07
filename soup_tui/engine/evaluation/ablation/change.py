"""The piece of curation that is ablated, as the rows with it and the rows without it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import clip, count
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.select import Query, select

Positions = NDArray[np.int64]
_MAX_FILTER_CHARACTERS = 60


@dataclass(frozen=True)
class View:
    """The positions of some rows, and the dataset in which they have their edits."""

    data: Dataset
    positions: Positions


@dataclass(frozen=True)
class DataChange:
    """`name` is how a sentence refers to it.

    `edited` counts the rows that both views have, but differently.
    """

    name: str
    applied: View
    without: View
    edited: int = 0

    @property
    def removed(self) -> Positions:
        return np.setdiff1d(self.without.positions, self.applied.positions)

    @property
    def restored(self) -> Positions:
        return np.setdiff1d(self.applied.positions, self.without.positions)

    def describe(self) -> str:
        effects = {"removes": len(self.removed), "edits": self.edited, "restores": len(self.restored)}
        return " and ".join(f"{verb} {count(rows, 'row')}" for verb, rows in effects.items() if rows)


def journal_change(data: Dataset, steps: Sequence[int], progress: Progress) -> DataChange:
    """These steps of the journal, with all the others in force. Without any, it is the whole journal."""
    earlier = data.reopened()
    earlier.load(progress)
    actions = earlier.journal.actions()
    history = command_name("data history")
    for step in steps:
        if step > len(actions):
            raise InputError(
                f"The journal of {data.name} has {count(len(actions), 'step')}. {history} lists them."
            )
        if actions[step - 1].undone:
            raise InputError(f"Step {step} has been undone. Redo it, or choose another from {history}.")
    chosen = [actions[step - 1] for step in steps] or actions
    earlier.journal.overlook(chosen)

    applied = curated_view(data)
    without = curated_view(earlier)
    decided = np.intersect1d(data.journal.decided, np.intersect1d(applied.positions, without.positions))
    edited = sum(data.row_at(position).raw != earlier.row_at(position).raw for position in decided.tolist())
    name = "the curation"
    if steps:
        name = (
            f"step {steps[0]} ({chosen[0].label})"
            if len(steps) == 1
            else f"steps {', '.join(map(str, steps))}"
        )
    return DataChange(name, applied, without, edited)


def filter_change(data: Dataset, query: Query, progress: Progress, *, keeps_matches: bool) -> DataChange:
    """A filter on the curated view, which keeps the rows that match or else drops them."""
    without = curated_view(data)
    matches = np.array(select(data, query, progress), np.int64)
    kept = matches if keeps_matches else np.setdiff1d(without.positions, matches)
    text = clip(query.where or query.search, _MAX_FILTER_CHARACTERS)
    return DataChange(f"{'keeping' if keeps_matches else 'dropping'} “{text}”", View(data, kept), without)


def curated_view(data: Dataset) -> View:
    return View(data, np.setdiff1d(np.arange(len(data.index)), data.journal.dropped))
