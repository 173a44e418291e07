"""What the detectors share: reading the words around a candidate, and telling a typed-out sequence."""

import re
import string
from functools import cache

# How many characters before a candidate are searched for a cue word.
CUE_WINDOW = 40
_LETTER = re.compile(r"[^\W\d_]")
_WORD_START = r"(?:(?<![A-Za-z\\])|(?<=[a-z])(?=[A-Z]))"
_WORD_END = r"(?![a-z]|(?<=[A-Z])[A-Z](?![a-z]))"
_SEQUENCES = (
    "01234567890",
    "09876543210",
    string.ascii_lowercase,
    "qwertyuiop",
    "a1b2c3d4e5f6g7h8i9",
    "abc123def456",
)


def cue(words: str) -> re.Pattern[str]:
    """A pattern for any of these words, also as a part of a name such as phone_number or homePhone."""
    return re.compile(f"{_WORD_START}(?i:{words}){_WORD_END}")


def before(text: str, start: int, characters: int = CUE_WINDOW) -> str:
    return text[max(start - characters, 0) : start]


def words_before(text: str, start: int) -> str:
    """The text in which to look for cue words. It is empty amid a table of numbers, which saves searches."""
    context = before(text, start)
    return context if _LETTER.search(context) else ""


def has_sequence(value: str, length: int) -> bool:
    """Whether a value has this many characters in a row that count up or down, as in 123456 or abcdef."""
    return bool(_sequence_pattern(length).search(value.lower()))


@cache
def _sequence_pattern(length: int) -> re.Pattern[str]:
    runs = (each[start : start + length] for each in _SEQUENCES for start in range(len(each) - length + 1))
    return re.compile("|".join(runs))
