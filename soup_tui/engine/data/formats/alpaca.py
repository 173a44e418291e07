"""instruction, input and output."""

from soup_tui.engine.data.example import Example, Kind, Role, said
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.messages import join_input, with_context

_OUTPUT = ("output", "response")


def fits(fields: Fields) -> object:
    return fields.find("instruction") and fields.find(*_OUTPUT)


def read(fields: Fields) -> Example:
    turns = said(Role.USER, join_input(fields)), said(Role.ASSISTANT, fields.text(*_OUTPUT))
    return Example(Kind.CHAT, with_context(fields, turns), extra=fields.rest())


FORMAT = Format("alpaca", Kind.CHAT, 40, fits, read)
