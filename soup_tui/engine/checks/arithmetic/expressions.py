"""Computes the exact value of an arithmetic expression, within bounds on the size of its numbers."""

import math
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from fractions import Fraction

from soup_tui.engine.checks.arithmetic.tokens import OPERAND_STARTS, OPERATORS, Symbol, Token

_MAX_BITS = 1000
_MAX_FACTORIAL = 50
_ROOT_SCALE = 10**30
_SUM, _PRODUCT, _POWER = 2, 4, 20


class NotComputableError(ValueError):
    """The tokens are not an expression, or its value is undefined or too large."""


class Grouping(Enum):
    """The ways in which people group terms without brackets."""

    STANDARD = auto()
    # 100 - 20+30 is 50.
    BY_SPACING = auto()
    # 10*9/2*3 is 15.
    SLASH_AFTER_PRODUCTS = auto()
    # 10+20/2 is 15, and √9+16 is 5.
    SLASH_LAST = auto()
    # 10/1/2 is 20.
    SLASH_FIRST = auto()


def evaluate(tokens: Sequence[Token], grouping: Grouping = Grouping.STANDARD, meaning: int = 0) -> Fraction:
    """The value of the tokens. `meaning` picks among the values of an ambiguous numeral."""
    parser = _Parser(tokens, grouping, meaning)
    try:
        value = parser.expression()
    except (ZeroDivisionError, IndexError):
        raise NotComputableError from None
    if parser.position < len(tokens):
        raise NotComputableError
    return value


class _Parser:
    """A precedence-climbing parser that computes as it reads."""

    def __init__(self, tokens: Sequence[Token], grouping: Grouping, meaning: int) -> None:
        self._tokens = tokens
        self._grouping = grouping
        self._meaning = meaning
        self.position = 0

    def expression(self, minimum_precedence: int = 0) -> Fraction:
        value = self._operand()
        while self.position < len(self._tokens):
            token = self._tokens[self.position]
            if token.symbol in OPERAND_STARTS and self._is_implied_product(token):
                if minimum_precedence > _PRODUCT:
                    break
                value = _apply(Symbol.TIMES, value, self.expression(_PRODUCT + 1))
                continue
            if token.symbol not in OPERATORS:
                break
            precedence = self._precedence(token)
            if precedence < minimum_precedence:
                break
            self.position += 1
            is_fraction = token.symbol is Symbol.SLASH and self._grouping is Grouping.SLASH_FIRST
            groups_from_right = token.symbol is Symbol.POWER or is_fraction
            value = _apply(token.symbol, value, self.expression(precedence + (not groups_from_right)))
        return value

    def _is_implied_product(self, token: Token) -> bool:
        """Whether the token follows an operand as in 2(3 + 4), (2)(3) or 2√9."""
        previous = self._tokens[self.position - 1]
        is_after_bracket = previous.symbol is Symbol.CLOSE and previous.text != "}"
        return token.is_tight and (is_after_bracket or token.symbol in (Symbol.OPEN, Symbol.ROOT))

    def _precedence(self, operator: Token) -> int:
        if operator.symbol is Symbol.POWER:
            return _POWER
        precedence = _SUM if operator.symbol in (Symbol.PLUS, Symbol.MINUS) else _PRODUCT
        if self._grouping is Grouping.BY_SPACING:
            return precedence + _PRODUCT * operator.is_tight
        if operator.symbol is not Symbol.SLASH:
            return precedence
        if self._grouping is Grouping.SLASH_AFTER_PRODUCTS:
            return _PRODUCT - 1
        if self._grouping is Grouping.SLASH_LAST:
            return _SUM - 1
        return _PRODUCT + (operator.is_tight or self._grouping is Grouping.SLASH_FIRST)

    def _operand(self) -> Fraction:
        if self._accept(Symbol.MINUS):
            return -self.expression(_POWER)
        value = self._atom()
        while True:
            if self._accept(Symbol.PERCENT):
                value /= 100
            elif self._accept(Symbol.FACTORIAL):
                value = _factorial(value)
            elif exponent := self._accept(Symbol.SUPERSCRIPT):
                digits = unicodedata.normalize("NFKC", exponent.text).replace("−", "-")
                value = _power(value, Fraction(digits))
            else:
                return value

    def _atom(self) -> Fraction:
        if number := self._accept(Symbol.NUMBER):
            return number.numbers[min(self._meaning, len(number.numbers) - 1)].value
        if self._accept(Symbol.FRACTION):
            return _apply(Symbol.DIVIDE, self._atom(), self._atom())
        if self._accept(Symbol.ROOT):
            return _square_root(self.expression() if self._grouping is Grouping.SLASH_LAST else self._atom())
        if self._accept(Symbol.OPEN):
            value = self.expression()
            if self._accept(Symbol.CLOSE):
                return value
        raise NotComputableError

    def _accept(self, symbol: Symbol) -> Token | None:
        if self.position == len(self._tokens) or self._tokens[self.position].symbol is not symbol:
            return None
        self.position += 1
        return self._tokens[self.position - 1]


def _apply(operator: Symbol, left: Fraction, right: Fraction) -> Fraction:
    if _bits(left) + _bits(right) > _MAX_BITS:
        raise NotComputableError
    match operator:
        case Symbol.PLUS:
            return left + right
        case Symbol.MINUS:
            return left - right
        case Symbol.TIMES:
            return left * right
        case Symbol.POWER:
            return _power(left, right)
    return left / right


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1 or _bits(base) * abs(exponent) > _MAX_BITS:
        raise NotComputableError
    return base**exponent.numerator


def _factorial(value: Fraction) -> Fraction:
    if value.denominator != 1 or not 0 <= value <= _MAX_FACTORIAL:
        raise NotComputableError
    return Fraction(math.factorial(value.numerator))


def _square_root(value: Fraction) -> Fraction:
    """The root, which is exact if it is rational and otherwise has 30 decimals."""
    if value < 0:
        raise NotComputableError
    scaled = value.numerator * value.denominator * _ROOT_SCALE**2
    return Fraction(math.isqrt(scaled), value.denominator * _ROOT_SCALE)


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
