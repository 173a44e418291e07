"""How hard each training row was for a run, from the losses that it recorded."""

from typing import NamedTuple

import polars as pl

from soup_tui.engine.training.runs.row_loss_file import read_row_losses
from soup_tui.engine.training.runs.run import Run

# Loss falls during a run, so a row's is ranked among about this many that were trained at the same time.
_ROWS_PER_WINDOW = 64
# More than any dataset has, so that a dataset and a row number make one key.
_ROWS_PER_DATASET = 1 << 40


class RowLoss(NamedTuple):
    """A row's latest loss and its step. `percentile`, from 0 to 1, is its mean rank over all epochs."""

    loss: float
    step: int
    percentile: float


class RecordedLosses:
    """The losses up to `last_step`, if one is given.

    Rows are known by their dataset and number in the run.
    """

    def __init__(self, run: Run, last_step: int | None) -> None:
        steps = None if last_step is None else range(1, last_step + 1)
        records = pl.DataFrame(read_row_losses(run.row_losses_file, steps))
        # A run that an earlier release began has no record of its first steps.
        self.is_complete = records["step"].min() == 1
        windows = max(len(records) // _ROWS_PER_WINDOW, 1)
        window = pl.int_range(pl.len(), dtype=pl.Int64) * windows // pl.len()
        percentile = ((pl.col("loss").rank() - 0.5) / pl.len()).over("window")
        self._table = (
            records.with_columns(window=window)
            .with_columns(percentile=percentile)
            .group_by("dataset", "row")
            .agg(pl.col("loss", "step").last(), pl.col("percentile").mean())
            .sort("dataset", "row")
        )
        self._keys = (
            self._table["dataset"].cast(pl.Int64) * _ROWS_PER_DATASET + self._table["row"]
        ).to_numpy()

    def _index(self, dataset: int, number: int) -> int | None:
        key = dataset * _ROWS_PER_DATASET + number
        index = int(self._keys.searchsorted(key))
        return index if index < len(self._keys) and self._keys[index] == key else None

    def of(self, dataset: int, number: int) -> RowLoss | None:
        index = self._index(dataset, number)
        return None if index is None else RowLoss(*self._table.row(index)[2:])

    def may_have_trained(self, dataset: int, number: int) -> bool:
        return not self.is_complete or self._index(dataset, number) is not None
