"""Every column that is stored beside the data, by the name that queries and exports use.

Those are the saved columns, their reasons and quotes, and the journal's tags and verdicts.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from soup_tui.engine.core.decision import Decision, State, Verb, comparable_verdict
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.columns import (
    VALUE,
    column_parts,
    is_wholly_outdated,
    load_column,
    saved_column_names,
)
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import TAGS, VERDICT

if TYPE_CHECKING:
    import polars

DISPUTED = "disputed"


class StoredColumns:
    """The stored columns that a dataset has now. The reasons of a column `loss` are named `loss_reason`."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.saved = sorted(saved_column_names(data))
        self._parts = {name: (name, VALUE) for name in self.saved}
        for name in self.saved:
            for part in column_parts(data, name):
                if part != VALUE:
                    self._parts.setdefault(f"{name}_{part}", (name, part))
        self.names = [TAGS, VERDICT, *self._parts]

    def filled(self) -> list[str]:
        """Return the saved columns, and the journal's if any row has a value in them."""
        journal = self._data.journal
        sizes = {VERDICT: len(journal.judged), TAGS: len(journal.positions_in(State.TAGGED))}
        return [*self.saved, *(name for name, size in sizes.items() if size)]

    def explanations(self, name: str) -> list[str]:
        """Return the names of a column's reasons and quotes, if it has any."""
        return [other for other, (column, part) in self._parts.items() if column == name and part != VALUE]

    def load(self, name: str) -> "polars.Series":
        """Return a column by position, up to the last row that has a value."""
        journal = self._data.journal
        if name == TAGS:
            return self._from_journal(journal.positions_in(State.TAGGED).tolist(), tags_of)
        if name == VERDICT:
            return self._from_journal(journal.judged.tolist(), verdict_of)
        return load_column(self._data, *self._parts[name])

    def load_current(self, name: str) -> "polars.Series":
        """Do `load` for a column that was asked for by name, and so must not be wholly out of date."""
        values = self.load(name)
        column = self._parts[name][0] if name in self._parts else None
        if column and values.null_count() == len(values) and is_wholly_outdated(self._data, column):
            raise InputError(
                f"Every row that had a value in the column {column} has been edited since. "
                "Compute it again, or undo the edits."
            )
        return values

    def _from_journal(
        self, positions: list[int], value_of: Callable[[list[Decision]], str | None]
    ) -> "polars.Series":
        import polars

        values: list[str | None] = [None] * (max(positions, default=-1) + 1)
        for position in positions:
            values[position] = value_of(self._data.journal.decisions(position))
        return polars.Series(values, dtype=polars.String)


def tags_of(decisions: Iterable[Decision]) -> str | None:
    """Return a row's tags, joined by commas."""
    return ",".join(decision.reason for decision in decisions if decision.verb is Verb.TAG) or None


def verdict_of(decisions: Iterable[Decision]) -> str | None:
    """Return the verdict on which a row's reviewers agree, or DISPUTED if they do not."""
    by_author: dict[str, str] = {}
    latest = None
    for decision in decisions:
        if decision.verb is Verb.RULE:
            by_author.clear()
        if decision.verb in (Verb.JUDGE, Verb.RULE):
            latest = decision.reason
            by_author[decision.author] = comparable_verdict(latest)
    return DISPUTED if len(set(by_author.values())) > 1 else latest
