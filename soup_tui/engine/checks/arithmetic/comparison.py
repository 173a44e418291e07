"""Decides whether two sides differ however they are read: rounded, converted or grouped informally."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction

from soup_tui.engine.checks.arithmetic.expressions import Grouping, NotComputableError, evaluate
from soup_tui.engine.checks.arithmetic.shorthand import is_shorthand
from soup_tui.engine.checks.arithmetic.sides import Side
from soup_tui.engine.checks.arithmetic.tokens import OPERATORS, Symbol, Token
from soup_tui.engine.checks.arithmetic.units import conversion_factors

# A decimal result may be off by this share, since it often comes from rounded steps or from floats.
_DECIMAL_ERROR = Fraction(1, 1000)
_FLOAT_ERROR = Fraction(1, 10**12)
_NEAR = Fraction(1, 20)
_ROUND_THOUSAND = 1000
_CENT = Fraction(1, 100)


def true_value(left: Side, right: Side) -> Fraction | None:
    """The value of the left side if the right side cannot mean that, and otherwise None."""
    # A lone number may be a label, as in "Day 1 = 3 * 4".
    if not _is_calculation(left.tokens):
        return None
    may_exclaim = right.tokens[-1].symbol is Symbol.FACTORIAL
    try:
        value = evaluate(left.tokens)
        stated = evaluate(right.tokens[:-1] if may_exclaim else right.tokens)
    except NotComputableError:
        return None
    if value == stated or is_shorthand(left, right, value, stated):
        return None

    factors = scale_factors(left, right)
    error = _rounding_error(left.tokens)
    if left.has(Symbol.ROOT) or right.has(Symbol.ROOT):
        error += _FLOAT_ERROR
    readings = {each for tokens in _left_readings(left) for each in possible_values(tokens)}
    candidates = {reading * factor for reading in readings for factor in factors}
    for tokens in _right_readings(right.tokens):
        for result in possible_values(tokens):
            # Among so many candidates, one would often round to a small result by chance.
            near = (each for each in candidates if abs(each - result) <= abs(result) * _NEAR)
            if any(_rounds_to(each, error, result, tokens) for each in (value, *near)):
                return None
    return value


def scale_factors(left: Side, right: Side) -> set[Fraction]:
    """The factors that may give the left side the unit or the percent sign of the right."""
    factors = conversion_factors(left.all_units, right.all_units)
    if left.has(Symbol.PERCENT) or right.has(Symbol.PERCENT):
        factors |= {Fraction(100), _CENT}
    return factors


def _is_calculation(tokens: Sequence[Token]) -> bool:
    numbers = sum(token.symbol is Symbol.NUMBER for token in tokens)
    functions = (Symbol.ROOT, Symbol.FACTORIAL, Symbol.SUPERSCRIPT)
    return numbers > 1 or any(token.symbol in functions for token in tokens)


def _left_readings(side: Side) -> Iterator[Sequence[Token]]:
    """The side, with its first dash both as a minus sign and as punctuation: "Monday 2 - 3 * 4 = 12"."""
    yield side.tokens
    if side.bullet:
        yield [side.bullet, *side.tokens]
    for index, token in enumerate(side.tokens[:2]):
        if (
            token.symbol is Symbol.MINUS
            and len(side.tokens) > index + 2
            and not side.tokens[index + 1].is_tight
        ):
            yield side.tokens[index + 1 :]


def _right_readings(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """The whole side, and each start of it, since a total may run on: "3 * 4 = 12 + 5 = 17"."""
    yield tokens
    for index, token in enumerate(tokens):
        if index and (token.symbol in OPERATORS or token.symbol is Symbol.FACTORIAL):
            yield tokens[:index]


def possible_values(tokens: Sequence[Token]) -> set[Fraction]:
    """The value for each way to group the terms and to read the numerals."""
    meanings = max((len(token.numbers) for token in tokens), default=0)
    values = set()
    for grouping in Grouping if len(tokens) > 3 else [Grouping.STANDARD]:
        for meaning in range(meanings):
            with suppress(NotComputableError):
                values.add(evaluate(tokens, grouping, meaning))
    return values


def _rounding_error(tokens: Sequence[Token]) -> Fraction:
    """The relative error of an expression whose operands look rounded, as 0.33 does and 0.25 does not."""
    error = Fraction(0)
    for token in tokens:
        for value, last_place in token.numbers[:1]:
            if last_place <= _CENT and (value * 20).denominator > 1:
                error += min(last_place / value, 2 * _CENT)
    return error


def _rounds_to(value: Fraction, error: Fraction, result: Fraction, written: Sequence[Token]) -> bool:
    """Whether a value with this relative error may be written as the result, by rounding in any direction."""
    difference = abs(value - result)
    numbers = [token.numbers[0] for token in written if token.numbers]
    first = numbers[0]
    is_scientific = len(numbers) == 3 and first.value < 10 and numbers[1].value == 10
    if len(numbers) > 1 and not is_scientific:
        error += sum(each.last_place / each.value for each in numbers if each.value.denominator > 1)
        return difference <= abs(value) * error

    # A percent sign or a power of ten moves the last place.
    last_place = first.last_place * (abs(result / first.value) if first.value else 1)
    if 0 < first.last_place < 1 and (first.last_place < _FLOAT_ERROR or (last_place and value % last_place)):
        error += _DECIMAL_ERROR
    if difference < last_place + abs(value) * error or not difference:
        return True
    return _is_estimate(value, result)


def _is_estimate(value: Fraction, result: Fraction) -> bool:
    """Whether the result is the nearest round number, as in 1234 * 5678 = 7,000,000."""
    place = 1
    while result and result % (place * 10) == 0:
        place *= 10
    may_be_rounded = place >= _ROUND_THOUSAND or (place > 1 and value.denominator > 1)
    return may_be_rounded and abs(value - result) <= min(Fraction(place, 2), abs(value) * _NEAR)
