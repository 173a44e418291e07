"""The base class of the dialogs that have a list, and under it the current entry in full."""

from textual.app import ComposeResult

from soup_tui.display.document import Document, Styled, Tone
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class ListAndDetailDialog(Dialog):
    """A subclass draws each of its `length` entries as a line, and as a document.

    The bottom border has the place in the list, and then the `footnote`.
    """

    DEFAULT_CSS = """
    ListAndDetailDialog {
        #frame { width: 96%; max-width: 160; height: 92%; }
        LineList { height: auto; max-height: 35%; background: $surface; margin-bottom: 1; }
        TextView { height: 1fr; background: $surface; }
    }
    """
    BINDINGS = [
        key("J,space,ctrl+d", "read(1)", "read on", "Scroll down the current row", show=True),
        key("K,ctrl+u", "read(-1)", "read back", "Scroll up the current row"),
    ]

    def __init__(self, title: str, length: int, footnote: str = "") -> None:
        super().__init__(title)
        self._length = length
        self._footnote = footnote
        self.list = LineList(self.draw_line, moved=self.show_entry)
        self.detail = TextView()

    def draw_line(self, index: int, width: int) -> Styled:
        raise NotImplementedError

    def draw_detail(self, index: int) -> Document:
        raise NotImplementedError

    def body(self) -> ComposeResult:
        yield self.list
        yield self.detail

    def on_mount(self) -> None:
        self.list.update(self._length)
        self.set_focus(self.list)
        self.show_entry(0)

    def show_entry(self, index: int) -> None:
        self.detail.show(self.draw_detail(index))
        facts = [f"{index + 1:,} of {self._length:,}", self._footnote]
        caption(self.frame, self._heading, [(" · ".join(filter(None, facts)), Tone.DIM)])

    def action_read(self, pages: int) -> None:
        self.detail.action_page(pages)
