"""Cuts out the arithmetic on each side of an equals sign, unless it is only a part of something larger."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from soup_tui.engine.checks.arithmetic import words
from soup_tui.engine.checks.arithmetic.tokens import (
    OPERAND_ENDS,
    OPERAND_STARTS,
    OPERATORS,
    Symbol,
    Token,
)
from soup_tui.engine.checks.arithmetic.units import unit_name

_MAX_TOKENS = 80
_MAX_UNIT_WORDS = 4
# More words than this before an equals sign are a clause, and what is equal may be the whole sentence.
_MAX_WORDS_BEFORE_EQUALS = 2


class Side(NamedTuple):
    """An expression without its words, and the units that those words give each of its numbers.

    `bullet` is a dash that begins the line, and that may be a minus sign instead.
    """

    tokens: list[Token]
    units: list[set[str]]
    start: int
    end: int
    bullet: Token | None = None

    @property
    def all_units(self) -> set[str]:
        return set().union(*self.units)

    def has(self, *symbols: Symbol) -> bool:
        return any(token.symbol in symbols for token in self.tokens)


def left_side(tokens: Sequence[Token], *, begins_line: bool = False) -> Side | None:
    """The expression that ends the tokens."""
    start = len(tokens)
    depth = 0
    while start:
        token = tokens[start - 1]
        if token.symbol is Symbol.WORD:
            unit_length = _unit_length(tokens, start)
            if not unit_length:
                break
            start -= unit_length
            continue
        depth += (token.symbol is Symbol.CLOSE) - (token.symbol is Symbol.OPEN)
        if token.symbol in (Symbol.PUNCTUATION, Symbol.UNKNOWN) or depth < 0:
            break
        start -= 1
    if start == len(tokens):
        return None
    if begins_line and not start and len(tokens) > 1 and tokens[0].text in "-*" and not tokens[1].is_tight:
        return _side(tokens[1:], bullet=tokens[0])
    return _side(tokens[start:]) if _begins_expression(tokens[:start], tokens[start]) else None


def right_side(tokens: Sequence[Token]) -> Side | None:
    """The expression that begins the tokens, with the words after it."""
    end = 0
    depth = 0
    while end < len(tokens):
        token = tokens[end]
        depth += (token.symbol is Symbol.OPEN) - (token.symbol is Symbol.CLOSE)
        if token.symbol is Symbol.UNKNOWN:
            return None
        if token.symbol is Symbol.PUNCTUATION or depth < 0:
            break
        if token.symbol is not Symbol.WORD:
            end += 1
            continue
        start = end
        while end < len(tokens) and tokens[end].symbol is Symbol.WORD:
            end += 1
        if not start or words.changes_previous_number(token, has_word_after=end > start + 1):
            return None
        if words.is_divisor(token, tokens[start - 1]):
            return None
        following = tokens[end].symbol if end < len(tokens) else None
        if following is Symbol.NUMBER and words.join_numbers(tokens[start:end]):
            return None
        if following not in OPERATORS and not (following is Symbol.CLOSE and depth):
            return _side(tokens[: min(end, start + _MAX_UNIT_WORDS)])
        if _unit_length(tokens, end) != end - start:
            return None
    return _side(tokens[:end])


def _unit_length(tokens: Sequence[Token], end: int) -> int:
    """How many words before `end` are the unit of a number within an expression, as in "5 red cars + 3"."""
    if end < len(tokens) and tokens[end].symbol in OPERAND_STARTS:
        return 0
    start = end
    while start and tokens[start - 1].symbol is Symbol.WORD:
        start -= 1
    if not start or tokens[start - 1].symbol not in OPERAND_ENDS:
        return 0
    unit = tokens[start:end]
    if words.is_divisor(unit[0], tokens[start - 1]):
        return 0
    maximum = _MAX_UNIT_WORDS if end < len(tokens) else _MAX_WORDS_BEFORE_EQUALS
    length = sum(word.text != "per" and word.text[0] != "/" for word in unit)
    return len(unit) if length <= maximum and all(map(words.is_unit, unit)) else 0


def _begins_expression(before: Sequence[Token], first: Token) -> bool:
    """Whether the tokens before the first of an expression leave it whole."""
    if first.symbol not in OPERAND_STARTS and first.symbol is not Symbol.MINUS:
        return False
    if not before:
        return True
    previous = before[-1]
    if previous.symbol is Symbol.OPEN:
        # A whole equation may be in brackets, but not in those of a term: 100 + (100 * 0.1 = 110.
        return len(before) == 1 or (not previous.is_tight and before[-2].symbol not in OPERATORS)
    if previous.symbol is Symbol.WORD:
        return not (first.symbol is Symbol.MINUS or words.changes_next_number(before, first))
    return previous.symbol is not Symbol.UNKNOWN


def _side(tokens: Sequence[Token], bullet: Token | None = None) -> Side | None:
    # The exponent in "5 cm^2" is the unit's.
    for word, following in pairwise(tokens):
        if word.symbol is Symbol.WORD and following.symbol in (Symbol.POWER, Symbol.SUPERSCRIPT):
            return None
    units: list[set[str]] = []
    for token in tokens:
        if token.symbol is Symbol.NUMBER:
            units.append({unit_name(token.text.lstrip("\\")[0])} if token.is_money else set())
        elif token.symbol is Symbol.WORD and units:
            units[-1].update(map(unit_name, words.plain_words(token).split()))
    if not units or len(tokens) > _MAX_TOKENS:
        return None
    arithmetic = [token for token in tokens if token.symbol is not Symbol.WORD]
    return Side(arithmetic, units, tokens[0].start, tokens[-1].end, bullet)
