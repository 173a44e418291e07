"""A prompt and its completion, joined as they are, with no chat template."""

from soup_tui.engine.data.example import Example, Kind, Role, said
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format


def fits(fields: Fields) -> object:
    return fields.find("prompt") and fields.find("completion")


def read(fields: Fields) -> Example:
    turns = said(Role.USER, fields.text("prompt")), said(Role.ASSISTANT, fields.text("completion"))
    return Example(Kind.COMPLETION, turns, extra=fields.rest())


FORMAT = Format("completion", Kind.COMPLETION, 30, fits, read, aliases=("prompt-completion",))
