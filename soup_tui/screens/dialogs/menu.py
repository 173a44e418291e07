"""The dialog that picks one entry from a list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from textual.app import ComposeResult

from soup_tui.display.document import Styled, Tone
from soup_tui.screens.background import attempt
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption


class Menu(Dialog):
    """Calls `accept` with the value that the user picks.

    `choices` maps names to values, or is a sequence of values that `draw(value, width)` shows. `footnote`
    may be a function of the highlighted value.
    """

    DEFAULT_CSS = """
    Menu #frame { max-width: 76; padding: 0; }
    Menu LineList { height: auto; max-height: 80vh; background: $surface; }
    """
    BINDINGS = [key("enter", "pick", "choose", "Choose the highlighted entry", show=True)]

    def __init__(
        self,
        title: str,
        choices: Mapping[str, Any] | Sequence[Any],
        accept: Callable[[Any], object],
        draw: Callable[[Any, int], Styled] | None = None,
        footnote: str | Callable[[Any], str] = "",
    ) -> None:
        super().__init__(title)
        self._footnote = footnote
        self.names = names = list(choices)
        self._values = list(choices.values()) if isinstance(choices, Mapping) else names
        self._accept = accept
        self.list = LineList(
            lambda index, width: draw(names[index], width) if draw else [(names[index], Tone.PLAIN)],
            moved=self._show_footnote,
            picked=lambda _: self.action_pick(),
        )
        self.list.when_empty = "There is nothing here yet."
        self._show_footnote(0)

    def _show_footnote(self, index: int) -> None:
        footnote = self._footnote
        if callable(footnote):
            footnote = footnote(self._values[index]) if self._values else ""
        caption(self.frame, self._heading, [(footnote, Tone.DIM)])

    def body(self) -> ComposeResult:
        yield self.list

    def on_mount(self) -> None:
        self.list.styles.min_height = 1
        self.list.update(len(self._values))
        self.set_focus(self.list)

    def action_pick(self) -> None:
        # Closed first, as what was chosen may open another dialog.
        if self.is_active:
            self.action_close()
            if self._values:
                self.app.call_later(attempt, self.app, self._accept, self._values[self.list.cursor])
