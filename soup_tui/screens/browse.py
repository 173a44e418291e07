from soup_tui.display.conversation import show_raw, show_row
from soup_tui.display.document import Block, Tone, highlight
from soup_tui.engine.data.row import Row
from soup_tui.screens.rows import RowScreen
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption


class BrowseScreen(RowScreen):
    """Read, search, drop and edit rows. The file itself is never written: decisions go to a journal.

    Beside a row's number, ! is a problem, ✗ dropped, ✓ kept, ✎ edited, ⇄ swapped and # tagged.
    """

    TAB = "browse"
    BINDINGS = [key("r", "toggle_raw", "raw", "Switch between the conversation and its JSON")]

    _raw = False
    _shown: object = None

    def show_row(self, row: Row) -> None:
        pattern = self.bench.selection.pattern if self.bench.selection else None
        if (wanted := (row, self._raw, pattern)) == self._shown:
            return
        self._shown = wanted
        document = (
            show_raw(row) if self._raw else show_row(row, self.bench.data.curation.decisions(row.position))
        )
        caption(self.detail, f"row {row.number:,}" + (" as JSON" if self._raw else ""))
        self.detail.show([Block(highlight(block.body, pattern), block.label) for block in document])
        self.detail.reveal(Tone.HIT)

    def action_toggle_raw(self) -> None:
        self._raw = not self._raw
        self.sync()
