"""The rows that a model is evaluated on: a run's held-out rows, or another dataset's."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.case_building import cases_of, sample_rows
from soup_tui.engine.training.runs.sources import DataSource, source_of


class EvalRow(NamedTuple):
    """A row that is evaluated. It is row `number` of `source`, and `row` of the set's dataset `dataset`."""

    source: str
    number: int
    dataset: int
    row: Row


@dataclass(kw_only=True)
class EvalSet:
    """`rows` were sampled from the `total` rows of `datasets`, and `Case.row` indexes them.

    `left_out` has the rows that gave no case. `sources` are the run's, if the rows are its own.
    `only` narrows each dataset to the rows with these numbers.
    """

    name: str
    datasets: dict[int, Dataset]
    sources: Sequence[DataSource] = ()
    only: Mapping[int, Collection[int]] | None = None
    # The version of the user's dataset that was read, if the rows are not the run's own.
    stamp: str = ""
    total: int = 0
    rows: list[EvalRow] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    left_out: list[tuple[EvalRow, Issue]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(
        self,
        adapt: Callable[[Example], Example],
        progress: Progress,
        *,
        limit: int,
        seed: int = 0,
        last_reply_only: bool = False,
    ) -> None:
        """Sample the rows and build their cases. `adapt` may change an example, or raise RowError."""
        for dataset, row in sample_rows(self._all_rows(progress), limit, seed):
            eval_row = self._describe(dataset, row)
            try:
                if not row.usable or row.example is None or row.record is None:
                    raise RowError(*next(issue for issue in row.issues if issue.blocking)[:2])
                example = adapt(row.example)
                self.cases += cases_of(len(self.rows), row.record, example, last_reply_only=last_reply_only)
            except RowError as error:
                self.left_out.append((eval_row, error.issue))
            else:
                self.rows.append(eval_row)
        self._require_cases()

    def leave_out(self, issues: Mapping[int, Issue]) -> None:
        """Remove the cases with these indexes, and the rows that then have none."""
        if not issues:
            return
        self.left_out += [(self.rows[self.cases[index].row], issue) for index, issue in issues.items()]
        self.keep_only([case for index, case in enumerate(self.cases) if index not in issues])
        self._require_cases()

    def keep_only(self, kept: Sequence[Case]) -> None:
        """Narrow the set to these of its cases, and to their rows."""
        new_indexes = {row: index for index, row in enumerate(dict.fromkeys(case.row for case in kept))}
        self.rows = [self.rows[row] for row in new_indexes]
        self.cases = [replace(case, row=new_indexes[case.row]) for case in kept]

    def _require_cases(self) -> None:
        if not self.cases:
            cause = f" First row: {self.left_out[0][1].reason}." if self.left_out else ""
            raise InputError(
                f"None of the {count(self.total, 'row')} of {self.name} can be evaluated.{cause}"
            )

    def _all_rows(self, progress: Progress) -> Iterator[tuple[int, Row]]:
        for dataset, data in self.datasets.items():
            for row in data.rows(progress):
                if self.only is None or row.number in self.only[dataset]:
                    self.total += 1
                    yield dataset, row

    def _describe(self, dataset: int, row: Row) -> EvalRow:
        source = source_of(self.sources, dataset, row.number)
        if source:
            return EvalRow(source.label, row.number - source.rows_before, dataset, row)
        return EvalRow(self.name, row.number, dataset, row)
