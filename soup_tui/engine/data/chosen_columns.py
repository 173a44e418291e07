"""The computed columns that a user asks to have beside the rows, in a table or in an exported file."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from soup_tui.engine.data.columns import missing_column_error
from soup_tui.engine.data.dataset import ColumnChoice, Dataset
from soup_tui.engine.data.derived_columns import ALL, DERIVED, FILE
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.stored_columns import StoredColumns

if TYPE_CHECKING:
    import numpy as np
    import polars
    from numpy.typing import NDArray


def as_names(choice: ColumnChoice) -> Sequence[str]:
    """Return a choice of columns as a list, in which ALL may stand for many."""
    if isinstance(choice, bool):
        return [ALL] if choice else []
    return [name.strip() for name in choice.split(",")] if isinstance(choice, str) else choice


class ChosenColumns:
    """Some stored or derived columns. With `reasons`, each is followed by its reasons and quotes."""

    def __init__(self, data: Dataset, wanted: Sequence[str], *, reasons: bool = False) -> None:
        self._data = data
        self.names: list[str] = []
        self._stored: dict[str, polars.Series] = {}
        if not wanted:
            return
        data.journal.refresh()
        stored = StoredColumns(data)
        known = [*stored.names, *DERIVED, FILE]
        names = []
        for given in wanted:
            name = given.lower().removeprefix("_")
            if name != ALL and name not in known:
                raise missing_column_error(data, given, known, kind="computed column")
            for column in stored.filled() if name == ALL else [name]:
                names += [column, *stored.explanations(column)] if reasons else [column]
        self.names = list(dict.fromkeys(names))
        load = stored.load if ALL in map(str.lower, wanted) else stored.load_current
        self._stored = {name: load(name) for name in self.names if name in stored.names}

    def labels(self, fields: Collection[str]) -> dict[str, str]:
        """Return each column's name beside these fields. It gets leading underscores until it is free."""
        labels = {}
        for name in self.names:
            labels[name] = name
            while labels[name] in fields:
                labels[name] = f"_{labels[name]}"
        return labels

    def value(self, name: str, row: Row) -> object:
        if name in self._stored:
            values = self._stored[name]
            return values[row.position] if row.position < len(values) else None
        if name == FILE:
            return self._data.origins[self._data.journal.source.part_of(row.position)].name
        return DERIVED[name](row)

    def series(
        self, name: str, positions: "NDArray[np.int64]", rows: Callable[[], Iterator[Row]]
    ) -> "polars.Series":
        """Return a column for the rows at these positions. Only a derived one has to read those `rows`."""
        import polars

        if name not in self._stored:
            return polars.Series([self.value(name, row) for row in rows()], strict=False)
        values = self._stored[name]
        missing = int(positions.max(initial=-1)) + 1 - len(values)
        return values.extend_constant(None, max(missing, 0)).gather(positions)
