"""Detects a reply that repeats the same text over and over.

It works on UTF-8 bytes, so it needs no spaces, and a length means about as much text in any script.
"""

import re
from typing import NamedTuple


class _Threshold(NamedTuple):
    """A loop is at least `repeats` copies in a row, which together have at least `length` bytes."""

    repeats: int
    length: int


class Loop(NamedTuple):
    """A piece of text, and how many times in a row it is written."""

    unit: str
    repeats: int


# A reply that was still repeating when it was cut off needs less evidence than one that went on to finish.
_AT_CUT = _Threshold(repeats=3, length=60)
_ANYWHERE = _Threshold(repeats=5, length=150)
_MAX_PERIOD = 4000
_PROBE_LENGTH = 16
_MAX_PERIODS_TRIED = 50
_STRIDE = 25

# A list whose items differ only in their numbers is a loop too. A pattern that starts with a digit is faster.
_ITEM_NUMBER = re.compile(r"\d(?:(?<!\S\d)\d{0,3}[.)](?= )|(?<![^\n]\d)\d{0,3}[.、])")
_CODE_OR_TABLE = re.compile(r"```.*?(?:```|\Z)|^[ \t]{0,8}\|[^\n]*", re.DOTALL | re.MULTILINE)
_LETTER = re.compile(r"[^\W\d_]")
# Where a line, a sentence, a word and a character begin.
_BOUNDARIES = (
    re.compile(rb"(?<![^\n])[^\n]"),
    re.compile(rb"(?<=[.!?] )\S|(?<=\xe3\x80\x82)."),
    re.compile(rb"(?<!\S)\S"),
    re.compile(rb"[^\x80-\xbf]"),
)
_CODE_PUNCTUATION = re.compile(r"[\[\]{}<>=\\|]")


def has_loop(text: str, *, is_cut_off: bool = False) -> bool:
    """Whether a text loops. Code, tables and rules repeat by nature, so they count only if they never end."""
    if is_cut_off:
        # The cut may fall within a character or an item's number.
        ending = _encoded(text.rstrip("\ufffd"))
        ends = (len(ending), len(ending.rstrip(b"0123456789.) ")))
        if any(_repeated_unit(ending, end, _AT_CUT) for end in ends):
            return True

    return find_loop(text) is not None


def find_loop(text: str) -> Loop | None:
    """The last loop in a text's prose, if it has one."""
    if "```" in text or "|" in text:
        text = _CODE_OR_TABLE.sub("", text)
    prose = _encoded(text)
    if len(prose) < _MAX_PERIOD and not _has_frequent_piece(prose):
        return None
    for end in range(len(prose), _ANYWHERE.length - 1, -_STRIDE):
        copies = _repeated_unit(prose, end, _ANYWHERE)
        unit = copies.decode(errors="ignore")
        if _LETTER.search(unit) and not _CODE_PUNCTUATION.search(unit):
            return _whole_loop(prose, end, len(copies) // 2)
    return None


def _has_frequent_piece(text: bytes) -> bool:
    """A quick test: any loop covers one of these probes, and has it in most of its copies."""
    for start in range(0, len(text) - _PROBE_LENGTH + 1, _ANYWHERE.length - _PROBE_LENGTH):
        if text.count(text[start : start + _PROBE_LENGTH]) >= _ANYWHERE.repeats - 1:
            return True
    return False


def _whole_loop(text: bytes, end: int, period: int) -> Loop:
    """Follow a loop in both directions from a place inside it."""
    start = end - period
    while start > 0 and text[start - 1] == text[start - 1 + period]:
        start -= 1
    while end < len(text) and text[end] == text[end - period]:
        end += 1
    # The text before the loop may end as the unit does, so the unit is cut at its most natural boundary.
    boundaries = (pattern.search(text, start, start + period + 1) for pattern in _BOUNDARIES)
    start = next((boundary.start() for boundary in boundaries if boundary), start)
    return Loop(text[start : start + period].decode(errors="ignore"), round((end - start) / period))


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
