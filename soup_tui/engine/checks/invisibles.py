"""Removes control and zero-width characters, except where a script needs them or a text is about them."""

import re
from collections.abc import Iterable

import regex

from soup_tui.engine.checks.broken_latex import broken_latex, with_latex_restored

MAYBE_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f\u200b-\u200d\ufeff]")
_CONTROL_BYTES = bytes([*range(9), *range(11, 32), 127])
_LINE_ENDS = re.compile("\r\n?|(?<=\\S)[\x0b\x0c](?=\\S)")
_ALWAYS_JUNK = re.compile("\x1b\\[[0-9;]{0,40}[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f\ufeff]")
_ZERO_WIDTH = re.compile("[\u200b-\u200d]+")
# Joiners shape the letters of scripts other than these, and make one emoji of several.
_USES_JOINERS = regex.compile(
    r"(?V1)[[\p{L}\p{M}]--[\p{Latin}\p{Greek}\p{Cyrillic}\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\u0300-\u036f]]|[\p{Extended_Pictographic}\p{Emoji_Modifier}]"
)
# In these scripts, a zero-width space separates words.
_USES_ZERO_WIDTH_SPACE = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
# Text that speaks of such characters, or a format whose lines have to end in CRLF.
_ABOUT_INVISIBLES = re.compile(
    r"\b(?:crlf|carriage returns?|line[- ]endings?|ansi|escape (?:codes?|sequences?)|zero[- ]width"
    r"|(?:control|invisible|non-?printable|non-?printing) char\w*|byte[- ]order mark)\b"
    r"|HTTP/1\.[01][^\r\n]{0,40}\r\n|BEGIN:V[A-Z]+\r\n|Content-Type: [^\r\n]{1,200}\r\n",
    re.IGNORECASE,
)
# An escape code in a string that is printed or assigned, or any such character as a literal of its own.
_INVISIBLE_IN_CODE = re.compile(
    r"""(?:\b(?:echo(?: -\w+)?|printf|puts|print)|[(=+,]|<<) ?[f$]?["'][^"'\n\x1b]{0,200}\x1b\["""
    "|[(=,\\[] ?([\"'])[\x00-\x08\x0b-\x1f\x7f\u200b-\u200d\ufeff]\n?\\1"
)


def has_invisibles(text: str) -> bool:
    """A quick test that holds for every text that `without_invisibles` changes."""
    if "\t" in text and broken_latex(text):
        return True
    if text.isascii():
        raw = text.encode()
        return len(raw.translate(None, _CONTROL_BYTES)) < len(raw)
    return bool(MAYBE_INVISIBLE.search(text))


def are_about_invisibles(texts: Iterable[str]) -> bool:
    return any(_ABOUT_INVISIBLES.search(text) or _INVISIBLE_IN_CODE.search(text) for text in texts)


def without_invisibles(text: str) -> str:
    """The text with LF line ends, its LaTeX restored, and no control or needless zero-width characters."""
    if not has_invisibles(text):
        return text
    text = _ALWAYS_JUNK.sub("", _LINE_ENDS.sub("\n", with_latex_restored(text)))
    # What has been removed may have stood between a tab and the rest of its command.
    return with_latex_restored(_ZERO_WIDTH.sub(_needed_zero_width, text))


def _needed_zero_width(run: re.Match[str]) -> str:
    """Those characters of a zero-width run that the script or emoji around it needs."""
    before = run.string[max(run.start() - 1, 0) : run.start()]
    after = run.string[run.end() : run.end() + 1]
    separates_words = _USES_ZERO_WIDTH_SPACE.match(before) and _USES_ZERO_WIDTH_SPACE.match(after)
    joins_letters = _USES_JOINERS.match(before) or (_USES_JOINERS.match(after) and after.isalpha())
    kept = run[0]
    if not separates_words:
        kept = kept.replace("\u200b", "")
    if not joins_letters:
        kept = kept.replace("\u200c", "").replace("\u200d", "")
    return kept
