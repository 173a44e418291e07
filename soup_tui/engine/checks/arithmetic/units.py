"""Units of measure, whose conversion makes a true equation look false: 2 hours * 3 = 360 minutes."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple


class Quantity(NamedTuple):
    """A kind of quantity: its units, each with its spellings, and the usual ratios between them."""

    units: str
    ratios: tuple[int, ...]


_THOUSANDS = (10**3, 10**6, 10**9, 10**12)
_QUANTITIES = (
    Quantity(
        "ms/millisecond s/sec/second/秒 min/minute/分钟 h/hr/hour/小时 day/天 week/wk/周 month year/yr/年 "
        "decade",
        (7, 12, 24, 60, 3600),
    ),
    Quantity(
        "mm/millimeter cm/centimeter/centimetre/厘米 m/meter/metre/米 km/kilometer/kilometre/千米/公里 "
        "inch/inche ft/foot/feet yd/yard mi/mile acre ha/hectare mph kmph/kph",
        (12, 100, 1000),
    ),
    Quantity("mg/milligram g/gram/克 kg/kilogram/千克/公斤 oz/ounce lb/pound ton/tonne/吨", (16, 1000)),
    Quantity(
        "ml/milliliter/毫升 l/liter/litre/升 tsp/teaspoon tbsp/tablespoon cup pint quart gal/gallon", (1000,)
    ),
    Quantity(
        "$/dollar/usd €/euro/eur £/gbp ¥/元/yen/yuan/jpy/cny ₹/rupee/inr "
        "¢/cent/penny/pennie/pence/paise/分 nickel dime/角 quarter",
        (100,),
    ),
    Quantity(
        "bit byte kb/kib/kilobyte mb/mib/megabyte gb/gib/gigabyte tb/terabyte", (8, 2**10, 2**20, 2**30)
    ),
    Quantity("w/watt/wh kw/kilowatt/kwh j/joule kj kcal", (1000,)),
)
# These multiply a number, and may be written on one side alone.
_MULTIPLIERS = {"pair": 2, "dozen": 12, "percent": 100, "hundred": 100, "thousand": 10**3, "lakh": 10**5}
_MULTIPLIERS |= {"million": 10**6, "megapixel": 10**6, "crore": 10**7, "billion": 10**9, "trillion": 10**12}
_MULTIPLIERS |= {
    "mil": 10**6,
    "millione": 10**6,
    "万": 10**4,
    "万元": 10**4,
    "亿": 10**8,
    "亿元": 10**8,
    "千": 10**3,
}
_MEASURES = {
    spelling: (quantity, unit)
    for quantity in _QUANTITIES
    for unit in quantity.units.split()
    for spelling in unit.split("/")
}


def unit_name(word: str) -> str:
    """The form in which units are compared: "Hrs" and "hour" are the same."""
    word = word.lower()
    singular = word.removesuffix("s") if len(word) > 2 and not word.endswith("ss") else word
    return _MEASURES[singular][1] if singular in _MEASURES else singular


def is_measure(word: str) -> bool:
    return _quantity_of(unit_name(word)) is not None


def are_mixed(units: Iterable[str]) -> bool:
    """Whether two of the units measure the same quantity, so that an unstated conversion may be meant."""
    quantities = list(filter(None, map(_quantity_of, set(units))))
    return len(set(quantities)) < len(quantities)


def has_multiplier(units: Iterable[str]) -> bool:
    return any(unit in _MULTIPLIERS for unit in units)


def conversion_factors(left: set[str], right: set[str]) -> set[Fraction]:
    """The factors by which the sides may differ because of the units that only one of them names."""
    ratios = {1}
    for unit in left ^ right:
        if quantity := _quantity_of(unit):
            ratios.update(quantity.ratios)
        elif unit in _MULTIPLIERS:
            ratios.add(_MULTIPLIERS[unit])
    # A word that is not known here may be another language's "million" or "minutes".
    if right - left:
        ratios.update(_THOUSANDS)
    if left and right and left.isdisjoint(right):
        ratios.update((60, 100))
    return {factor for ratio in ratios for factor in (Fraction(ratio), Fraction(1, ratio))}


def _quantity_of(unit: str) -> Quantity | None:
    known = _MEASURES.get(unit.partition("/")[0])
    return known[0] if known else None
