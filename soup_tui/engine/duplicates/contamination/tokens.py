"""Splits text into words for decontamination, and reads the operators and signs between them.

Case, punctuation and spacing are ignored, and so is the notation of an operator, which may be ASCII, Unicode
or LaTeX.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from soup_tui.engine.core.words import UNSPACED

Phrase = tuple[str, ...]

# Accents and vowel signs, which are parts of words although `\w` leaves them out.
_MARKS = "\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
# A number is a word of its own, so that "3x" and "3 x" are the same.
_WORD = re.compile(rf"[0-9]+|[{UNSPACED}]|(?:[^\W0-9_{UNSPACED}]+|[{_MARKS}])+")
_NUMBER = re.compile("([0-9]+)")
_BLANK_PUNCTUATION = {code: code if chr(code).isalnum() else ord(" ") for code in range(128)}

_LATEX_OPERATORS = {
    **dict.fromkeys(("times", "cdot", "ast"), "*"),
    **dict.fromkeys(("le", "leq", "leqslant"), "≤"),
    **dict.fromkeys(("ge", "geq", "geqslant"), "≥"),
    **dict.fromkeys(("ne", "neq"), "≠"),
    "div": "/",
    "lt": "<",
    "gt": ">",
    "pm": "±",
    "sqrt": "√",
    "cup": "∪",
    "cap": "∩",
}
_LATEX_LAYOUT = "left|right|[dt]?frac|text(?:bf|it|rm)?|math(?:bf|it|rm|bb|cal)|displaystyle|q?quad|[lc]?dots"
_LATEX_COMMAND = re.compile(rf"\\({'|'.join(_LATEX_OPERATORS)}|{_LATEX_LAYOUT})(?![a-zA-Z])")

_SPELLINGS = str.maketrans("−–‐‒×·⋅∗÷⁄∕", "----****///")
# Two hyphens are a dash, two stars are bold type, and "}{" is the bar of a LaTeX fraction.
_DIGRAPHS = {"--": "", "**": "", "}{": "/", "<=": "≤", ">=": "≥", "!=": "≠", "+/-": "±"}
_OPERATOR = re.compile("[-+*/^=<>≤≥≠±√∪∩∧∨¬⊃≡]")
# A minus that touches what follows it, and is no hyphen of the word before it.
_SIGN = re.compile(r"(?<![a-zA-Z0-9-])-[({$\\.]{0,3}\Z")
# Every letter but the words "a" and "I", which may follow a bullet.
_VARIABLES = "bcdefghjklmnopqrstuvwxyz"

# Han and kana take about two characters to say what a word does, and Thai and its neighbours about four.
_FIRST_KANA = "\u3040"
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")


class Operators(NamedTuple):
    """The operators in front of a word, and whether they make it negative."""

    symbols: str
    is_negative: bool

    def contradict(self, other: "Operators") -> bool:
        """Whether the two differ in meaning. A symbol that only one side has may be a hyphen or a bullet."""
        if self.symbols == other.symbols:
            return False
        return bool(self.symbols and other.symbols) or self.is_negative or other.is_negative


_NO_OPERATORS = Operators("", is_negative=False)


class Tokens:
    """The words of a text, and the way back from them to the text."""

    def __init__(self, text: str) -> None:
        self._text = _normalise(text)
        self._original = text if len(text) == len(self._text) else self._text
        self._spans = [match.span() for match in _WORD.finditer(self._text)]
        self.words: Phrase = tuple(self._text[start:end].casefold() for start, end in self._spans)

    def operators_before(self, index: int) -> Operators:
        start = self._spans[index - 1][1] if index else 0
        end = self._spans[index][0]
        gap = self._text[start:end]
        if gap == " ":
            return _NO_OPERATORS
        gap = gap.translate(_SPELLINGS)
        word = self.words[index]
        if gap == "**" and word.isdigit():
            return Operators("^", is_negative=False)
        is_operand = word.isdigit() or (len(word) == 1 and word in _VARIABLES)
        previous_character = self._text[start - 1] if index else ""
        is_negative = is_operand and _SIGN.search(previous_character + gap) is not None
        for digraph, symbol in _DIGRAPHS.items():
            gap = gap.replace(digraph, symbol)
        return Operators("".join(_OPERATOR.findall(gap)), is_negative)

    def text_between(self, start: int, end: int) -> str:
        """The text of the words from `start` up to `end`."""
        return self._original[self._spans[start][0] : self._spans[end - 1][1]]


def _normalise(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    return _LATEX_COMMAND.sub(_as_symbol, text) if "\\" in text else text


def _as_symbol(command: re.Match[str]) -> str:
    """Replaces a LaTeX command with text of the same length, so that offsets stay valid."""
    return _LATEX_OPERATORS.get(command[1], "").ljust(len(command[0]))


def spaced_words(text: str) -> str:
    """The words of a text with white space between them, in any case. It is far quicker than Tokens."""
    text = _normalise(text)
    if text.isascii():
        return " ".join(_NUMBER.split(text.translate(_BLANK_PUNCTUATION)))
    return " ".join(_WORD.findall(text))


def words_of(text: str) -> Phrase:
    return tuple(spaced_words(text).casefold().split())


def length_in_words(words: Sequence[str]) -> float:
    """How much a phrase says, in a measure that is comparable between scripts."""
    return sum(map(_weight, words))


def _weight(word: str) -> float:
    if not _UNSPACED_CHARACTER.match(word):
        return 1
    return 0.5 if word >= _FIRST_KANA else 0.25


def ngrams(words: Phrase, size: int) -> Iterator[Phrase]:
    return zip(*(words[shift:] for shift in range(size)), strict=False)
