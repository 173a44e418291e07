"""Reads a reply as JSON, and compares JSON values."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from soup_tui.engine.core.records import Record, too_deep
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.reference import expected_text
from soup_tui.engine.metrics.case import Case

_CODE_FENCE = re.compile(r"```(?:jsonc?)?[ \t]*\n(.*)```", re.DOTALL | re.IGNORECASE)
_TYPE_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def parse_json(text: str) -> object:
    """The value of a text that is strict JSON as a whole. Raises ValueError for any other."""
    raw = text.encode(errors="replace")
    if too_deep(raw):
        raise ValueError("nested too deeply")
    return msgspec.json.decode(raw)


def without_fence(text: str) -> str:
    """What is in a text that is one fenced block of JSON. Any other text is returned as it is."""
    fenced = _CODE_FENCE.fullmatch(text.strip())
    return fenced[1] if fenced else text


def json_container(text: str) -> Record | list[Any] | None:
    """The JSON object or array that a text is, or None."""
    if not text.lstrip().startswith(("{", "[")):
        return None
    try:
        value = parse_json(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def expected_json(case: Case) -> Record | list[Any] | None:
    """The JSON object or array that the case's reference is, or None."""
    return json_container(without_fence(expected_text(case) or ""))


def canonical(value: object) -> Hashable:
    """A value that is equal for equal JSON. Key order does not count, 1 is 1.0, and true is not 1."""
    if isinstance(value, dict):
        return frozenset((key, canonical(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(canonical, value))
    if isinstance(value, bool):
        return bool, value
    return value


def are_same_calls(first: Iterable[ToolCall], second: Iterable[ToolCall]) -> bool:
    """Whether the calls have the same names and arguments, in any order."""

    def counted(calls: Iterable[ToolCall]) -> Counter[Hashable]:
        return Counter((call.name, canonical(call.arguments)) for call in calls)

    return counted(first) == counted(second)


def makes_calls(reply: ModelReply, expected: Iterable[ToolCall]) -> bool:
    """Whether a reply makes these calls, and begins no other."""
    return not reply.has_broken_call and are_same_calls(reply.calls, expected)


def fields_of(value: Record, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Hashable]]:
    """The path and canonical value of each field, at any depth. A list is one value."""
    for key, item in value.items():
        if isinstance(item, dict) and item:
            yield from fields_of(item, (*path, key))
        else:
            yield (*path, key), canonical(item)


def common_schema(values: Sequence[object]) -> Record:
    """A JSON Schema that all these values satisfy: their types, and the keys that all of them have."""
    if not values:
        return {}
    schema: Record = {"type": sorted({_TYPE_NAMES.get(type(value), "number") for value in values})}
    if objects := [value for value in values if isinstance(value, dict)]:
        by_key: dict[str, list[object]] = {}
        for each in objects:
            for key, item in each.items():
                by_key.setdefault(key, []).append(item)
        schema["required"] = [key for key, items in by_key.items() if len(items) == len(objects)]
        schema["properties"] = {key: common_schema(items) for key, items in by_key.items()}
    if arrays := [value for value in values if isinstance(value, list)]:
        schema["items"] = common_schema([item for array in arrays for item in array])
    return schema
