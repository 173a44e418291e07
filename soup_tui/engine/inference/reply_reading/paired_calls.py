"""Reads tool calls whose arguments are keys and values between delimiters: XML tags, Python, and so on."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.inference.reply_reading.argument_values import (
    declared_types,
    literal_value,
    unquoted_value,
)
from soup_tui.engine.inference.reply_reading.markup import CallsRead
from soup_tui.engine.inference.reply_reading.patterns import NAME, pattern_of

_KEY = r"""\s*+(?P<key>[^\n<>{}"'(),=]{1,200}?)\s*+"""
# A delimiter may also occur inside a value. Each is tried as its end, which costs a parse.
_MAX_FALSE_ENDS = 500


class Delimiters(NamedTuple):
    """The markup of a call from its name onwards. The comments show it for `f(a='x', b=1)` and `f()`."""

    before_first_key: str  # (
    before_value: str  # =
    before_next_key: str  # ,
    closer: str  # )
    closer_without_arguments: str  # ()
    before_string: str  # ='
    after_string: str  # '
    # Whether strings are literals with backslash escapes, rather than written as they are.
    escapes_strings: bool


class PairedCallReader:
    """Reads a function's name, and then one key and value after another until the call's closer."""

    def __init__(self, delimiters: Delimiters) -> None:
        self._delimiters = delimiters
        self._marks_strings = delimiters.before_string != delimiters.before_value
        before_value = pattern_of(delimiters.before_value)
        if self._marks_strings and not delimiters.escapes_strings:
            before_value = f"(?:(?P<string>{pattern_of(delimiters.before_string)})|{before_value})"
        argument = _KEY + before_value

        def key_or_closer(before_key: str, closer: str) -> str:
            return rf"(?:{pattern_of(before_key)}{argument}|{pattern_of(closer)})"

        after_name = key_or_closer(delimiters.before_first_key, delimiters.closer_without_arguments)
        after_value = key_or_closer(delimiters.before_next_key, delimiters.closer)
        self._header = re.compile(rf"{NAME}\s*+{after_name}")
        self._value_end = re.compile(after_value)
        self._string_end = self._value_end
        if delimiters.after_string:
            self._string_end = re.compile(rf"{pattern_of(delimiters.after_string)}\s*+{after_value}")

    def read(self, text: str, start: int, tools: Sequence[Record]) -> CallsRead | None:
        delimiter = self._header.match(text, start)
        if delimiter is None:
            return None
        name = delimiter["name"].strip()
        arguments = {}
        while key := delimiter["key"]:
            found = self._read_value(text, delimiter, declared_types(tools, name, key))
            if found is None:
                return None
            arguments[key], delimiter = found
        return CallsRead([ToolCall(name, arguments)], delimiter.end())

    def _read_value(
        self, text: str, before: re.Match[str], types: set[str]
    ) -> tuple[object, re.Match[str]] | None:
        """The value that follows a key's markup, and the delimiter that ends it."""
        is_string = bool(before.groupdict().get("string"))
        ends = self._string_end if is_string else self._value_end
        for end in islice(ends.finditer(text, before.end()), _MAX_FALSE_ENDS):
            value = text[before.end() : end.start()]
            if is_string:
                return (value if self._delimiters.after_string else self._without_padding(value)), end
            if not self._marks_strings:
                return unquoted_value(self._without_padding(value), types), end
            try:
                return literal_value(value, self._delimiters.after_string), end
            except RowError:
                continue
        return None

    def _without_padding(self, value: str) -> str:
        """A value without the white space that the template puts around it, but with its own."""
        before = self._delimiters.before_value
        after = self._delimiters.closer
        return value.removeprefix(before[len(before.rstrip()) :]).removesuffix(
            after.removesuffix(after.lstrip())
        )
