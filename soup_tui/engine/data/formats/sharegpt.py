"""A list of conversations with from and value."""

from soup_tui.engine.data.example import Example, Kind
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.formats.chatml import read_conversation

_NAMES = ("conversations", "conversation")


def fits(fields: Fields) -> object:
    return fields.find(*_NAMES)


def read(fields: Fields) -> Example:
    return read_conversation(fields, *_NAMES)


FORMAT = Format("sharegpt", Kind.CHAT, 50, fits, read)
