"""Marks planted in messages, which show where a template puts each of them, or that it leaves one out.

Searching the rendered text for a reply would go wrong whenever the prompt holds the same words.
"""

import re
from collections import defaultdict
from enum import StrEnum
from typing import NamedTuple

from soup_tui.engine.masking.template import Message

# Letters and digits pass unchanged through a template's JSON encoding.
_STEM = "zq7mk4xv"
_MARK = re.compile(_STEM + r"(\d+)([a-z])")
_THINK, _END_THINK = "<think>", "</think>"


class Spot(StrEnum):
    REASONING = "r"
    START = "s"
    END = "e"
    CALL = "c"
    # These two are written by the template's own {% generation %} blocks.
    OPEN = "o"
    CLOSE = "x"


class Mark(NamedTuple):
    spot: str
    at: int


class Span(NamedTuple):
    message: int
    start: int
    end: int


def mark(index: int, spot: Spot) -> str:
    return f"{_STEM}{index}{spot.value}"


def plant(message: Message, index: int) -> Message:
    """Marks go inside the white space around a text, so that trimming treats it as it would unmarked."""
    marked, content = dict(message), message["content"]
    if message["role"] != "assistant":
        marked["content"] = _at_end(content, mark(index, Spot.END))
        return marked
    thought, closer, answer = content.rpartition(_END_THINK)
    before, opener, thought = thought.rpartition(_THINK)
    if thought.strip():
        thought = _at_start(thought, mark(index, Spot.REASONING))
    if answer.strip() or "tool_calls" not in message:
        answer = _at_end(_at_start(answer, mark(index, Spot.START)), mark(index, Spot.END))
    marked["content"] = before + opener + thought + closer + answer
    if message.get("reasoning_content", "").strip():
        marked["reasoning_content"] = _at_start(message["reasoning_content"], mark(index, Spot.REASONING))
    if "tool_calls" in message:
        marked["tool_calls"] = [
            call
            | {"function": call["function"] | {"name": call["function"]["name"] + mark(index, Spot.CALL)}}
            for call in message["tool_calls"]
        ]
    return marked


def _at_start(text: str, planted: str) -> str:
    at = len(text) - len(text.lstrip())
    return text[:at] + planted + text[at:]


def _at_end(text: str, planted: str) -> str:
    at = len(text.rstrip())
    return text[:at] + planted + text[at:]


def planted_spots(message: Message) -> list[str]:
    names = [call["function"]["name"] for call in message.get("tool_calls", ())]
    texts = [message["content"], message.get("reasoning_content", ""), *names]
    return [spot for text in texts for _, spot in _MARK.findall(text)]


def lift(marked: str) -> tuple[str, dict[int, list[Mark]]]:
    """The text without marks, and where each message's marks stood in it."""
    pieces = _MARK.split(marked)
    marks: dict[int, list[Mark]] = defaultdict(list)
    at = 0
    for text, index, spot in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        at += len(text)
        marks[int(index)].append(Mark(spot, at))
    return "".join(pieces[::3]), dict(marks)
