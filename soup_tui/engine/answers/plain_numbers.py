"""Numbers as people write them, such as -$1,200.50, 2,5, 3/4 or 25%."""

import re
from fractions import Fraction

NUMBER = re.compile(
    r"(?P<minus>(?<![A-Za-z\d)])[-−])?[$€£¥₹]?(?<![\d.])"
    r"(?:(?P<grouped>\d{1,3}(?:(?:,\d{3})+|(?:[ \u00a0\u202f]\d{3})+)(?!\d)(?:\.\d+)?)"
    r"|(?P<plain>\d+(?:[.,]\d+)?|\.\d+))"
    r"(?:[eE](?P<exponent>[-+]?\d{1,3})(?!\w))?"
    r"(?:/(?P<denominator>[1-9]\d*))?(?P<percent> ?(?:\\?%|percent))?"
    r"(?: (?P<magnitude>thousand|million|billion|trillion)\b)?"
)
_MAGNITUDES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MAX_CHARACTERS = 300
_DECIMAL_PLACES = 6


def are_equal(first: re.Match[str], second: re.Match[str]) -> bool:
    """Whether two matches of NUMBER can mean the same value."""
    return bool(_readings(first) & _readings(second))


def _readings(number: re.Match[str]) -> set[Fraction]:
    """The values that a number may mean: 25% is the answer 25, and also 0.25.

    A question may ask in millions.
    """
    if len(number[0]) > _MAX_CHARACTERS:
        return set()
    digits = (
        re.sub(r"[,\s]", "", number["grouped"]) if number["grouped"] else number["plain"].replace(",", ".")
    )
    value = Fraction(digits) / int(number["denominator"] or 1)
    value *= Fraction(10) ** int(number["exponent"] or 0)
    if number["minus"]:
        value = -value
    values = [value, value / 100] if number["percent"] else [value]
    if number["magnitude"]:
        values.append(value * _MAGNITUDES[number["magnitude"]])
    # 0.333333 is 1/3, but rounding must not make all small numbers equal.
    return {round(each, _DECIMAL_PLACES) if abs(each) > 0.001 else each for each in values}
