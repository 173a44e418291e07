"""One of several things."""

from collections.abc import Callable, Mapping
from typing import Any

from textual.app import ComposeResult

from soup_tui.display.document import Tone
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList


class Menu(Dialog):
    DEFAULT_CSS = """
    Menu #frame { max-width: 64; padding: 0; }
    Menu LineList { height: auto; max-height: 80vh; background: $surface; }
    """
    BINDINGS = [key("enter", "pick", "choose", "Choose this", show=True)]

    def __init__(self, title: str, choices: Mapping[str, Any], accept: Callable[[Any], object]) -> None:
        super().__init__(title)
        self._choices, self._accept = list(choices.items()), accept
        self.list = LineList(
            lambda index, _: [(self._choices[index][0], Tone.PLAIN)], picked=lambda _: self.action_pick()
        )

    def body(self) -> ComposeResult:
        yield self.list

    def on_mount(self) -> None:
        self.list.update(len(self._choices))
        self.set_focus(self.list)

    def action_pick(self) -> None:
        self.answer(self._accept, self._choices[self.list.cursor][1])
