"""Splits a line of prose, Markdown or LaTeX into numbers, operators, brackets and words."""

import re
from dataclasses import dataclass
from enum import StrEnum

from soup_tui.engine.checks.arithmetic.numerals import NUMERAL, Number, read_numeral
from soup_tui.engine.core.words import UNSPACED


class Symbol(StrEnum):
    NUMBER = "number"
    PLUS = "plus"
    MINUS = "minus"
    TIMES = "times"
    DIVIDE = "divide"
    SLASH = "slash"
    POWER = "power"
    SUPERSCRIPT = "superscript"
    PERCENT = "percent"
    FACTORIAL = "factorial"
    FRACTION = "fraction"
    ROOT = "root"
    OPEN = "open"
    CLOSE = "close"
    WORD = "word"
    PUNCTUATION = "punctuation"
    # A variable, a function or a symbol that is not arithmetic. What touches it cannot be computed.
    UNKNOWN = "unknown"


OPERATORS = frozenset({Symbol.PLUS, Symbol.MINUS, Symbol.TIMES, Symbol.DIVIDE, Symbol.SLASH, Symbol.POWER})
OPERAND_STARTS = frozenset({Symbol.NUMBER, Symbol.OPEN, Symbol.FRACTION, Symbol.ROOT})
OPERAND_ENDS = frozenset({Symbol.NUMBER, Symbol.CLOSE, Symbol.PERCENT, Symbol.FACTORIAL, Symbol.SUPERSCRIPT})
CURRENCIES = "$€£¥₹₩₽"
# GSM8K's calculator annotation, such as <<3*4=12>>.
ANNOTATION = re.compile(r"<<([^<>=\n]{1,200})=([^<>=\n]{1,80})>>")

_BEFORE_NUMBER = rf"(?= ?\(?[{CURRENCIES}]?\.?\d)"
_LETTERS = rf"[^\W\d_²³¹⁰-⁹¼-¾⅓-⅞{UNSPACED}]++"
# The first pattern that matches wins. Layout, such as spaces, bold type and \boxed, is skipped.
_PATTERNS = {
    Symbol.NUMBER: rf"(?:\\?[{CURRENCIES}] ?)?(?:{ANNOTATION.pattern} ?[{CURRENCIES}]?)?"
    rf"(?P<numeral>{NUMERAL})",
    Symbol.POWER: r"\^(?!\{?\\circ)|(?<=[\d)])\*\*(?=[\d(])|(?<=[\d)] )\*\*(?= [\d(])",
    "layout": r"\s++|\*\*|\\(?:left|right|[Bb]igg?[lr]?|displaystyle|boxed|mathbf|textbf)\b|\\[,;:! ()\[\]]"
    rf"|\\?[{CURRENCIES}]|(?<!\S)&(?=\s*+\Z)|~(?![\d$])|{ANNOTATION.pattern}",
    Symbol.PLUS: rf"[+＋]|\bplus{_BEFORE_NUMBER}",
    Symbol.MINUS: rf"[-−–－](?![->])|\bminus{_BEFORE_NUMBER}",
    Symbol.TIMES: r"\\?\*|[×✕·⋅∙∗＊]|\\(?:times|cdot)(?![a-z])"
    rf"|(?:(?<=\s)[xX]|(?<=[\d)%])[xX](?!\()|\b(?:times|multiplied by)|(?<=% )of){_BEFORE_NUMBER}",
    Symbol.DIVIDE: rf"÷|\\div(?![a-z])|\bdivided by{_BEFORE_NUMBER}",
    Symbol.WORD: rf"/ ?{_LETTERS}"  # The "/hour" of a rate.
    r"|(?<= )\([^\W\d]{3}[^\d()=+*^\\]{0,40}\)"  # A remark, as in "5 (apples)".
    r"|\\(?:text|mathrm|mbox) ?\{[^{}\d]*+\}"
    r"|(?:[cmk]m|ft)(?:\^[23]|[²³])|\^\\circ|\^\{\\circ\}|[°¢]"
    rf"|{_LETTERS}(?:['’-]{_LETTERS})*+|[{UNSPACED}]++",
    Symbol.SLASH: r"[/⁄∕](?!-\s)",
    Symbol.SUPERSCRIPT: r"⁻?[⁰¹²³⁴-⁹]++",
    Symbol.PERCENT: r"\\?[%％]",
    Symbol.FACTORIAL: r"(?<=[\d)])!(?![!=])",
    Symbol.FRACTION: r"\\[dt]?frac(?=\{)",
    Symbol.ROOT: r"√|\\sqrt(?=\{)",
    # (2,3) is a point, and not a decimal in brackets.
    Symbol.OPEN: r"[(\[{（](?!-?\d++,\d++[)\]])",
    Symbol.CLOSE: r"[)\]}）]",
    Symbol.PUNCTUATION: r"(?<![\s.])\.(?![.\d])|(?<!\.)\.\Z"  # Not the dots of "1 + ... + 9" or "2 . 3".
    r"|(?<!\d )(?:(?<!\d):|:(?!\d))"  # Not the colon of a time, a ratio or a division.
    r"|(?<!\d )!|[,;?\"“”«»。，；：！？、•—|]|\\\\|\\q?quad|</?(?!su[bp])[a-z]{1,10}>",
    Symbol.UNKNOWN: r"\\[A-Za-z]++|.",
}
_TOKEN = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()), re.DOTALL)


@dataclass(slots=True)
class Token:
    """A piece of a text. `is_tight` says that no space comes before it.

    A number has the values that it may mean.
    """

    symbol: Symbol
    text: str
    start: int
    end: int
    is_tight: bool
    numbers: tuple[Number, ...] = ()

    @property
    def is_money(self) -> bool:
        return self.text.lstrip("\\").startswith(tuple(CURRENCIES))


def tokenize(text: str, start: int, end: int) -> list[Token]:
    tokens = []
    is_tight = True
    for match in _TOKEN.finditer(text, start, end):
        if match.lastgroup == "layout":
            is_tight = is_tight and not match[0].isspace()
            continue
        symbol = Symbol(match.lastgroup or Symbol.UNKNOWN)
        numbers = read_numeral(match["numeral"]) if symbol is Symbol.NUMBER else ()
        if symbol is Symbol.NUMBER and not numbers:
            symbol = Symbol.UNKNOWN
        tokens.append(Token(symbol, match[0], match.start(), match.end(), is_tight, numbers))
        is_tight = True
    return tokens
