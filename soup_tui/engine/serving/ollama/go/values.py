"""Go's values and template functions. A string is bytes, as Go measures and slices strings by the byte."""

import json
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import TypeAlias

# A struct is a dict by field name.
Value: TypeAlias = "bytes | int | float | list[Value] | dict[bytes, Value] | None"

# Go's JSON escapes these characters, and Python's does not.
HTML_ESCAPES = {character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}
_ESCAPE_TABLE = str.maketrans(HTML_ESCAPES)


def as_value(data: object) -> Value:
    """Python data as a Go value."""
    if isinstance(data, str):
        return data.encode(errors="replace")
    if isinstance(data, dict):
        return {str(key).encode(errors="replace"): as_value(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return list(map(as_value, data))
    assert data is None or isinstance(data, int | float)
    return data


def as_json(value: Value) -> bytes:
    """What Go's json.Marshal writes, where every number was read as a float."""
    if isinstance(value, bytes):
        return json.dumps(value.decode(), ensure_ascii=False).translate(_ESCAPE_TABLE).encode()
    if isinstance(value, dict):
        return b"{%b}" % b",".join(as_json(key) + b":" + as_json(item) for key, item in value.items())
    if isinstance(value, list):
        return b"[%b]" % b",".join(map(as_json, value))
    if value is None or isinstance(value, bool):
        return json.dumps(value).encode()
    number = Decimal(repr(float(Decimal(value)))).normalize()
    has_exponent = number.is_finite() and not -6 <= number.adjusted() < 21
    return format(number, "e" if has_exponent else "f").encode()


def _slice(text: bytes, start: int, end: int | None = None) -> bytes:
    assert max(start, end or 0) <= len(text), "Go refuses an index that is out of range"
    return text[start:end]


# `and` and `or` are not here, as they do not evaluate all of their arguments.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "eq": lambda value, *candidates: value in candidates,
    "gt": lambda left, right: left > right,
    "ge": lambda left, right: left >= right,
    "not": lambda value: not value,
    "len": lambda items: len(items or ()),
    "slice": _slice,
    "print": lambda *texts: b"".join(texts),
    "json": as_json,
    "currentDate": lambda: datetime.now().astimezone().strftime("%Y-%m-%d").encode(),
}
