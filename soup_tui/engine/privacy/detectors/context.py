"""What the detectors share: reading the words around a candidate, and telling a typed-out sequence."""

import re
import string
from functools import cache

# How many characters before a candidate are searched for a cue word.
CUE_WINDOW = 40
_CELL_PADDING = 20
_MAX_TABLE_CHARACTERS = 10_000
_MAX_HEAD_CHARACTERS = 500
_MAX_HEADING_CHARACTERS = 25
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


def column_heading(text: str, start: int) -> str:
    """The heading of the column in which a cell starts, in a Markdown table or in CSV. It may be empty."""
    delimiter = before(text, start, _CELL_PADDING).rstrip(' "')[-1:]
    if not delimiter or delimiter not in "|,;\t":
        return ""
    reach = max(start - _MAX_TABLE_CHARACTERS, 0)
    line_start = text.rfind("\n", reach, start) + 1
    paragraph_start = text.rfind("\n\n", reach, start) + 1
    if not line_start or (reach and not paragraph_start):
        return ""
    column = text.count(delimiter, line_start, start)
    # A sentence or a code fence may come before the table's first line.
    for line in text[paragraph_start : min(paragraph_start + _MAX_HEAD_CHARACTERS, line_start)].splitlines():
        cells = line.split(delimiter)
        if len(cells) > column and _LETTER.search(cells[column]):
            return cells[column] if len(cells[column].strip()) <= _MAX_HEADING_CHARACTERS else ""
    return ""


def has_sequence(value: str, length: int) -> bool:
    """Whether a value has this many characters in a row that count up or down, as in 123456 or abcdef."""
    return bool(_sequence_pattern(length).search(value.lower()))


@cache
def _sequence_pattern(length: int) -> re.Pattern[str]:
    runs = (each[start : start + length] for each in _SEQUENCES for start in range(len(each) - length + 1))
    return re.compile("|".join(runs))
