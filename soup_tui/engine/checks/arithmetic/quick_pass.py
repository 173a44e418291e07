"""Clears the equations that are plainly true, which are most of them, without the cost of parsing them."""

import math
import re

_NUMBER = r"\$?(?:\d{1,12}+(?:,\d{3}){0,4}+(?:\.\d{1,20}+)?+|\.\d{1,20}+)"
_UNIT = r"(?:[ /][A-Za-z]{2,20}+){0,3}+"
_FLAT_EQUATION = re.compile(
    rf"(?<![\d.,])(?=[\d$.])(?P<left>{_NUMBER}(?:{_UNIT} ?[-+*/x×–] ?{_NUMBER}){{1,8}}+){_UNIT} ?(?P<sign>=)"
    rf"(?= ?\$?(?:<<[^<>]{{1,200}}+>>)?(?P<right>{_NUMBER}))"
)
_STEP = re.compile(r"(^|[-+*/x×–]) ?\$?([\d.][\d.,]*)")


def plainly_true(text: str) -> set[int]:
    """The positions of the equals signs of true equations that have no brackets, such as 3 * 4 + 1 = 13."""
    return {
        equation.start("sign")
        for equation in _FLAT_EQUATION.finditer(text)
        if math.isclose(_value(equation["left"]), _value(equation["right"]), rel_tol=1e-15)
    }


def _value(expression: str) -> float:
    terms: list[float] = []
    for operator, digits in _STEP.findall(expression):
        number = float(digits.replace(",", ""))
        if operator in ("", "+"):
            terms.append(number)
        elif operator in "-–":
            terms.append(-number)
        elif operator == "/":
            terms[-1] = terms[-1] / number if number else math.nan
        else:
            terms[-1] *= number
    return sum(terms)
