"""Gives the text of one argument its type, where a template does not write arguments as JSON."""

import json
import re
from collections.abc import Sequence

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.python_calls import read_literal
from soup_tui.engine.formats.tool_definitions import tool_name

_CDATA = re.compile(r"<!\[CDATA\[(.*)\]\]>", re.DOTALL)
_NULLS = ("null", "None")
# How JSON and Python print a value that is not a string. Other literals, such as 0x10, were strings.
_PRINTED_VALUE = re.compile(r"[\[{].*|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[Tt]rue|[Ff]alse|null|None", re.DOTALL)
_BARE_KEY = re.compile(r"(?<=[{,])\s*+([^\s{}\[\],:\"][^{}\[\],:\"]*+):")


def declared_types(tools: Sequence[Record], function: str, argument: str) -> set[str]:
    """The JSON types that a tool's schema allows for one argument, or none if it does not say."""
    schema: object = next((tool for tool in tools if tool_name(tool) == function), None)
    for key in ("function", "parameters", "properties", argument):
        schema = schema.get(key) if isinstance(schema, dict) else None
    return _types_in(schema)


def _types_in(schema: object) -> set[str]:
    if isinstance(schema, str):
        return {schema}
    if isinstance(schema, list):
        return {name for alternative in schema for name in _types_in(alternative)}
    if not isinstance(schema, dict):
        return set()
    if "type" not in schema and isinstance(choices := schema.get("enum"), list):
        return {"string"} if all(isinstance(choice, str) for choice in choices) else set()
    return _types_in([schema.get("type"), schema.get("anyOf"), schema.get("oneOf")])


def unquoted_value(text: str, types: set[str]) -> object:
    """A value from a template that writes 7 and "7" alike, so that only the schema tells them apart."""
    if cdata := _CDATA.fullmatch(text):
        return cdata[1]
    if "null" in types and text.strip() in _NULLS:
        return None
    if types - {"null"} == {"string"} or not _PRINTED_VALUE.fullmatch(text.strip()):
        return text
    try:
        return read_literal(text)
    except RowError:
        return text


def literal_value(text: str, quote: str) -> object:
    """A value in JSON's or Python's spelling, or with the template's own `quote` and bare keys.

    Raises RowError if it is not a whole value.
    """
    try:
        return read_literal(text)
    except RowError:
        if not quote or text.count(quote) % 2:
            raise
    # Every second piece is the inside of a string.
    pieces = [
        json.dumps(piece) if index % 2 else _BARE_KEY.sub(r'"\1":', piece)
        for index, piece in enumerate(text.split(quote))
    ]
    return read_literal("".join(pieces))
