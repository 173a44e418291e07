"""Compares examples by what they hold, whichever way a dialect divides that into parts."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Example, Media, Part, Reasoning, Role, Text, ToolCall, Turn

SECTIONS = ("turns", "chosen", "rejected")
# The other fields of an example that a record stores, with what a message calls each.
_DETAILS = {
    "tools": "its tools",
    "label": "its label",
    "joined": "how its replies continue the prompt",
    "score": "its score",
    "step_labels": "its step labels",
    "tokens": "its token ids",
    "template_kwargs": "its template variables",
    "documents": "its documents",
}


def is_same_part(first: Part, second: Part) -> bool:
    """Compare two parts exactly. To Python, but not to a tool, the arguments 1, 1.0 and true are equal."""
    if first is second:
        return True
    return first == second and (type(first) is not ToolCall or repr(first) == repr(second))


def is_same_turn(first: Turn, second: Turn) -> bool:
    return first is second or (first == second and all(map(is_same_part, first.parts, second.parts)))


def has_same_turns(first: Example, second: Example) -> bool:
    if (first.turns, first.chosen, first.rejected) != (second.turns, second.chosen, second.rejected):
        return False
    return all(map(is_same_turn, first.all_turns, second.all_turns))


def difference(read: Example, wanted: Example, partly_read: Collection[str] = ()) -> str:
    """Say how an example that was read back differs from the one that was wanted, or return "".

    `partly_read` are the columns that count as other fields, although some of the text is inside them.
    """
    if read == wanted:
        return ""
    if read.kind is not wanted.kind:
        return f"it would be read as a {read.kind} row, not a {wanted.kind} row"
    for section in SECTIONS:
        if reason := _section_difference(getattr(read, section), getattr(wanted, section), section):
            return reason
    for name, wording in _DETAILS.items():
        if getattr(read, name) != getattr(wanted, name):
            return f"{wording} would not be kept"
    found, expected = _without_nulls(read.extra), _without_nulls(wanted.extra)
    for column in expected | found:
        if column not in partly_read and found.get(column) != expected.get(column):
            return f"its column {column} would be read differently"
    return ""


def _section_difference(read: tuple[Turn, ...], wanted: tuple[Turn, ...], section: str) -> str:
    where = "" if section == "turns" else f" of {section}"
    if len(read) != len(wanted):
        return f"the {len(wanted)} turns{where} would be read as {len(read)}"
    for number, (found, expected) in enumerate(zip(read, wanted, strict=True), 1):
        if found != expected:
            contents = _contents(found, like=expected)
            for name, value in _contents(expected, like=expected).items():
                if contents[name] != value:
                    return f"the {name} of turn {number}{where} would not be kept"
    return ""


def _contents(turn: Turn, like: Turn) -> dict[str, Any]:
    extra = _without_nulls(turn.extra)
    if turn.role is Role.TOOL:  # The reader may fill these in from the call that the turn answers.
        extra.pop("name", None)
        if not like.extra.get("tool_call_id"):
            extra.pop("tool_call_id", None)
    return {
        "role": turn.role,
        "text": _joined_content(turn),
        "reasoning": turn.reasoning,
        "reasoning's other fields": [
            part.extra for part in turn.parts if isinstance(part, Reasoning) and part.extra
        ],
        "tool calls": turn.calls,
        "loss flag": turn.train,
        "other fields": extra,
    }


def _joined_content(turn: Turn) -> list[Text | Media]:
    """Return a turn's texts and media, with neighbouring texts joined where nothing tells them apart."""
    content: list[Text | Media] = []
    for part in turn.parts:
        if isinstance(part, Media):
            content.append(part)
        elif isinstance(part, Text) and (part.text or part.extra):
            text = Text(part.text, None, part.extra or None, part.train)
            last = content[-1] if content else None
            if isinstance(last, Text) and (last.extra, last.train) == (text.extra, text.train):
                content[-1] = replace(last, text=last.text + text.text)
            else:
                content.append(text)
    return content


def _without_nulls(fields: Record) -> Record:
    return {key: value for key, value in fields.items() if value is not None}
