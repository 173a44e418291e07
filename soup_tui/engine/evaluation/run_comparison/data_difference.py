"""The rows that differ between a run and the first run."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from soup_tui.engine.core.hashing import Hashes
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.reasons import JournalReasons, time_of_reading
from soup_tui.engine.evaluation.run_comparison.row_keys import Indexes
from soup_tui.engine.evaluation.run_comparison.row_matching import Pairs, RowChange, is_among, match_rows
from soup_tui.engine.evaluation.run_comparison.run_side import RunSide, side_of
from soup_tui.engine.evaluation.run_comparison.used_rows import UsedRows

_UNUSED = "in the data of both runs, but left out of one"
_MAX_DISTINCT_REASONS = 5
_NUMBER = re.compile(r"\d+(?:[,.]\d+)*")


@dataclass(frozen=True, kw_only=True)
class ChangedRows:
    """The rows with one kind of change, as the first run had them and as the other did.

    `reasons` are by a row's index here. `contents` has the rows' keys on either side.
    """

    change: RowChange
    before: RunSide | None = field(repr=False)
    after: RunSide | None = field(repr=False)
    reasons: dict[int, str] = field(repr=False)
    contents: list[Hashes] = field(repr=False)

    @property
    def side(self) -> RunSide:
        """The side by which the rows are listed: the other run's, unless it does not have them."""
        side = self.before if self.after is None else self.after
        assert side is not None
        return side

    def __len__(self) -> int:
        return len(self.side.places.number)

    def load(self, progress: Progress) -> None:
        """Index the runs' copies, after which any row is read at once."""
        for side in filter(None, (self.before, self.after)):
            for datasets in side.copies.values():
                for data in datasets.values():
                    data.load(progress)

    def reason_counts(self) -> dict[str, int]:
        """Commonest first. If there are many, those that differ only in a number are counted together."""
        counts = Counter(self.reasons.values())
        if len(counts) > _MAX_DISTINCT_REASONS:
            counts = Counter(_NUMBER.sub("N", reason) for reason in self.reasons.values())
        return dict(counts.most_common())


@dataclass(frozen=True, kw_only=True)
class DataDifference:
    """How the rows of the run `name` differ from the first run's. `unchanged` ones also kept their use."""

    name: str
    unchanged: int
    changes: dict[RowChange, ChangedRows]

    def counts(self) -> dict[RowChange, int]:
        """The number of rows of each kind of change that has any."""
        return {change: len(rows) for change, rows in self.changes.items() if len(rows)}

    def to_json(self) -> Record:
        changes = {change.value: rows for change, rows in self.changes.items()}
        return {
            "run": self.name,
            "unchanged": self.unchanged,
            **{name: len(rows) for name, rows in changes.items()},
            "reasons": {name: rows.reason_counts() for name, rows in changes.items() if rows.reasons},
            "row_numbers": {
                name: rows.side.numbers_by_source() for name, rows in changes.items() if len(rows)
            },
        }


def data_differences(runs: Sequence[ComparedRun], progress: Progress) -> list[DataDifference]:
    """One for each run after the first, if the rows of both are known."""
    first, *others = runs
    journals = cache(lambda: JournalReasons(runs, progress))

    def difference(other: ComparedRun, before: UsedRows, after: UsedRows) -> DataDifference:
        progress.update("matching the rows", 0, 1)
        until = max(time_of_reading(first), time_of_reading(other))

        def why_absent(rows: UsedRows, indexes: Indexes, lacking: UsedRows) -> dict[int, str]:
            unused = np.flatnonzero(is_among(rows.original[indexes], lacking.unused))
            reasons = journals().find(rows, indexes, dropped=True, until=until)
            return dict.fromkeys(unused.tolist(), _UNUSED) | reasons

        def reasons_for(change: RowChange, pairs: Pairs) -> dict[int, str]:
            if change is RowChange.ADDED and len(pairs.after):
                return why_absent(after, pairs.after, before)
            if change is RowChange.DROPPED and len(pairs.before):
                return why_absent(before, pairs.before, after)
            if change is RowChange.EDITED and len(pairs.after):
                # Either run may be the one that has the edit.
                of_first = journals().find(before, pairs.before, dropped=False, until=until)
                return of_first | journals().find(after, pairs.after, dropped=False, until=until)
            return {}

        matched = match_rows(before, after)
        changes = {
            change: ChangedRows(
                change=change,
                before=None
                if change is RowChange.ADDED
                else side_of(first, before.places.take(pairs.before)),
                after=None if change is RowChange.DROPPED else side_of(other, after.places.take(pairs.after)),
                reasons=reasons_for(change, pairs),
                contents=[after.keys.content[pairs.after], before.keys.content[pairs.before]],
            )
            for change, pairs in matched.items()
        }
        unchanged = len(after) - sum(len(pairs.after) for pairs in matched.values())
        return DataDifference(name=other.name, unchanged=unchanged, changes=changes)

    return [difference(other, first.rows, other.rows) for other in others if first.rows and other.rows]
