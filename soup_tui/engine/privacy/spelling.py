"""Undoes the escapes, look-alike characters and disguises that would hide a value from a search."""

import html
import re
import string
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from soup_tui.engine.privacy.hits import Hit

_SPACES = "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_HYPHENS = "\u2010\u2011\ufe63"
_FULL_WIDTH_OFFSET = 0xFEE0
# The zeros of full-width, Arabic, Persian, Devanagari, Bengali and Thai digits.
_ZEROS = "\uff10\u0660\u06f0\u0966\u09e6\u0e50"
_PLAIN_CHARACTERS = {
    **dict.fromkeys(map(ord, _SPACES), " "),
    **dict.fromkeys(map(ord, _HYPHENS), "-"),
    **{ord(each) + _FULL_WIDTH_OFFSET: each for each in string.ascii_letters + "()+-.@_"},
    **{ord(zero) + digit: str(digit) for zero in _ZEROS for digit in range(10)},
}
_LOOK_ALIKE = re.compile(f"[{''.join(map(chr, _PLAIN_CHARACTERS))}]")
# Longer dashes also stand between words, which they must not join.
_DASH_IN_NUMBER = re.compile(r"[\u2012-\u2015\u2212\u30fc](?:(?<=\d.)(?=\d)|(?<=\d .)(?= \d))")
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]+")
_ESCAPE = re.compile(
    # JSON within JSON doubles the backslash. LaTeX's \text{ is no tab.
    r"\\(?P<escape>\\{0,3}+(?:u[0-9a-fA-F]{4}|[nrt](?![a-z]{0,12}\{)|[@_.](?=\w)))"
    r"|%(?P<percent>2540|[2-7][0-9A-Fa-f]|[C-Ec-e][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,2})"
    r"|&(?P<entity>#\d{2,5}|#[xX][0-9a-fA-F]{2,4}|commat|period|nbsp);"
)
_BRACKETED_WORD = re.compile(r"[\[({<] ?(at|dot|@|\.) ?[\])}>] ?(?=\w)", re.IGNORECASE)

# The start and end of a piece of text, and its plain spelling.
_Change = tuple[int, int, str]


def _escapes(text: str) -> Iterator[_Change]:
    for match in _ESCAPE.finditer(text):
        if match["percent"]:
            with suppress(UnicodeDecodeError):
                yield *match.span(), unquote(match[0].replace("%2540", "%40"), errors="strict")
        elif match["entity"]:
            yield *match.span(), html.unescape(match[0])
        else:
            escaped = match["escape"].lstrip("\\")
            if escaped[0] == "u":
                yield *match.span(), chr(int(escaped[1:], 16))
            else:
                yield *match.span(), "\n" if escaped.isalpha() else escaped


def _without_look_alikes(text: str) -> str:
    """The text with ASCII spaces, hyphens and digits. Its length stays the same."""
    if _LOOK_ALIKE.search(text):
        text = text.translate(_PLAIN_CHARACTERS)
    return _DASH_IN_NUMBER.sub("-", text)


def _bracketed_words(text: str) -> Iterator[_Change]:
    """The "[at]" and "(dot)" with which people keep their address from scrapers."""
    for match in _BRACKETED_WORD.finditer(text):
        start, end = match.span()
        if text[start - 1 : start] == " " and text[start - 2 : start - 1].isalnum():
            start -= 1
        yield start, end, "@" if match[1].lower() in ("at", "@") else "."


class _OffsetMap:
    """Maps the offsets of a text to those that it had before some changes."""

    def __init__(self) -> None:
        self._new = array("q", [0])
        self._old = array("q", [0])

    def add(self, start: int, end: int, new_length: int) -> None:
        new_start = self._new[-1] + start - self._old[-1]
        self._new.append(new_start + new_length)
        self._old.append(end)

    def original(self, offset: int) -> int:
        index = bisect_right(self._new, offset) - 1
        return self._old[index] + offset - self._new[index]


class PlainText:
    """A text in its plain spelling, whose hits can be traced back to the original."""

    __slots__ = ("_maps", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self._maps: list[_OffsetMap] = []
        if "\\" in text or "%" in text or "&" in text:
            self._apply(_escapes(text))
        if not self.text.isascii():
            self._apply((*match.span(), "") for match in _INVISIBLE.finditer(self.text))
            self.text = _without_look_alikes(self.text)
        if "(" in text or "[" in text or "{" in text or "<" in text:
            self._apply(_bracketed_words(self.text))

    def _apply(self, changes: Iterator[_Change]) -> None:
        offsets = _OffsetMap()
        pieces: list[str] = []
        position = 0
        for start, end, plain in changes:
            start = max(start, position)
            pieces += (self.text[position:start], plain)
            offsets.add(start, end, len(plain))
            position = end
        if pieces:
            self.text = "".join(pieces) + self.text[position:]
            self._maps.append(offsets)

    def in_original(self, hit: Hit) -> Hit:
        for offsets in reversed(self._maps):
            hit = hit._replace(start=offsets.original(hit.start), end=offsets.original(hit.end))
        return hit
