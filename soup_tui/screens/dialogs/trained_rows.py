"""The dialog with the rows behind a point on a run's curve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soup_tui.display.document import Document, Styled
from soup_tui.display.trained_rows import place_width, show_trained_row, trained_row_line
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.data.proposals import propose
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.list_and_detail import ListAndDetailDialog
from soup_tui.widgets.keys import key

if TYPE_CHECKING:
    from soup_tui.engine.training.runs.row_losses import TrainedRow


class TrainedRowsDialog(ListAndDetailDialog):
    """Lists trained rows, and shows the current one. A drop goes to the journal of the row's own source."""

    BINDINGS = [
        key("d", "drop", "drop", "Drop the row, or restore a dropped one", show=True),
    ]

    def __init__(self, title: str, run_name: str, rows: Sequence["TrainedRow"], owner: BenchScreen) -> None:
        super().__init__(title, len(rows), "a drop applies to later runs, and not to this one")
        self._run_name = run_name
        self._rows = rows
        self._owner = owner
        self._place_width = place_width(rows)

    def draw_line(self, index: int, width: int) -> Styled:
        return trained_row_line(self._rows[index], self._place_width)

    def draw_detail(self, index: int) -> Document:
        return show_trained_row(self._rows[index])

    def action_drop(self) -> None:
        trained = self._rows[self.list.cursor]
        data, row = trained.found.require()
        reason = f"loss {trained.loss:.3f} at step {trained.step:,} of {self._run_name}"
        proposal = propose(Verb.KEEP, row.number) if row.dropped else propose(Verb.DROP, row.number, reason)
        self._owner.decide_in([(data, proposal)])
        if not row.dropped:
            self.list.move_to(self.list.cursor + 1)
        self.list.refresh()
        self.show_entry(self.list.cursor)
