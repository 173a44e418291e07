"""The labels that the learner learns from: the verdicts, or a condition on any columns."""

import numpy as np
import polars as pl

from soup_tui.engine.core.decision import Verdict
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.curation.standing_verdict import DISPUTED
from soup_tui.engine.data.chosen_columns import ChosenColumns
from soup_tui.engine.data.columns import missing_column_error
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import TAGS, VERDICT
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.query.columns import Columns, TypedValues, column_names, sql_value
from soup_tui.engine.query.sql import evaluate, parse
from soup_tui.engine.selection.active.ranking import Floats, Positions

# On a KTO row, a swap says that its label is wrong, which is what its reviewer is looking for.
_OBJECTIONS = (Verdict.BAD, Verdict.BOTH_BAD, Verdict.TIE, Verdict.SWAP)
# The underscore tells the journal's column from a field of that name.
_HAS_OBJECTION = f"NULLIF(_{VERDICT}, '{DISPUTED}') IN ({', '.join(map(sql_value, _OBJECTIONS))})"


class Labels:
    """The rows' labels as they are now: 1 where a condition holds, 0 where not, and NaN where it is null.

    The default condition is that the reviewers objected to the row.
    """

    def __init__(self, data: Dataset, condition: str | None) -> None:
        self._data = data
        self._condition = condition or _HAS_OBJECTION
        self._columns = Columns.of(data, parse(self._condition).meta.root_names())

    def known_positions(self) -> Positions:
        """The rows that have been reviewed, or that have a value in one of the condition's stored columns."""
        filled = [np.flatnonzero(series.is_not_null().to_numpy()) for series in self._columns.stored.values()]
        return np.unique(np.concatenate([self._data.journal.reviewed, *filled]))

    def of(self, positions: Positions) -> Floats:
        if not len(positions):
            return np.empty(0)
        values = {name: self._field(name, positions) for name in self._columns.fields}
        values |= {name: self._computed(column, positions) for name, column in self._columns.computed.items()}
        labels = evaluate(self._condition, values, len(positions))
        if labels.dtype not in (pl.Boolean, pl.Null):
            raise InputError(
                f"{self._condition} is not a condition. Compare it with something, as in rating < 3."
            )
        return labels.cast(pl.Float64).to_numpy(writable=True)

    def _field(self, name: str, positions: Positions) -> list[object]:
        data = self._data
        values = [lookup(data.row_at(position).record, name) for position in positions.tolist()]
        is_known = {name, name.partition(".")[0]}.intersection(data.columns)
        if not is_known and values.count(None) == len(values):
            raise missing_column_error(data, name, column_names(data))
        return values

    def _computed(self, column: str, positions: Positions) -> list[object]:
        data = self._data
        if column in self._columns.stored:
            stored = self._columns.stored[column]
            series = stored.extend_constant(None, len(data.index) - len(stored)).gather(positions)
        else:
            rows = map(data.row_at, positions.tolist())
            series = ChosenColumns(data, [column]).series(column, positions, lambda: rows)
        values = TypedValues(series.to_list(), series.dtype)
        if column == TAGS:
            # That a row lacks a tag means something only once somebody has looked at it.
            for index in np.flatnonzero(np.isin(positions, data.journal.reviewed)).tolist():
                values[index] = values[index] or ""
        return values
