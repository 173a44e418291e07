"""What a word beside a number means: its unit, a variable, or an operation that is written out."""

import re
from collections.abc import Sequence

from soup_tui.engine.checks.arithmetic.tokens import OPERATORS, Symbol, Token
from soup_tui.engine.checks.arithmetic.units import is_measure
from soup_tui.engine.core.words import UNSPACED

_SHARES = r"hal(?:f|ves)|thirds?|fourths?|fifths?|sixths?|eighths?|tenths?"
_FUNCTIONS = r"sqrt|root|log|ln|exp|sin|cos|tan|mod|modulo|abs|floor|ceil|gcd|lcm|hcf|xor|choose|power|sigma"
_LABELS = r"day|week|month|year|step|page|chapter|level|grade|round|line|row|equation|eq"
_CHANGES_PREVIOUS_NUMBER = re.compile(
    rf"\b(?:{_SHARES}|{_FUNCTIONS}|squared|cubed|doubled|tripled|halved|twice|factorial|pi|plus|minus|divided"
    r"|multiplied|[ap]m|o['’]clock|base|negative)\Z|[的倍折成半加减乘除又]|分之"
)
_CHANGES_NEXT_NUMBER = re.compile(
    rf"(?:\b(?:{_SHARES}|{_FUNCTIONS}|twice|thrice|double|triple|times|plus|minus|negative|than|over|less|off"
    r"|(?:divided|multiplied|divide|multiply) by|mal|fois|por|entre)"
    rf"|(?<!per )(?<!each )(?<!a )\b(?:{_LABELS})"
    rf"|(?:\b(?:{_SHARES}|{_FUNCTIONS}|quarters?|percent|squares?|cubes?|average|mean|value|inverse|reciprocal"
    r"|digits?|remainder|derivative|out)|[\d%)]) of"
    r"|[\d%)] (?:to|in|by|or|and|from|de|von)|[的倍加减乘除以去上负第]|分之|根号)\Z"
)
_PHRASE_TOKENS = 2
_RATIO_WORDS = ("out of", "of", "in", "to", "over", "by", "or")
_NOT_UNITS = re.compile(
    r"and|so|then|is|are|was|were|if|but|or|because|since|thus|gives|which|that|total|each"
)
# An unspaced script has a unit and the rest of its clause in one token.
_MAX_UNSPACED_UNIT = 4
_ONE_LETTER_WORDS = frozenset("aIàèéивску")
_ONE_LETTER_UNITS = frozenset("mgshL")
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
_MARKUP = re.compile(r"\\\w+ ?\{|[/(){}]")


def plain_words(token: Token) -> str:
    """The token in lower case, without the brackets, slash or \\text{} around it."""
    return _MARKUP.sub("", token.text).strip().lower()


def is_unit(word: Token) -> bool:
    """Whether a word can be the unit of a number within an expression, as in "5 cars + 3"."""
    text = plain_words(word)
    if _UNSPACED_LETTER.match(text):
        return len(text) <= _MAX_UNSPACED_UNIT and not changes_previous_number(word)
    return not (_is_letter(word) or _NOT_UNITS.fullmatch(text) or changes_previous_number(word))


def changes_previous_number(word: Token, *, has_word_after: bool = False) -> bool:
    """Whether a word makes the number before it something else: 3 x, 2ab, 5k, 2nd, 4 squared, 2 pm."""
    text = plain_words(word)
    if _CHANGES_PREVIOUS_NUMBER.search(text):
        return True
    if _UNSPACED_LETTER.match(text) or not word.text.isalpha():
        return False
    if word.is_tight:
        return _is_letter(word) or not is_measure(text)
    is_word = has_word_after and word.text in _ONE_LETTER_WORDS
    return _is_letter(word) and not is_word and word.text not in _ONE_LETTER_UNITS


def join_numbers(between: Sequence[Token]) -> bool:
    """Whether the words between two numbers make one value of them: 3 out of 4, 2 hours and 30 minutes."""
    phrase = " ".join(map(plain_words, between))
    return phrase in _RATIO_WORDS or is_measure(phrase.removesuffix(" and"))


def is_divisor(word: Token, number: Token) -> bool:
    """Whether a slash and a word divide the number before them, as in 12/x, and are no rate, as in $5/box."""
    text = plain_words(word)
    return word.text[0] == "/" and (len(text) == 1 or not (number.is_money or is_measure(text)))


def changes_next_number(before: Sequence[Token], first: Token) -> bool:
    """Whether the word before an expression takes hold of it: log2 + 1, half of 10 + 2, on day 1 * 2."""
    word = before[-1]
    is_function = first.is_tight and word.text.isalpha() and not _UNSPACED_LETTER.match(word.text)
    if is_function or (_is_letter(word) and word.text not in _ONE_LETTER_WORDS):
        return True
    earlier = before[-2] if len(before) > 1 else None
    if earlier and earlier.symbol is Symbol.NUMBER and is_measure(word.text):  # 5 feet 3 inches + 2
        return True
    if earlier and earlier.symbol in OPERATORS and len(before) > 2:  # Rs 500 + Rs 300 * 2
        return True
    phrase = " ".join(plain_words(token) or token.text for token in before[-_PHRASE_TOKENS:])
    return bool(_CHANGES_NEXT_NUMBER.search(phrase))


def _is_letter(word: Token) -> bool:
    text = word.text if word.text[0] == "/" else plain_words(word)
    return len(text) == 1 and text.isalpha() and not _UNSPACED_LETTER.match(text)
