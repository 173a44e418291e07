"""Compares two final answers that are numbers or arithmetic, such as 0.5 and \\frac{1}{2}."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from soup_tui.engine.checks.arithmetic.comparison import possible_values, scale_factors
from soup_tui.engine.checks.arithmetic.numerals import DECIMAL_COMMA
from soup_tui.engine.checks.arithmetic.sides import Side, right_side
from soup_tui.engine.checks.arithmetic.tokens import Symbol, tokenize
from soup_tui.engine.checks.arithmetic.units import are_mixed

_MAX_CHARACTERS = 200
_FLOAT_ERROR = Fraction(1, 10**12)
# 1,2 and (3,100) may be lists.
_LIST = re.compile(rf"{DECIMAL_COMMA.pattern}|[(\[].*,")
_PROSE = (Symbol.WORD, Symbol.PUNCTUATION)


class _Answer(NamedTuple):
    """`precision` is how far the answer may be from the truth, because it has been cut to some decimals."""

    side: Side
    values: set[Fraction]
    precision: Fraction


def surely_differ(first_text: str, second_text: str) -> bool:
    """Whether both texts are values, and neither is the other one rounded or in another unit."""
    first = _read(first_text)
    second = _read(second_text)
    if not first or not second or are_mixed(first.side.all_units | second.side.all_units):
        return False
    for factor in scale_factors(first.side, second.side):
        allowed = max(first.precision * factor, second.precision)
        for first_value in first.values:
            for second_value in second.values:
                difference = abs(first_value * factor - second_value)
                is_rounded = difference < allowed and first.precision != second.precision
                if is_rounded or difference <= abs(second_value) * _FLOAT_ERROR:
                    return False
    return True


@lru_cache(maxsize=1024)
def _read(text: str) -> _Answer | None:
    """The answer, if it is one value with nothing but words after it. Of "x = 3" that is the 3."""
    if len(text) > _MAX_CHARACTERS or _LIST.search(text) or text.count("=") > 1:
        return None
    text = text.rpartition("=")[2]
    tokens = tokenize(text, 0, len(text))
    side = right_side(tokens)
    if not side or any(token.start >= side.end and token.symbol not in _PROSE for token in tokens):
        return None
    values = possible_values(side.tokens)
    if not values:
        return None
    first = next(token.numbers[0] for token in side.tokens if token.numbers)
    has_decimals = first.last_place < 1 and first.value.denominator > 1
    precision = first.last_place * max(map(abs, values)) / first.value if has_decimals else Fraction(0)
    return _Answer(side, values, precision)
