"""The list of a row's turns and other fields in the edit dialog, with the keys that change its turns."""

from textual.binding import Binding

from soup_tui.display.document import Tone
from soup_tui.widgets.bar import Item
from soup_tui.widgets.keys import first_key, key, yielding_key
from soup_tui.widgets.line_list import LineList

# Each with its word in the bar under the list. The dialog has the actions, so that a click reaches them too.
_TURN_KEYS: dict[str, Binding] = {
    "add": yielding_key("a", "screen.add_turn(False)", "add turn", "Add a turn below this one"),
    "above": yielding_key("A", "screen.add_turn(True)", "add turn above", "Add a turn above this one"),
    "delete": yielding_key(
        "d,delete", "screen.delete", "delete turn", "Delete this turn, or only this reasoning, call or column"
    ),
    "up": yielding_key("K,shift+up", "screen.move_turn(-1)", "move turn up", "Move this turn up"),
    "down": yielding_key("J,shift+down", "screen.move_turn(1)", "move turn down", "Move this turn down"),
    "role": yielding_key("r", "screen.change_role", "change role", "Give this turn the next role"),
    "train": yielding_key(
        "t", "screen.toggle_training", "train turn", "Switch whether this reply is trained, or flip the label"
    ),
    "think": yielding_key("R", "screen.add_reasoning", "add reasoning", "Add or edit this reply's reasoning"),
    "call": yielding_key("c", "screen.add_call", "add call", "Add a tool call to this reply"),
}


class TurnList(LineList):
    """Its keys are plain letters, so they work only while it has the focus."""

    BINDINGS = [
        yielding_key("enter,e", "screen.focus_text", "edit text", "Edit this line's text", show=True),
        key("u", "screen.undo", "undo", "Undo the last change to this row", show=True),
        key("U,ctrl+r", "screen.redo", "redo", "Redo the change that was undone", show=True),
        *_TURN_KEYS.values(),
    ]

    def key_items(self, focus_key: str, _width: int) -> list[Item]:
        """Return the turn keys as buttons for a Bar. Without the focus, they need `focus_key` first."""
        key_tone = Tone.KEY if self.has_focus else Tone.PLAIN
        items = [
            Item([(f" {first_key(binding)}", key_tone), (f" {word} ", Tone.DIM)], binding.action)
            for word, binding in _TURN_KEYS.items()
        ]
        return items if self.has_focus else [Item([(f" {focus_key}", Tone.KEY), (":", Tone.DIM)]), *items]
