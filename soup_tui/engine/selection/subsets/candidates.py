"""Finds the rows that a selection may take, with the group, the value and the cost of each."""

import json
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.columns import column_names, sql_name
from soup_tui.engine.query.select import Filter, scan
from soup_tui.engine.query.sort_keys import SortKeys
from soup_tui.engine.selection.subsets.options import SelectOptions
from soup_tui.engine.selection.subsets.quotas import Integers, totals_by_group

NO_GROUP = "(none)"
UNTRAINABLE = "cannot be trained on"
# The columns that exist only once a command has saved them.
_COMMAND_BY_COLUMN = {"topic": "data topics", "loss": "data loss", "toxicity": "data toxicity"}


@dataclass(frozen=True)
class Candidates:
    """Arrays with one entry for each row that may be selected, in file order."""

    positions: Integers
    # Indexes into `group_names`.
    groups: Integers
    # What a row takes from the budget: 1, or its tokens.
    costs: Integers
    # The value to rank by.
    values: SortKeys
    group_names: list[str]
    # How many rows are not candidates, by the end of a sentence that says why.
    excluded: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def available(self) -> Integers:
        """The rows or tokens that each group has."""
        return totals_by_group(self.groups, self.costs, len(self.group_names))

    def without(self, is_excluded: NDArray[np.bool_], reason: str) -> "Candidates":
        """Leaves out some rows. It is an InputError if none remain."""
        if not is_excluded.any():
            return self
        kept = np.flatnonzero(~is_excluded)
        remaining = replace(
            self,
            positions=self.positions[kept],
            groups=self.groups[kept],
            costs=self.costs[kept],
            values=self.values.take(kept),
            excluded=self.excluded | {reason: self.excluded.get(reason, 0) + len(self) - len(kept)},
        )
        if not remaining:
            raise InputError(f"No row can be selected. {remaining.describe_excluded()}")
        return remaining

    def describe_excluded(self) -> str:
        reasons = [f"{count(rows, 'row')} that {reason}" for reason, rows in self.excluded.items()]
        return f"Not considered: {'; '.join(reasons)}." if reasons else ""


def find_candidates(data: Dataset, options: SelectOptions, progress: Progress) -> Candidates:
    """Reads, in one pass, the curated rows that pass the filter, can be trained on, and have a value."""
    expressions = [
        # Rows of no known format can still be selected by their fields.
        "_usable" if data.format else "true",
        _as_expression(data, options.by) or "0",
        _as_expression(data, options.group_by) or "null",
    ]
    positions = [np.empty(0, np.int64)]
    is_usable = []
    values = []
    groups = []
    group_indexes: dict[str, int] = {}
    for matches in scan(data, Filter(where=options.where), expressions, progress, with_dropped=False):
        batch_usable, batch_values, batch_groups = matches.values
        positions.append(matches.positions)
        is_usable.append(np.array(batch_usable, np.bool_))
        values.append(SortKeys.of(batch_values))
        names = map(_group_name, batch_groups)
        groups.append(
            np.array([group_indexes.setdefault(name, len(group_indexes)) for name in names], np.int64)
        )

    all_positions = np.concatenate(positions)
    if not len(all_positions):
        cause = f"matches {options.where}" if options.where else "is left in the curated view"
        raise InputError(f"No row of {data.name} {cause}, so there is nothing to select.")
    unmatched = len(data) - len(all_positions)
    candidates = Candidates(
        positions=all_positions,
        groups=np.concatenate(groups),
        costs=np.ones(len(all_positions), np.int64),
        values=SortKeys.joined(values),
        group_names=list(group_indexes),
        excluded={"the filter does not match": unmatched} if unmatched else {},
    )
    candidates = candidates.without(~np.concatenate(is_usable), UNTRAINABLE)
    return candidates.without(candidates.values.is_blank, f"{options.by} has no value for")


def _as_expression(data: Dataset, text: str) -> str:
    """Quotes a column's name, which may be a keyword or have spaces. Any other text is SQL already."""
    if text in column_names(data):
        return sql_name(text)
    if text in _COMMAND_BY_COLUMN:
        raise InputError(f"There is no column {text} yet. {command_name(_COMMAND_BY_COLUMN[text])} saves it.")
    return text


def _group_name(value: object) -> str:
    if value is None or value == "":
        return NO_GROUP
    if isinstance(value, str):
        return value
    # Whole numbers become floats in a batch that also has fractions.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, ensure_ascii=False, default=str).strip('"')
