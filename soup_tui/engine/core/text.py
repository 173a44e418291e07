"""Formats text for display: escaping of control characters, counts and durations."""

import re

# Controls other than tab and newline, line separators, bidi overrides, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ZERO_WIDTH = "\u200b-\u200f\u2060\ufeff"
_CONTROL_PICTURES = 0x2400
_DURATION = re.compile(r"(\d+(?:\.\d+)?)([smh]?)")
_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


def safe(text: str) -> str:
    """Replace every character that a terminal would act on with a visible symbol."""
    return _UNSAFE.sub(_visible_symbol, text)


def revealed(text: str) -> str:
    """Do what `safe` does, and also make zero-width characters and carriage returns visible."""
    return re.sub(f"[\r{_ZERO_WIDTH}]", _visible_symbol, safe(text))


def is_invisible(text: str) -> bool:
    """Return whether a text has only white space and the zero-width characters that `revealed` shows."""
    return not re.search(rf"[^\s{_ZERO_WIDTH}]", text)


def escape_unsafe(json_text: str) -> str:
    """Rewrite JSON text with escapes for the characters that `safe` replaces. Its value stays the same."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def _visible_symbol(match: re.Match[str]) -> str:
    code = ord(match[0])
    return chr(_CONTROL_PICTURES + code) if code < ord(" ") else f"<U+{code:04X}>"


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 row" or "2,048 rows"."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {plural or noun + 's'}"


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h {minutes:02}m"
    if minutes:
        return f"{minutes}m {seconds:02}s"
    return f"{seconds}s"


def parse_duration(text: str) -> float:
    """Return the seconds in a time such as 60s, 5m or 1h, or 0 if the text is not one."""
    match = _DURATION.fullmatch(text)
    return float(match[1]) * _SECONDS_PER_UNIT[match[2]] if match else 0
