"""Builds the help page of a screen."""

import inspect
from typing import Any

from textual.screen import Screen

from soup_tui.display.document import GAP, Block, Document, Tone, line
from soup_tui.widgets.keys import documented_keys


def help_page(screen: Screen[Any]) -> Document:
    """Return the screen's docstring, followed by the keys that are active on it."""
    keys = [
        (" ".join(names), active.binding.tooltip)
        for names, active in documented_keys(screen)
        if not active.binding.action.startswith("app.show(")
    ]
    keys += [("1 to 8", "Go to a screen"), ("tab", "Go to the next pane"), ("ctrl+p", "Search all commands")]
    gutter = max(len(names) for names, _ in keys) + 2
    introduction = [
        line(paragraph.replace("\n", " ")) for paragraph in (inspect.getdoc(screen) or "").split("\n\n")
    ]
    return [
        *introduction,
        GAP,
        *(Block([(text, Tone.PLAIN)], [(names.ljust(gutter), Tone.KEY)]) for names, text in keys),
    ]
