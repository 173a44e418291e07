from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import GAP, Styled, Tone, labelled, line
from soup_tui.engine import operations
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class ToolsScreen(BenchScreen):
    """Every `soup-tui data` command, with a form for its options. It runs on the curated view."""

    TAB = "tools"
    BINDINGS = [key("enter", "run", "run", "Fill in the tool's options and run it", show=True)]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._operations = [operations.load(name) for name in operations.names()]
        self.list = LineList(
            self._line, moved=lambda _: self.sync(), picked=lambda _: self.action_run(), classes="pane"
        )
        self.about = TextView(classes="pane")

    def body(self) -> ComposeResult:
        yield Container(self.list, self.about, classes="split")

    def _line(self, index: int, width: int) -> Styled:
        operation = self._operations[index]
        return [(operation.command.ljust(15), Tone.BOLD), (operation.summary, Tone.DIM)]

    def sync(self) -> None:
        self.list.update(len(self._operations))
        operation = self._operations[self.list.cursor]
        caption(self.list, "tools")
        caption(self.about, f"soup-tui data {operation.command}")
        gutter = max(len(each.flag) for each in operation.parameters) + 2
        flags = [labelled(each.flag, each.about, gutter=gutter) for each in operation.parameters]
        self.about.show([line(operation.description), GAP, *flags])

    def action_run(self) -> None:
        self.action_operate(self._operations[self.list.cursor].name)
