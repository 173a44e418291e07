"""Which saved columns the screens show, and their values for one row at a time."""

import re
from typing import TYPE_CHECKING

from soup_tui.engine.data.columns import Cell, column_versions, holds_text, is_outdated, load_cell
from soup_tui.engine.data.dataset import Dataset
from soup_tui.widgets.row_table import TableColumn

if TYPE_CHECKING:
    from soup_tui.engine.query.select import Query

_MAX_TABLE_COLUMNS = 2
# Opening Health saves these, which should not take the place of a column that the user asked for.
_SAVED_BY_HEALTH = ("language", "findings")


class SavedColumns:
    """The columns that a dataset had when this was made. `versions` changes whenever one is saved."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self.versions = column_versions(data)
        self.names = [name for _, name in self.versions]

    def cell(self, name: str, position: int) -> Cell:
        return load_cell(self._data, name, position)

    def cells(self, position: int) -> dict[str, Cell]:
        """Return what each column has for a row, in the order of their names."""
        return {name: self.cell(name, position) for name in sorted(self.names)}

    def outdated(self, position: int) -> list[str]:
        """Return the columns in which a row lost its value by being edited."""
        return [name for name in sorted(self.names) if is_outdated(self._data, name, position)]

    def named_in(self, expression: str) -> list[str]:
        """Return the columns that an SQL expression mentions, without the time that parsing it takes."""
        words = (word.removeprefix("_") for word in re.findall(r"\w+", expression.lower()))
        return [word for word in dict.fromkeys(words) if word in self.names]

    def for_table(self, query: "Query | None") -> list[TableColumn]:
        """Return the columns that the rows are sorted or filtered by, or else the one that was saved last."""
        named = self.named_in(f"{query.sort} {query.where}") if query else []
        latest = [name for name in self.names if name not in _SAVED_BY_HEALTH][:1]
        return list(map(self._table_column, named[:_MAX_TABLE_COLUMNS] or latest))

    def _table_column(self, name: str) -> TableColumn:
        return TableColumn(
            name, lambda position: self.cell(name, position).value, holds_text(self._data, name)
        )
