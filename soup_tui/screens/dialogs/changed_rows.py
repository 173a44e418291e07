"""The dialog with the rows behind a count in a comparison of runs."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from soup_tui.display.changed_rows import changed_row_line, show_changed_row
from soup_tui.display.document import Document, Styled, line
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.run_comparison.data_difference import ChangedRows
from soup_tui.engine.evaluation.run_comparison.locating import LocatedRows, numbers_in
from soup_tui.screens.dialogs.document import Confirmation
from soup_tui.screens.dialogs.list_and_detail import ListAndDetailDialog
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.workbench import BrowseRows, Workbench
from soup_tui.widgets.keys import yielding_key


class ChangedRowsDialog(ListAndDetailDialog):
    """Lists the rows with one kind of change, as the runs had them."""

    BINDINGS = [yielding_key("b,enter", "browse", "open in browse", "Open these rows in Browse", show=True)]

    def __init__(self, title: str, rows: ChangedRows, bench: Workbench) -> None:
        super().__init__(title, len(rows))
        self._rows = rows
        self._bench = bench

    def draw_line(self, index: int, width: int) -> Styled:
        return changed_row_line(self._rows, index)

    def draw_detail(self, index: int) -> Document:
        return show_changed_row(self._rows, index)

    def action_browse(self) -> None:
        data = self._bench.data
        self._bench.background.start(
            "locate", partial(numbers_in, data, self._rows), partial(self._browse, data)
        )

    def _browse(self, data: Dataset, located: LocatedRows) -> None:
        """Browse the rows in the open dataset, where they can be curated, or else offer the run's copy."""
        if not self.is_active:
            return
        numbers = located.numbers
        if not numbers:
            question = (
                f"{data.name} has none of these rows. "
                f"Open the copy that {self._rows.side.name} kept instead? "
                "It is read-only, and o opens another dataset again."
            )
            self.app.push_screen(Confirmation("open in Browse", [line(question)], self._browse_copy))
            return
        if located.unedited and self._rows.before:
            first = self._rows.before.name
            label = f"{self._heading}, {located.unedited:,} as in {first}"
            choices = {
                f"open them in {data.name}, as {first} had them": partial(self._open, data, label, numbers),
                f"open the edited rows, in the read-only copy of {self._rows.side.name}": self._browse_copy,
            }
            title = f"{data.name} has {count(located.unedited, 'row')} without the edit"
            self.app.push_screen(Menu(title, choices, lambda browse: browse()))
        else:
            self._open(data, self._heading, numbers)

    def _open(self, data: Dataset, label: str, numbers: Sequence[int]) -> None:
        if missing := len(self._rows) - len(numbers):
            self.app.notify(f"{data.name} does not have {missing:,} of the {count(len(self._rows), 'row')}.")
        self.app.post_message(BrowseRows(data, label, numbers))

    def _browse_copy(self) -> None:
        """A copy has a file for each dataset and use, and this opens the current row's."""
        side = self._rows.side
        index = self.list.cursor
        places = side.places
        in_file = (places.dataset == places.dataset[index]) & (
            places.is_held_out == places.is_held_out[index]
        )
        label = f"{self._heading}, {side.use(index)}"
        self.app.post_message(
            BrowseRows(side.copy_with(index), label, np.sort(places.number[in_file]).tolist())
        )

    def on_unmount(self) -> None:
        self._bench.background.cancel("locate")
