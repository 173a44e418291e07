"""The dialog with the rows behind a point on a run's curve."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from soup_tui.display.document import Styled, Tone
from soup_tui.display.trained_rows import place_width, show_trained_row, trained_row_line
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import propose
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

if TYPE_CHECKING:
    from soup_tui.engine.training.runs.row_losses import TrainedRow


class TrainedRowsDialog(Dialog):
    """Lists trained rows, and shows the current one. A drop goes to the journal of the row's own source."""

    DEFAULT_CSS = """
    TrainedRowsDialog {
        #frame { width: 96%; max-width: 160; height: 92%; }
        LineList { height: auto; max-height: 35%; background: $surface; margin-bottom: 1; }
        TextView { height: 1fr; background: $surface; }
    }
    """
    BINDINGS = [
        key("d", "drop", "drop", "Drop the row, or restore a dropped one", show=True),
        key("J,space,ctrl+d", "read(1)", "read on", "Scroll down the current row", show=True),
        key("K,ctrl+u", "read(-1)", "read back", "Scroll up the current row"),
    ]

    def __init__(self, title: str, run_name: str, rows: Sequence["TrainedRow"], bench: Workbench) -> None:
        super().__init__(title)
        self._run_name = run_name
        self._rows = rows
        self._bench = bench
        self._place_width = place_width(rows)
        self._changed: list[Dataset] = []
        self.list = LineList(self._line, moved=self._show)
        self.detail = TextView()

    def body(self) -> ComposeResult:
        yield self.list
        yield self.detail

    def on_mount(self) -> None:
        self.list.update(len(self._rows))
        self.set_focus(self.list)
        self._show(0)

    def _line(self, index: int, width: int) -> Styled:
        return trained_row_line(self._rows[index], self._place_width)

    def _show(self, index: int) -> None:
        self.detail.show(show_trained_row(self._rows[index]))
        footnote = f"{index + 1:,} of {len(self._rows):,} · a drop applies to later runs, and not to this one"
        caption(self.frame, self._heading, [(footnote, Tone.DIM)])

    def action_read(self, pages: int) -> None:
        self.detail.action_page(pages)

    def action_drop(self) -> None:
        trained = self._rows[self.list.cursor]
        data = trained.found.data
        row = trained.found.row
        if data is None or row is None:
            raise InputError("This row was not found. Open the file that has it now, and try again.")
        reason = f"loss {trained.loss:.3f} at step {trained.step:,} of {self._run_name}"
        proposal = propose(Verb.KEEP, row.number) if row.dropped else propose(Verb.DROP, row.number, reason)
        if data is self._bench.data:
            self._bench.decide(proposal)
        else:
            data.apply(proposal, quickly=True)
            if not any(data is changed for changed in self._changed):
                self._changed.append(data)
        if not row.dropped:
            self.list.move_to(self.list.cursor + 1)
        self.list.refresh()
        self._show(self.list.cursor)

    def on_unmount(self) -> None:
        # What a key press had no time for: the data that lets a decision follow its row.
        for data in self._changed:
            self._bench.background.start(f"settle {id(data)}", data.journal.settle, must_finish=True)
