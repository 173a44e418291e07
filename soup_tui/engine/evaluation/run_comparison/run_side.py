"""Some rows of one run, whose text is read from the run's copy only when it is wanted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.used_rows import RowPlaces
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import run_rows
from soup_tui.engine.training.runs.sources import DataSource, source_of

# The source of a row of a run that did not record its sources.
_UNNAMED_SOURCE = "data"


@dataclass(frozen=True)
class RunSide:
    """The rows at `places` of the run `name`, which is in `folder`."""

    name: str
    folder: Path
    sources: Sequence[DataSource]
    places: RowPlaces

    @cached_property
    def copies(self) -> dict[RowUse, dict[int, Dataset]]:
        return {use: run_rows(Run(self.folder), use) for use in RowUse}

    def use(self, index: int) -> RowUse:
        return RowUse.HELD_OUT if self.places.is_held_out[index] else RowUse.TRAINED

    def copy_with(self, index: int) -> Dataset:
        """The part of the run's copy that has this row."""
        return self.copies[self.use(index)][int(self.places.dataset[index])]

    def row(self, index: int) -> Row:
        return self.copy_with(index).row(int(self.places.number[index]))

    def origin(self, index: int) -> tuple[str, int]:
        """The row's source, and the number that it had there."""
        return self._origin(int(self.places.dataset[index]), int(self.places.number[index]))

    def numbers_by_source(self) -> dict[str, list[int]]:
        numbers = defaultdict[str, list[int]](list)
        for source, number in map(self._origin, self.places.dataset.tolist(), self.places.number.tolist()):
            numbers[source].append(number)
        return {source: sorted(own) for source, own in numbers.items()}

    def _origin(self, dataset: int, number: int) -> tuple[str, int]:
        source = source_of(self.sources, dataset, number)
        return (source.label, number - source.rows_before) if source else (_UNNAMED_SOURCE, number)


def side_of(run: ComparedRun, places: RowPlaces) -> RunSide:
    return RunSide(run.name, run.run.working_folder, run.state.sources, places)
