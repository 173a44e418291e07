"""Splits text into normalised words, including scripts that are written without spaces."""

import re
import unicodedata

# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces, so each character is a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_UNSPACED = re.compile(f"([{UNSPACED}])")
# The last four characters are the only white space beyond ASCII that NFKC leaves.
_NEEDS_SPACING = re.compile(f"[{UNSPACED}\x85\u1680\u2028\u2029]")
_NEEDS_LITERAL_SPACING = re.compile(f"[{UNSPACED}\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")


def spaced(text: str) -> str:
    """Return the text NFKC-normalised and case-folded, with ASCII white space between all its words."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return _separated(text) if _NEEDS_SPACING.search(text) else text


def spaced_literally(text: str) -> str:
    """Do what `spaced` does, but keep letter case, and characters such as "²" that NFKC would replace."""
    text = unicodedata.normalize("NFC", text)
    return _separated(text) if _NEEDS_LITERAL_SPACING.search(text) else text


def literal_lines(text: str) -> str:
    """Return the text with its letter case and indentation, but no other variation in white space."""
    lines = filter(str.strip, unicodedata.normalize("NFC", text).strip().splitlines())
    return "\n".join(line[: -len(line.lstrip())] + " ".join(line.split()) for line in lines)


def _separated(text: str) -> str:
    return " ".join(_UNSPACED.sub(r" \1 ", text).split())


def words(text: str) -> list[str]:
    return (text.lower() if text.isascii() else spaced(text)).split()
