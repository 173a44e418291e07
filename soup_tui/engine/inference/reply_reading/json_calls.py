"""Reads tool calls whose arguments are JSON: within markup, or written plainly in an answer."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.formats.tool_calls import read_tool_calls
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.inference.reply_reading.markup import CallsRead

_DECODER = json.JSONDecoder()
_OPENING_BRACKET = re.compile(r"\s*+(?=[\[{])")
OBJECTS_START = re.compile(r'(?:\[\s*+)?\{\s*+"')
_ARGUMENTS_KEY = r"""["'](?:arguments|parameters|args|input)["']\s*+:"""
_CALL_START = re.compile(rf"""\{{\s*+["']name["']\s*+:\s*+["']([^"'\n]++)["']\s*+,\s*+{_ARGUMENTS_KEY}""")
_WRAPPER_START = re.compile(r'\{\s*+"(?:tool_calls?|function_call)"\s*+:')
_FENCE_BEFORE = re.compile(r"```\w*\s*\Z")
_FENCE_AFTER = re.compile(r"\s*+```")


def json_end(text: str, start: int) -> int | None:
    """The offset after the JSON object or list that comes next, or None if none does."""
    bracket = _OPENING_BRACKET.match(text, start)
    if bracket is None:
        return None
    try:
        return _DECODER.raw_decode(text, bracket.end())[1]
    except (ValueError, RecursionError):
        return None


def calls_in(value: object) -> list[ToolCall]:
    """The calls in a JSON value or its text, or none if it is anything else."""
    try:
        return read_tool_calls(value)
    except RowError:
        return []


@dataclass(frozen=True)
class JsonCallReader:
    """Reads a JSON object that has a name and arguments, or a list of those.

    With `header`, whose group `name` is the function, the object after the header is the arguments alone.
    """

    closer: re.Pattern[str]
    header: re.Pattern[str] | None = None

    def read(self, text: str, start: int, _tools: Sequence[Record]) -> CallsRead | None:
        name = None
        if self.header:
            header = self.header.match(text, start)
            if header is None:
                return None
            name = header["name"].strip()
            start = header.end()
        end = json_end(text, start)
        if end is None:
            return None

        value = text[start:end]
        calls = calls_in({"name": name, "arguments": value} if name else value)
        # The JSON is whole without the closer, and servers accept it so.
        if closer := self.closer.match(text, end):
            end = closer.end()
        return CallsRead(calls, end) if calls else None


class PlainCalls(NamedTuple):
    """An answer without the calls that were written in it as plain JSON."""

    text: str
    calls: list[ToolCall]
    has_broken_call: bool


def take_plain_calls(text: str, tools: Sequence[Record]) -> PlainCalls:
    """Take out the calls that are bare or fenced JSON, as a model that knows no markup writes them."""
    offered = set(map(tool_name, tools))
    calls: list[ToolCall] = []
    kept = []
    has_broken_call = False
    kept_from = 0
    position = 0
    while opening := OBJECTS_START.search(text, position):
        end = json_end(text, opening.start())
        position = end or opening.end()
        if end is None:
            begun = _CALL_START.match(text, text.index("{", opening.start()))
            has_broken_call |= bool(begun and begun[1] in offered)
        elif found := _plain_calls_in(text[opening.start() : end], offered):
            calls += found
            before = text[kept_from : opening.start()]
            fence = _FENCE_AFTER.match(text, end)
            if fence and _FENCE_BEFORE.search(before):
                before = _FENCE_BEFORE.sub("", before)
                position = fence.end()
            kept.append(before)
            kept_from = position
    kept.append(text[kept_from:])
    answer = "\n".join(piece.strip() for piece in kept if piece.strip()) if calls else text
    return PlainCalls(answer, calls, has_broken_call)


def _plain_calls_in(json_text: str, offered: set[str]) -> list[ToolCall]:
    """The calls in some JSON, unless it is an answer that merely has a name, or a tool's definition."""
    wrapper = _WRAPPER_START.match(json_text)
    calls = calls_in(json_text[wrapper.end() : -1] if wrapper else json_text)
    if any(call.extra for call in calls):
        return []
    has_arguments = bool(re.search(_ARGUMENTS_KEY, json_text))
    return calls if has_arguments or all(call.name in offered for call in calls) else []
