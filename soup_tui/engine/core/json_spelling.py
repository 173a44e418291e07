"""Rewrites a record so that every value that did not change keeps its own bytes.

Decoding and encoding again would turn 1.10 into 1.1, round long decimals and lose Infinity.
"""

import json
import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, decode, encode, one_line

_SEPARATORS = re.compile(r"[\s,:]*")
_STRING_OR_NAN = re.compile(rb'"(?:[^"\\]|\\.)*+"|NaN')


def _finite_or_none(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


# It reads values as `decode` does, so that one which was not edited compares equal.
_read_value = json.JSONDecoder(parse_constant=lambda _: None, parse_float=_finite_or_none).raw_decode


class _SourceValue(NamedTuple):
    """A JSON value together with the text that it was parsed from."""

    value: Any
    text: str


def respelled(original: bytes, record: Record) -> bytes:
    """Encode `record` as one line of JSON, reusing the text of `original` for every unchanged value."""
    try:
        before = _SourceValue(decode(original), one_line(original).decode().strip())
    except RowError:
        return encode(record)
    return _rewrite(before, record).encode(errors="backslashreplace")


def without_nan(line: bytes) -> bytes:
    """Replace each bare NaN, which pandas writes for a missing value, with JSON's null."""
    if b"NaN" not in line:
        return line
    return _STRING_OR_NAN.sub(lambda match: b"null" if match[0] == b"NaN" else match[0], line)


class SpelledRecord(dict[str, Any]):
    """A record that remembers the line that it was read from, also after fields are added with `|`."""

    def __init__(self, record: Record, original: bytes) -> None:
        super().__init__(record)
        self.original = original

    def __or__(self, fields: Any) -> Self:  # type: ignore[override]
        return type(self)({**self, **fields}, self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return SpelledRecord, (dict(self), self.original)


def encode_spelled(record: Record) -> bytes:
    """Encode a record. A SpelledRecord keeps its source's spelling of the values that have not changed."""
    if isinstance(record, SpelledRecord):
        return without_nan(respelled(record.original, record))
    return encode(record)


def _rewrite(before: _SourceValue, value: Any) -> str:
    """Encode `value`, reusing the source text of whatever it shares with `before`."""
    if is_same_json(before.value, value):
        return before.text
    if isinstance(before.value, dict) and isinstance(value, dict):
        items = list(_items(before.text))
        members = {name.value: member for name, member in zip(items[::2], items[1::2], strict=True)}
        others = list(members.values())
        written = (
            f"{_encoded(str(name))}: {_rewrite_item(members.get(name), others, item)}"
            for name, item in value.items()
        )
        return "{" + ", ".join(written) + "}"
    if isinstance(before.value, list) and isinstance(value, list):
        items = list(_items(before.text))
        # Only where items were added or removed can they have moved.
        others = items if len(items) != len(value) else []
        same_position = zip_longest(items[: len(value)], value)
        return "[" + ", ".join(_rewrite_item(old, others, item) for old, item in same_position) + "]"
    return _encoded(value)


def _rewrite_item(same_position: _SourceValue | None, others: list[_SourceValue], value: Any) -> str:
    """Encode one item of a list or object. It may have moved, as a score does when a pair is swapped."""
    if same_position and is_same_json(same_position.value, value):
        return same_position.text
    if isinstance(value, float | dict | list):
        for other in others:
            if is_same_json(other.value, value):
                return other.text
    return _rewrite(same_position, value) if same_position else _encoded(value)


def _items(text: str) -> Iterator[_SourceValue]:
    """Yield the items of a JSON list, or the names and values of a JSON object alternately."""
    end = 1
    while (start := _skip_separators(text, end)) < len(text) - 1:
        value, end = _read_value(text, start)
        yield _SourceValue(value, text[start:end])


def _skip_separators(text: str, start: int) -> int:
    separators = _SEPARATORS.match(text, start)
    return separators.end() if separators else start


def is_same_json(one: Any, other: Any) -> bool:
    """Compare strictly. With `==` alone, 1, 1.0 and True are equal, and the order of keys is ignored."""
    return bool(one == other) and (isinstance(one, str) or repr(one) == repr(other))


def _encoded(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)
