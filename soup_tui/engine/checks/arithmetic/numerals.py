"""The values of a numeral, which depend on whether its writer uses a decimal point or a decimal comma."""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

VULGAR_FRACTIONS = "¼½¾⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
# This takes in lists, versions and codes too, so that no piece of one is read as a number.
NUMERAL = (
    rf"0x[\dA-Fa-f]++|(?:\d++ ?)?[{VULGAR_FRACTIONS}]"
    r"|\d++(?: (?:and )?\d{1,2}/\d{1,2}(?![\d.,]?\d)| ?\\[dt]?frac\{\d\}\{\d\d?\})"
    r"|(?:\d{1,3}(?:(?:[ \u00a0\u202f'’]|\\,|\\ |, )\d{3}(?!\d))++|\d++|(?<![\w.)])(?=\.\d))"
    r"(?:(?:[.,]|\{,\}|,\\!)\d++)*+(?:[eE][-+]?\d{1,2}(?!\w))?"
)
# A comma between digits that does not group thousands.
DECIMAL_COMMA = re.compile(r"\d,(?!\d{3}(?!\d))\d")
_MIXED = re.compile(r"(\d+)(?: and | ?\\[dt]?frac\{| )(\d+)(?:/|\}\{)(\d+)\}?")
_GROUPING = re.compile(r"[ \u00a0\u202f'’]|\\[, !]|[{}]")
# India groups digits as 1,00,000.
_WITH_POINT = re.compile(r"(?P<whole>[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|[1-9]\d*|0|)(?:\.(?P<decimals>\d+))?")
_WITH_COMMA = re.compile(r"(?P<whole>[1-9]\d{0,2}(?:\.\d{3})+|[1-9]\d*|0)(?:,(?P<decimals>\d+))?")
_MAX_CHARACTERS = 80


class Number(NamedTuple):
    """A value, and the place value of the last digit that was written, which is 0 for a fraction."""

    value: Fraction
    last_place: Fraction


@lru_cache(maxsize=4096)
def read_numeral(text: str) -> tuple[Number, ...]:
    """What a numeral may mean, likeliest first: 1,250 is also one and a quarter. 1.2.3 and 0x1F are none."""
    if len(text) > _MAX_CHARACTERS or ", " in text:
        return ()
    if text[-1] in VULGAR_FRACTIONS:
        part = Fraction(unicodedata.numeric(text[-1])).limit_denominator(8)
        return (Number(int(text[:-1] or 0) + part, Fraction(0)),)
    if mixed := _MIXED.fullmatch(text):
        whole, numerator, denominator = map(int, mixed.groups())
        if numerator >= denominator:
            return ()
        # 3\frac{1}{2} is sometimes a product.
        part = Fraction(numerator, denominator)
        values = [whole + part, whole * part] if "frac" in text else [whole + part]
        return tuple(Number(value, Fraction(0)) for value in values)

    text = unicodedata.normalize("NFKC", text)
    mantissa, _, exponent = _GROUPING.sub("", text).lower().partition("e")
    numbers = []
    for parts in filter(None, (_WITH_POINT.fullmatch(mantissa), _WITH_COMMA.fullmatch(mantissa))):
        decimals = parts["decimals"] or ""
        digits = parts["whole"].replace(",", "").replace(".", "") + decimals
        last_place = Fraction(10) ** (int(exponent or 0) - len(decimals))
        numbers.append(Number(int(digits) * last_place, last_place))
    return tuple(dict.fromkeys(numbers))
