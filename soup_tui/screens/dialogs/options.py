"""The dialog that asks for options in a generated form."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from textual.app import ComposeResult

from soup_tui.display.document import Tone, line
from soup_tui.engine.core.errors import explain
from soup_tui.engine.core.options import Parameter
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.form import Form
from soup_tui.widgets.keys import CANCEL_OPERATION, key
from soup_tui.widgets.text_view import TextView

_HELP_LINES = 3


class OptionsDialog(Dialog):
    """Shows a form for these parameters, and calls `accept` with the text of each field.

    The cursor starts on the field `focus`, or else past those that are `settled`. `failure` says why these
    values did not work last time, and stays in sight while they are corrected.
    """

    DEFAULT_CSS = (
        "OptionsDialog TextView { height: auto; max-height: 30vh; margin-bottom: 1; background: $surface; }"
    )
    BINDINGS = [key("enter", "submit", "submit", "Go ahead with these options", show=True), CANCEL_OPERATION]

    def __init__(
        self,
        title: str,
        parameters: Sequence[Parameter],
        values: Mapping[str, Any],
        accept: Callable[[dict[str, Any]], object],
        *,
        settled: Collection[str] = (),
        focus: str = "",
        failure: str = "",
    ) -> None:
        super().__init__(title)
        self._accept = accept
        self._settled = settled
        self._first_field = focus
        self._failure = failure
        self.form = Form(parameters, values)
        self.form.styles.height = len(parameters) + _HELP_LINES
        self.form.styles.max_height = "50vh" if failure else "80vh"

    def body(self) -> ComposeResult:
        if self._failure:
            failure = TextView([line(self._failure, Tone.BAD)])
            failure.can_focus = False
            yield failure
        yield self.form

    def on_mount(self) -> None:
        self.form.focus_field(self._first_field, settled=self._settled)

    def action_submit(self) -> None:
        # Characters that were typed just before this key are still on their way to the field.
        (self.focused or self).call_later(lambda: self.answer(self._accept, self.form.values))

    def show_error(self, error: Exception) -> None:
        self.form.show_error(explain(error))
