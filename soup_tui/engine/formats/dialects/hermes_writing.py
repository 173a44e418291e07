"""Writes tool use as Hermes tags again, for a chat template that has no markup of its own for it."""

import json
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from soup_tui.engine.formats.example import Example, Part, Role, Text, ToolCall, Turn, Turns, text_turn


def with_tool_tags(example: Example) -> Example:
    """Write an example's tools, calls and results as Hermes tags."""
    turns = as_tagged_text(example.turns)
    if example.tools:
        tool_list = f"<tools>\n{json.dumps(example.tools, ensure_ascii=False)}\n</tools>"
        turns = _with_system_text(turns, tool_list)
    return replace(
        example,
        turns=turns,
        chosen=as_tagged_text(example.chosen),
        rejected=as_tagged_text(example.rejected),
        tools=(),
        had_tool_tags=False,
    )


def _with_system_text(turns: Turns, text: str) -> tuple[Turn, ...]:
    if not turns or turns[0].role is not Role.SYSTEM:
        return (text_turn(Role.SYSTEM, text), *turns)
    return (replace(turns[0], parts=(Text(f"{turns[0].text}\n{text}"),)), *turns[1:])


def as_tagged_text(turns: Turns) -> Turns:
    tagged: list[Turn] = []
    for role, group in groupby(turns, attrgetter("role")):
        if role is Role.TOOL:
            blocks = (f"<tool_response>\n{result.text}\n</tool_response>" for result in group)
            tagged.append(text_turn(role, "\n".join(blocks)))
        else:
            tagged += map(_with_tagged_calls, group)
    return tuple(tagged)


def _with_tagged_calls(turn: Turn) -> Turn:
    parts: list[Part] = []
    for part in turn.parts:
        if isinstance(part, ToolCall):
            call = json.dumps({"name": part.name, "arguments": part.arguments}, ensure_ascii=False)
            separator = "\n" if any(isinstance(earlier, Text) for earlier in parts) else ""
            parts.append(Text(f"{separator}<tool_call>\n{call}\n</tool_call>"))
        else:
            parts.append(part)
    return replace(turn, parts=tuple(parts))
