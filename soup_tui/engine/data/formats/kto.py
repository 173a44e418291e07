"""One reply, labelled good or bad."""

from soup_tui.engine.data.example import Example, Kind
from soup_tui.engine.data.fields import Fields
from soup_tui.engine.data.formats import Format
from soup_tui.engine.data.messages import read_flag, read_prompt, read_reply, read_tools, with_context
from soup_tui.engine.findings import RowError

_LABEL = ("label", "kto_tag")
_REPLY = ("completion", "output")


def fits(fields: Fields) -> object:
    return (
        fields.find(*_LABEL)
        and fields.find("messages", "conversations", *_REPLY)
        and read_flag(fields.peek(*_LABEL)) is not None
    )


def read(fields: Fields) -> Example:
    if (label := read_flag(fields.need(*_LABEL))) is None:
        raise RowError("wrong_type", "label is neither true nor false")
    turns = read_prompt(fields) + (read_reply(fields, *_REPLY) if fields.find(*_REPLY) else ())
    return Example(
        Kind.LABELLED, with_context(fields, turns), label=label, tools=read_tools(fields), extra=fields.rest()
    )


FORMAT = Format("kto", Kind.LABELLED, 80, fits, read)
