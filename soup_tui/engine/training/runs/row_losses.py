"""Looks up the rows that a run trained at some steps, with their losses and their text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.training.runs.row_finder import FoundRow, RowFinder
from soup_tui.engine.training.runs.row_loss_file import read_row_losses
from soup_tui.engine.training.runs.sources import source_of

if TYPE_CHECKING:
    from soup_tui.engine.training.runs.run import Run

_UNKNOWN_SOURCE = "unknown"


@dataclass(frozen=True)
class TrainedRow:
    """A row's loss at one step. `row` is the number that it had in its `source` then.

    `weight` is what the row counted for in the step's mean, which for SFT is its trained tokens. `found` is
    the row as it is now.
    """

    step: int
    source: str
    row: int
    loss: float
    weight: int
    found: FoundRow

    def to_json(self) -> dict[str, object]:
        current = self.found.row
        return {
            "step": self.step,
            "source": self.source,
            "row": self.row,
            "loss": self.loss if math.isfinite(self.loss) else None,
            "weight": self.weight,
            "status": self.found.status,
            "note": self.found.note,
            "current_row": current.number if current else None,
            "dropped": bool(current and current.dropped),
            "record": current.record if current else None,
        }


def row_loss_table(run: "Run", steps: int | range | None) -> pl.DataFrame:
    """The step, source, row number, loss and weight of each row that these steps trained, in step order."""
    label = pl.lit(_UNKNOWN_SOURCE)
    rows_before = pl.lit(0)
    for source in run.stored_state().sources:
        is_its_row = (pl.col("dataset") == source.dataset) & (pl.col("row") > source.rows_before)
        label = pl.when(is_its_row).then(pl.lit(source.label)).otherwise(label)
        rows_before = pl.when(is_its_row).then(source.rows_before).otherwise(rows_before)
    columns = "step", label.alias("source"), pl.col("row") - rows_before, "loss", "weight"
    return _read(run, steps).select(columns)


def highest_loss_rows(
    run: "Run",
    steps: int | range | None,
    top: int | None,
    places: Sequence[Dataset] = (),
    progress: Progress = SILENT,
) -> list[TrainedRow]:
    """The rows of these steps, highest loss first. A row that was trained again has its latest loss.

    A row that is no longer in its source is looked for in `places`.
    """
    table = _read(run, steps)
    if table.is_empty():
        raise InputError(_why_no_rows(run, steps))
    table = table.unique(["dataset", "row"], keep="last")
    table = table.sort(["loss", "dataset", "row"], descending=[True, False, False])[:top]
    sources = run.stored_state().sources
    entries = table.rows()
    wanted = [(source_of(sources, dataset, row), row) for _, dataset, row, _, _ in entries]
    found_rows = RowFinder(run.tokens_folder, places, progress).find(wanted)
    return [
        TrainedRow(
            step=step,
            source=source.label if source else _UNKNOWN_SOURCE,
            row=row - source.rows_before if source else row,
            loss=loss,
            weight=weight,
            found=found,
        )
        for (step, _, row, loss, weight), (source, _), found in zip(entries, wanted, found_rows, strict=True)
    ]


def _read(run: "Run", steps: int | range | None) -> pl.DataFrame:
    if isinstance(steps, int):
        steps = range(steps, steps + 1)
    return pl.DataFrame(read_row_losses(run.row_losses_file, steps))


def _why_no_rows(run: "Run", steps: int | range | None) -> str:
    name = run.stored_state().name
    metrics = run.latest_metrics()
    last_step = metrics[-1].step if metrics else 0
    if not last_step:
        return f"{name} has not trained a step yet."
    first_wanted = steps.start if isinstance(steps, range) else steps
    if first_wanted is not None and not 1 <= first_wanted <= last_step:
        return f"{name} has trained steps 1 to {last_step:,}. Choose one of those."
    return f"{name} has no losses for those rows: an earlier soup-tui trained them, or the file was deleted."
