"""Equations whose numbers are not meant to be computed as they stand, such as ranges and counts of things."""

from fractions import Fraction

from soup_tui.engine.checks.arithmetic.sides import Side
from soup_tui.engine.checks.arithmetic.tokens import Symbol
from soup_tui.engine.checks.arithmetic.units import are_mixed, has_multiplier, is_measure, unit_name

_YEARS = range(1900, 2100)
_CLOCK_HOURS = 12
_WORDS_FOR_MINUS = frozenset({"loss", "deficit", "debt", "short", "shortfall", "decrease", "below", "owed"})


def is_shorthand(left: Side, right: Side, value: Fraction, stated: Fraction) -> bool:
    """Whether an equation is a way of writing something else. Its sides have these two values."""
    # $100 - $120 = $20 loss, which accountants write as ($20).
    spells_minus = right.tokens[0].symbol is Symbol.OPEN or not _WORDS_FOR_MINUS.isdisjoint(right.all_units)
    if stated == -value and spells_minus:
        return True
    # 365 * 24 = 1 year
    if stated == 1 and any(map(is_measure, right.all_units - left.all_units)):
        return True
    # From nine to five: 9-5 = 8 hours
    if unit_name("hour") in right.all_units and left.has(Symbol.MINUS) and stated == _CLOCK_HOURS - value:
        return True
    return _names_equations(left) or _is_pair(left, value, stated) or _has_unlike_terms(left, right)


def _names_equations(left: Side) -> bool:
    """Whether the side begins with the number of an equation, as in (1) - (2)."""
    if len(left.tokens) < 4 or left.tokens[3].symbol is Symbol.OPEN:
        return False
    opening, number, closing = (token.text for token in left.tokens[:3])
    return (opening, closing) == ("(", ")") and len(number) == 1


def _is_pair(left: Side, value: Fraction, stated: Fraction) -> bool:
    """Whether two numbers are a range, a share or a score, as in 1-5 = 10 points or 3/4 = 60 pupils."""
    if len(left.units) != 2:
        return False
    first, second = (token.numbers[0].value for token in left.tokens if token.numbers)
    is_tight = len(left.tokens) == 3 and left.tokens[1].is_tight
    is_dash = left.has(Symbol.MINUS)
    if not is_dash and not left.has(Symbol.SLASH, Symbol.FRACTION):
        return False
    if is_tight and int(first) in _YEARS and second == (first + 1) % 100:
        return True
    if is_dash:
        return value < 0 <= stated and (is_tight or stated != -value)
    return 0 < value < 1 <= stated or (is_tight and stated > 3 * value and 2 * stated >= first)


def _has_unlike_terms(left: Side, right: Side) -> bool:
    """Whether the numbers are not comparable as they stand: 2 cars + 3 bikes = 14 wheels, 50 + 10% = 55."""
    states_conversion = any(map(are_mixed, left.units))
    if are_mixed(left.all_units | right.all_units) and not states_conversion:
        return True
    for side in filter(_is_sum, (left, right)):
        percents = sum(token.symbol is Symbol.PERCENT for token in side.tokens)
        if 0 < percents < len(side.units) or has_multiplier(side.all_units):
            return True
    named = list(filter(None, left.units))
    if not named or not _is_sum(left):
        return False
    # A word that only some terms have may be a variable: 3 + 2 widths = 13.
    is_money = any(token.is_money for token in left.tokens)
    if len(named) < len(left.units) and not right.all_units and not is_money:
        return True
    return not set.intersection(*named, *filter(None, right.units))


def _is_sum(side: Side) -> bool:
    return side.has(Symbol.PLUS, Symbol.MINUS)
