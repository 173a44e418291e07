"""Turns a value into the text that a person edits, and that text back into a value."""

import json
from typing import Any

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import MAX_LEVELS, encode, too_deep
from soup_tui.engine.core.text import escape_unsafe, safe


def needs_json(value: Any) -> bool:
    """Return whether a value is edited as JSON: anything but text that a text area keeps exactly."""
    if not isinstance(value, str):
        return True
    # A text area keeps Windows line ends only if every line has one.
    text = value.replace("\r\n", "\n") if value.count("\r\n") == value.count("\n") else value
    return safe(text) != text


def json_text(value: Any) -> str:
    return escape_unsafe(json.dumps(value, ensure_ascii=False, indent=2))


def parse_json(text: str) -> Any:
    """Parse JSON that a person typed. Raises InputError with the place of the mistake."""
    if too_deep(text.encode(errors="replace")):
        raise InputError(f"This JSON is nested deeper than the limit of {MAX_LEVELS} levels.")
    try:
        value = json.loads(text)
        encode(value)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"This is not valid JSON: {cause[0].lower()}{cause[1:]} at {place}.") from None
    except ValueError:
        raise InputError("This is not valid JSON: it has NaN, or a number that is too large.") from None
    return value
