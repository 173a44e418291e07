"""Inputs that can hold any text. Their values stay exact, but they never draw a control character."""

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.widget import Widget
from textual.widgets import Input, TextArea

from soup_tui.display.cells import drawable

_REPLACEMENT = "\ufffd"
_ZERO_WIDTH_SPACE = "\u200b"


class TextInput(Input):
    """An input for one line, such as a file name or a search."""

    async def _on_key(self, event: events.Key) -> None:
        await _edit_at_once(self, event)

    @property
    def _value(self) -> Text:
        if self.password:
            return super()._value
        return Text(_drawn(self.value).replace("\t", " "), no_wrap=True, overflow="ignore", end="")

    def _position_to_cell(self, position: int) -> int:
        return cell_len(self._value.plain[:position])


class TextEditor(TextArea):
    """An input for several lines."""

    async def _on_key(self, event: events.Key) -> None:
        await _edit_at_once(self, event)

    def get_line(self, line_index: int) -> Text:
        return Text(_drawn(self.document.get_line(line_index)), end="", no_wrap=True)


async def _edit_at_once(field: Widget, event: events.Key) -> None:
    """Run an editing key, such as backspace or ctrl+u, before the characters that were typed behind it.

    Textual inserts a character as it arrives, but runs a binding only once its key has bubbled up to the app.
    """
    for binding in field._bindings.key_to_bindings.get(event.key, ()):
        if await field.app.run_action(binding.action, field):
            event.stop()
            event.prevent_default()
            return


def _drawn(line: str) -> str:
    """Replace what cannot be drawn character for character, so that the cursor stays in its place."""
    return line if line.isascii() and line.isprintable() else "".join(map(_drawn_character, line))


def _drawn_character(character: str) -> str:
    shown = drawable(character)
    if not shown:  # It joins the parts of an emoji, and the cursor can stand between those.
        return _ZERO_WIDTH_SPACE
    return character if shown == character != "\n" else _REPLACEMENT
