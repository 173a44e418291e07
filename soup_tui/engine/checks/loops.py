"""Detects a reply that repeats the same text over and over.

It works on UTF-8 bytes, so it needs no spaces, and a length means about as much text in any script.
"""

import re
from typing import NamedTuple


class _Threshold(NamedTuple):
    """A loop is at least `repeats` copies in a row, which together have at least `length` bytes."""

    repeats: int
    length: int


# A reply that was still repeating when it was cut off needs less evidence than one that went on to finish.
_AT_CUT = _Threshold(repeats=3, length=60)
_ANYWHERE = _Threshold(repeats=5, length=150)
_MAX_PERIOD = 4000
_PROBE_LENGTH = 16
_MAX_PERIODS_TRIED = 50
_STRIDE = 25

# A list whose items differ only in their numbers is a loop too.
_ITEM_NUMBER = re.compile(r"(?<!\S)\d{1,4}[.)](?= )|^\d{1,4}[.、]", re.MULTILINE)
_CODE_OR_TABLE = re.compile(r"```.*?(?:```|\Z)|^[ \t]{0,8}\|[^\n]*", re.DOTALL | re.MULTILINE)
_LETTER = re.compile(r"[^\W\d_]")
_CODE_PUNCTUATION = re.compile(r"[\[\]{}<>=\\|]")


def has_loop(text: str, *, is_cut_off: bool = False) -> bool:
    """Whether a text loops. Code, tables and rules repeat by nature, so they count only if they never end."""
    if is_cut_off:
        # The cut may fall within a character or an item's number.
        ending = _encoded(text.rstrip("\ufffd"))
        ends = (len(ending), len(ending.rstrip(b"0123456789.) ")))
        if any(_repeated_unit(ending, end, _AT_CUT) for end in ends):
            return True

    prose = _encoded(_CODE_OR_TABLE.sub("", text))
    for end in range(len(prose), _ANYWHERE.length - 1, -_STRIDE):
        unit = _repeated_unit(prose, end, _ANYWHERE).decode(errors="ignore")
        if _LETTER.search(unit) and not _CODE_PUNCTUATION.search(unit):
            return True
    return False


def _encoded(text: str) -> bytes:
    return _ITEM_NUMBER.sub("", text).encode(errors="replace")


def _repeated_unit(text: bytes, end: int, threshold: _Threshold) -> bytes:
    """Two copies of what the text keeps repeating just before `end`, or nothing if it does not loop there."""
    if end < threshold.length:
        return b""
    # Each earlier place where the last few bytes occur gives a possible period.
    probe_start = end - _PROBE_LENGTH
    probe = text[probe_start:end]
    found = probe_start
    for _ in range(_MAX_PERIODS_TRIED):
        found = text.rfind(probe, max(probe_start - _MAX_PERIOD, 0), found + _PROBE_LENGTH - 1)
        period = probe_start - found
        start = end - max(threshold.repeats * period, threshold.length)
        if found < 0 or start < 0:
            break
        if text[start : end - period] == text[start + period : end]:
            return text[end - 2 * period : end]
    return b""
