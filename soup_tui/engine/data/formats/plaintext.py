"""One document a row."""

from soup_tui.engine.data.example import Example, Kind, Role, said
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format


def fits(fields: Fields) -> object:
    return fields.find("text")


def read(fields: Fields) -> Example:
    return Example(Kind.TEXT, (said(Role.ASSISTANT, fields.text("text")),), extra=fields.rest())


FORMAT = Format("plaintext", Kind.TEXT, 10, fits, read, aliases=("text",))
