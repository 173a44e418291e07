"""Keeps a selection in the cache, with all that `data ablate` needs to draw its random control."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.columns import column_name, save_column, saved_column_names
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.selection.subsets.quotas import Integers


@dataclass(frozen=True)
class SavedSelection:
    """`positions`, `groups` and `costs` are those of the candidates. `chosen` indexes them, best first."""

    positions: Integers
    groups: Integers
    costs: Integers
    chosen: Integers
    # How the rows were ranked, as in "by highest loss".
    method: str
    # The label of the journal step that drops the other rows, if that is applied.
    step_label: str

    def save(self, data: Dataset, column: str) -> str:
        """Saves the selection and its column of ranks, and returns the column's name."""
        with staged(_path(data, column)) as file:
            np.savez(
                file,
                positions=self.positions,
                groups=self.groups,
                costs=self.costs,
                chosen=self.chosen,
                texts=json.dumps([self.method, self.step_label]),
            )
        return save_column(data, column, self.positions[self.chosen], np.arange(1, len(self.chosen) + 1))

    @classmethod
    def load(cls, data: Dataset, column: str) -> "SavedSelection":
        path = _path(data, column)
        if not path.exists():
            raise InputError(
                f"{data.name} has no selection in the column {column}, or has changed since. "
                f"Make one with {command_name('data select')}."
            )
        with np.load(path) as stored:
            method, step_label = json.loads(stored["texts"].item())
            return cls(
                stored["positions"], stored["groups"], stored["costs"], stored["chosen"], method, step_label
            )


def check_column_is_free(data: Dataset, column: str) -> None:
    """Refuse a column that holds another command's scores, which may have taken long to compute."""
    if column_name(column) in saved_column_names(data) and not _path(data, column).exists():
        raise InputError(
            f"The column {column} holds the scores of another command. "
            f"Give {option_name('column')} another name."
        )


def _path(data: Dataset, column: str) -> Path:
    return cache_folder() / "selections" / data.index.stamp / f"{column_name(column)}.npz"
