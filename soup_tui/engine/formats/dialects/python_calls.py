"""Reads tool calls that are written in Python's syntax, as Dolci's are. Nothing is ever run.

Python's own parser would refuse many real calls, such as `get-fare(from="Quay", single=true)`.
"""

import re
from collections.abc import Iterator
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.storage.embedded_lists import embedded_list

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?)"""
_TOKEN = re.compile(_STRING + r"|[()\[\]{},\n]", re.DOTALL)
_STRING_OR_CONSTANT = re.compile(_STRING + r"|\b(?:true|false|null)\b", re.DOTALL)
_PYTHON_CONSTANTS = {"true": "True", "false": "False", "null": "None"}
_CALL = re.compile(r"([^()\[\]{}=\"']+)\((.*)\)", re.DOTALL)
_ARGUMENT = re.compile(r"([^=\"']+)=(.*)", re.DOTALL)


def read_python_calls(text: str) -> list[ToolCall]:
    """Read calls such as `name(key=value)`, one a line or in a list."""
    text = text.strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [_read_call(call) for call in _split(text, separators=(",", "\n"))]


def _split(text: str, separators: tuple[str, ...]) -> Iterator[str]:
    """Split text at the separators that lie outside all strings and brackets."""
    depth = 0
    start = 0
    for token in _TOKEN.finditer(text):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif depth == 0 and token[0] in separators:
            if piece := text[start : token.start()].strip():
                yield piece
            start = token.end()
    if piece := text[start:].strip():
        yield piece


def _read_call(text: str) -> ToolCall:
    call = _CALL.fullmatch(text)
    if call is None:
        raise RowError("tool_call", "function_calls holds something other than name(key=value) calls")
    arguments = {}
    for piece in _split(call[2], separators=(",",)):
        argument = _ARGUMENT.fullmatch(piece)
        if argument is None:
            raise RowError("tool_call", "a tool call has an argument with no name; write it as key=value")
        arguments[argument[1].strip()] = read_literal(argument[2])
    return ToolCall(call[1].strip(), arguments)


def read_literal(text: str) -> Any:
    """Read a value in JSON's spelling, in Python's, or in a mixture of the two."""
    values = embedded_list(f"[{text}]")
    if values is None:
        as_python = _STRING_OR_CONSTANT.sub(lambda token: _PYTHON_CONSTANTS.get(token[0], token[0]), text)
        values = embedded_list(f"[{as_python}]")
    if not isinstance(values, list) or len(values) != 1:
        raise RowError("tool_call", "a tool call has an argument that is not a literal value")
    return values[0]
