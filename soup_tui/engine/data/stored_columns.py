"""Every column that is stored beside the data, by the name that queries and exports use.

Those are the saved columns, their reasons and quotes, and the journal's columns.
"""

from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.columns import (
    VALUE,
    column_parts,
    is_wholly_outdated,
    load_column,
    saved_column_names,
)
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.review_columns import ReviewColumns

if TYPE_CHECKING:
    import polars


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
        self._review = ReviewColumns(data.journal)
        # A question may have been given the name of a saved column.
        self._review_names = {
            f"{name}_answer" if name in self._parts else name: name for name in self._review.names
        }
        self.names = [*self._review_names, *self._parts]

    def filled(self) -> list[str]:
        """Return the saved columns, and the journal's if any row has a value in them."""
        return [*self.saved, *self._named_here(self._review.filled())]

    def of_rubric_review(self) -> list[str]:
        """Return the journal's filled columns, if a rubric's answers are among them."""
        return self._named_here(self._review.filled()) if self._review.answer_names else []

    def _named_here(self, review_columns: list[str]) -> list[str]:
        names = {column: name for name, column in self._review_names.items()}
        return [names[column] for column in review_columns]

    def explanations(self, name: str) -> list[str]:
        """Return the names of a column's reasons and quotes, if it has any."""
        return [other for other, (column, part) in self._parts.items() if column == name and part != VALUE]

    def load(self, name: str) -> "polars.Series":
        """Return a column by position, up to the last row that has a value."""
        if name in self._review_names:
            return self._review.load(self._review_names[name])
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
