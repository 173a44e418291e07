"""Several candidate replies to one prompt, none of which has been chosen yet."""

from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.builtin import Format
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, text_turn
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.message_reading import read_messages
from soup_tui.engine.formats.message_writing import as_chatml, with_tools
from soup_tui.engine.formats.preferences.replies import LIST_COLUMNS
from soup_tui.engine.formats.tool_calls import read_tools
from soup_tui.engine.formats.turn_columns import read_prompt, with_context

_REPLY_FIELDS = ("reasoning_content", "tool_calls")


def read_candidate(item: Any) -> Turn:
    """Read a candidate: text, or an object that holds text, and perhaps reasoning and tool calls."""
    text = item
    extra = None
    for name in ("text", "content", "response"):
        if lookup(item, name) is not None:
            text = lookup(item, name)
            extra = {key: value for key, value in item.items() if key not in (name, "role")}
            break
    if not isinstance(text, str):
        raise RowError("wrong_type", "a candidate is not text")
    if not extra or not any(map(extra.get, _REPLY_FIELDS)):
        return text_turn(Role.ASSISTANT, text, extra)
    message = {"role": "assistant", "content": text} | {name: extra.pop(name, None) for name in _REPLY_FIELDS}
    return Turn(Role.ASSISTANT, read_messages([message])[0].parts, extra=extra)


def candidate_fields(reply: Turn) -> Record:
    """The fields of the candidate that `read_candidate` reads as this reply."""
    [message] = as_chatml((reply,))
    return {"text": reply.text} | {name: message[name] for name in _REPLY_FIELDS if name in message}


def _read(fields: Fields) -> Example:
    turns = [read_candidate(item) for item in fields.items(*LIST_COLUMNS)]
    prompt = read_prompt(fields)
    if not prompt or len(turns) < 2:
        raise RowError("missing_field", "it needs a prompt and two candidates or more")
    return Example(
        Kind.CANDIDATES,
        with_context(fields, prompt),
        tuple(turns),
        tools=read_tools(fields),
        extra=fields.rest(),
    )


def _write(example: Example) -> Record:
    candidates = [candidate_fields(turn) | turn.extra for turn in example.chosen]
    return with_tools({"prompt": as_chatml(example.turns), "candidates": candidates}, example)


CANDIDATES = Format(
    "candidates",
    Kind.CANDIDATES,
    28,
    lambda fields: (
        isinstance(fields.peek(*LIST_COLUMNS), list) and fields.find("prompt", "instruction", "question")
    ),
    _read,
    _write,
)
