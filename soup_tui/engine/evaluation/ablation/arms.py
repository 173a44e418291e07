"""Writes the training file of each arm of an ablation, and the rows on which all of them are evaluated."""

from collections.abc import Iterable
from enum import StrEnum
from itertools import zip_longest
from pathlib import Path

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import one_line
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.ablation.change import DataChange, Positions, View
from soup_tui.engine.selection.related_rows import relate
from soup_tui.engine.selection.split_assignment import TRAIN, assign
from soup_tui.engine.storage.open_options import OpenOptions

_HELD_OUT_SHARE = 0.2
_MIN_HELD_OUT_ROWS = 2


class Arm(StrEnum):
    WITH = "with"
    WITHOUT = "without"
    RANDOM = "random"


class Arms:
    """Short runs never see all of a large dataset, so all arms draw on one sample of `pool_size` rows."""

    held_out_note = (
        "The held-out rows are among those that the change keeps, so they cannot show what the removed rows "
        "taught."
    )

    def __init__(self, change: DataChange, folder: Path, pool_size: int, seed: int) -> None:
        self._change = change
        self._folder = folder
        self._seed = seed
        self._pool = self._sample(np.union1d(change.applied.positions, change.without.positions), pool_size)

    def _sample(self, positions: Positions, size: int) -> Positions:
        if len(positions) <= size:
            return positions
        return np.sort(np.random.default_rng(self._seed).choice(positions, size, replace=False))

    def describe(self, arm: Arm) -> str:
        """How a sentence refers to an arm that the change is compared with."""
        return "removing as many random rows" if arm is Arm.RANDOM else "leaving the data as it was"

    def step_factor(self, arm: Arm, seed: int) -> float:
        """How many steps an arm takes for each step of the arm with the change."""
        return 1

    @property
    def _may_hold_out(self) -> Positions:
        return self._change.applied.positions

    def hold_out(self, limit: int, group_by: str | None, progress: Progress) -> Dataset:
        """Take some of the rows that the change keeps out of every arm, with all the rows related to them."""
        kept = np.intersect1d(self._pool, self._may_hold_out)
        share = min(_HELD_OUT_SHARE, limit / max(len(kept), 1))
        relations = relate([self._open("pool.jsonl", self._pool_view)], group_by, progress)
        splits, _ = assign(relations, [max(round(share * len(relations.position)), 1)], self._seed)
        taken = self._pool[relations.position[splits != TRAIN]]
        held_out = np.intersect1d(taken, kept)
        if len(held_out) < _MIN_HELD_OUT_ROWS:
            raise InputError(
                "There are too few rows both to train on and to hold out: "
                f"{self._change.name} leaves {len(kept):,}."
            )
        self._pool = np.setdiff1d(self._pool, taken)
        return self._open("held-out.jsonl", View(self._change.applied.data, held_out))

    def exclude_related(self, validation: Dataset, progress: Progress) -> int:
        """Take the copies and near duplicates of these rows out of every arm, and return their number."""
        relations = relate([self._open("pool.jsonl", self._pool_view), validation], None, progress)
        in_pool = relations.dataset == 0
        clusters = relations.near_duplicate_cluster
        is_related = np.isin(clusters, clusters[~in_pool]) | np.isin(
            relations.content, relations.content[~in_pool]
        )
        related = self._pool[relations.position[in_pool & is_related]]
        self._pool = np.setdiff1d(self._pool, related)
        return len(related)

    def require_difference(self) -> None:
        applied, without = (self.view(arm, 0) for arm in (Arm.WITH, Arm.WITHOUT))
        if all(first == second for first, second in zip_longest(_lines(applied), _lines(without))):
            raise InputError(
                f"There is nothing to test: {self._change.name} {self._change.describe()}, "
                "and the short runs "
                "would train on none of those."
            )

    @property
    def arms(self) -> list[Arm]:
        """There is no random arm for a change that removes no row."""
        return list(Arm) if self._removed else [Arm.WITH, Arm.WITHOUT]

    @property
    def _pool_view(self) -> View:
        return View(self._change.applied.data, self._pool)

    @property
    def _removed(self) -> int:
        return len(np.intersect1d(self._pool, self._change.removed))

    def view(self, arm: Arm, seed: int) -> View:
        source = self._change.applied if arm is Arm.WITH else self._change.without
        positions: Positions = np.intersect1d(self._pool, source.positions)
        if arm is Arm.RANDOM:
            removed = np.random.default_rng([self._seed, seed]).choice(
                positions, self._removed, replace=False
            )
            positions = np.setdiff1d(positions, removed)
        return View(source.data, positions)

    def write(self, arm: Arm, seed: int) -> Path:
        return self._write(f"{arm}.jsonl", self.view(arm, seed))

    def _open(self, name: str, view: View) -> Dataset:
        return Dataset([str(self._write(name, view))], OpenOptions(raw=True), reader=view.data.reader)

    def _write(self, name: str, view: View) -> Path:
        path = self._folder / name
        with path.open("wb") as file:
            file.writelines(_lines(view))
        return path


def _lines(view: View) -> Iterable[bytes]:
    for position in view.positions.tolist():
        yield one_line(view.data.row_at(position).raw) + b"\n"
