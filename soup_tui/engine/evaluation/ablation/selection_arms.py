"""The arms that test a `data select`: the selection, all of its candidates, and a random subset like it."""

from pathlib import Path

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.ablation.arms import Arm, Arms
from soup_tui.engine.evaluation.ablation.change import DataChange, Positions, View, curated_view
from soup_tui.engine.selection.subsets.quotas import Integers, fill, totals_by_group
from soup_tui.engine.selection.subsets.saved import SavedSelection

# The random subsets of all seeds are drawn from a sample that has this many times what each group needs.
_RESERVE_FACTOR = 4


def selection_change(data: Dataset, selection: SavedSelection, progress: Progress) -> DataChange:
    """The selected rows and their candidates, whether or not the selection was applied to the journal.

    A row that any other step has dropped is in neither.
    """
    earlier = data.reopened()
    earlier.load(progress)
    earlier.journal.overlook(
        action for action in earlier.journal.actions() if action.label == selection.step_label
    )
    candidates = np.intersect1d(selection.positions, curated_view(earlier).positions)
    selected = np.intersect1d(selection.positions[selection.chosen], candidates)
    if not len(selected):
        raise InputError(f"Every row of the selection has since been dropped from {data.name}. Select again.")
    return DataChange(f"selecting {selection.method}", View(earlier, selected), View(earlier, candidates))


class SelectionArms(Arms):
    """The random arm has as many rows as the selection in each group or, for a token budget, as many tokens.

    A selection may be a tiny share of its candidates, of which one common sample would hold almost none. So
    each arm has a sample of its own, and the pool is their union.
    """

    held_out_note = "The held-out rows are a random part of the candidates, and so may be unlike your task."

    def __init__(
        self, change: DataChange, folder: Path, pool_size: int, seed: int, selection: SavedSelection
    ) -> None:
        super().__init__(change, folder, pool_size, seed)
        self._selection = selection
        self._group_count = int(selection.groups.max()) + 1
        self._counts_tokens = bool((selection.costs != 1).any())
        self._uniform_sample = self._pool
        # With another seed than the sample above, so that the two are independent.
        rng = np.random.default_rng([seed, 1])
        self._selected = np.sort(rng.permutation(change.applied.positions)[:pool_size])
        needs = _RESERVE_FACTOR * self._spent(self._selected)
        self._reserve = self._draw(change.without.positions, needs, rng)
        self._pool = np.unique(np.concatenate([self._pool, self._selected, self._reserve]))

    def describe(self, arm: Arm) -> str:
        if arm is Arm.WITHOUT:
            return "training on all the candidates"
        size = "tokens" if self._counts_tokens else "rows"
        return f"as many random {size}" + (" from each group" if self._group_count > 1 else "")

    def step_factor(self, arm: Arm, seed: int) -> float:
        """A step has a fixed number of rows, so shorter rows need more steps to make as many tokens."""
        if not self._counts_tokens:
            return 1
        of_selection, of_arm = (
            self._selection.costs[self._indexes(self.view(each, seed).positions)].mean()
            for each in (Arm.WITH, arm)
        )
        return float(of_selection / of_arm)

    @property
    def _may_hold_out(self) -> Positions:
        """Selected rows alone would favour the selection."""
        return self._uniform_sample

    def view(self, arm: Arm, seed: int) -> View:
        data = self._change.applied.data
        if arm is Arm.WITHOUT:
            return View(data, np.intersect1d(self._pool, self._uniform_sample))
        selected = np.intersect1d(self._pool, self._selected)
        if not len(selected):
            raise InputError(
                "Every selected row is related to an evaluated one, so none is left to train on."
            )
        if arm is Arm.WITH:
            return View(data, selected)
        rng = np.random.default_rng([self._seed, 2, seed])
        # The selection is a last resort, for a group whose reserve went with the evaluated rows.
        return View(
            data, self._draw(np.intersect1d(self._pool, self._reserve), self._spent(selected), rng, selected)
        )

    def _indexes(self, positions: Positions) -> Integers:
        return self._selection.positions.searchsorted(positions)

    def _spent(self, positions: Positions) -> Integers:
        """The rows or tokens that these rows have in each group."""
        indexes = self._indexes(positions)
        return totals_by_group(
            self._selection.groups[indexes], self._selection.costs[indexes], self._group_count
        )

    def _draw(
        self,
        positions: Positions,
        quotas: Integers,
        rng: np.random.Generator,
        fallback: Positions | None = None,
    ) -> Positions:
        """Fills the quotas with random rows of these, and then with those of the fallback."""
        order = rng.permutation(positions)
        if fallback is not None:
            order = np.concatenate([order, rng.permutation(np.setdiff1d(fallback, positions))])
        drawn = fill(self._indexes(order), self._selection.groups, self._selection.costs, quotas)
        return np.sort(self._selection.positions[drawn])
