"""Finds the final answer of a worked solution, and says whether two answers are equal.

Plain numbers are compared here. Anything else goes to math-verify, whose own search for an answer does not
know GSM8K's marks, takes the text between two prices for LaTeX, and needs a space before a number.
"""

import re
from fractions import Fraction

from soup_tui.engine.metrics.answers.math_process import are_equivalent

# The answer comes last, so a long reply is searched only this far from its end.
_MAX_SEARCHED_CHARACTERS = 20_000
_MAX_ANSWER_CHARACTERS = 300
_DECIMAL_PLACES = 6

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_MARKS = (
    re.compile(r"<answer>\s*([^<]{1,300})</answer>"),
    # A Markdown heading such as "#### 2. Add them" is not GSM8K's mark.
    re.compile(r"#### *(?!\d+[.):] +\S)([-−$€£\\(]{0,3}\.?\d.*)"),
    re.compile(
        r"(?:(?i:\banswer)[* ]{0,3}(?:is\b:?|:|=)|^A:(?=.*\s*\Z)|答案[是为為：:]|答えは)[\s*：:]{0,8}(.+)",
        re.MULTILINE,
    ),
)
_NUMBER = re.compile(
    r"(?P<minus>(?<![A-Za-z\d)])[-−])?[$€£¥₹]?(?<![\d.])"
    r"(?:(?P<grouped>\d{1,3}(?:(?:,\d{3})+|(?:[ \u00a0\u202f]\d{3})+)(?!\d)(?:\.\d+)?)"
    r"|(?P<plain>\d+(?:[.,]\d+)?|\.\d+))"
    r"(?:/(?P<denominator>[1-9]\d*))?(?P<percent> ?(?:\\?%|percent))?"
)
_NOTATION = re.compile(r"\\[A-Za-z]|[\^√π]|sqrt|\{,\}")
_ARITHMETIC = re.compile(r"\d\)? ?[-+*×÷] ?\(?\d|\d / \d|\d \d+/\d")
_ALTERNATIVES = re.compile(r"\d\S{0,2} or \S?\d")
_UNIT = re.compile(r"(?: [^\W\d]{2,}){0,2}")
_LATEX_COMMAND = re.compile(r"\\(?:text\w*|begin|end|mathrm)\{[^{}]*\}|\\[A-Za-z]+|sqrt|sin|cos|tan|log")
_WORD = re.compile(r"[^\W\d_]{3,}|[^\W\d_\x00-\u03ff]")
_MATH_DELIMITER = re.compile(r"(?<!\\)\$.+\$|\\[(\[]")
_SURROUNDINGS = " \t\r\n*.!。"


def reference_answer(reference: str) -> str | None:
    """The mathematical answer that a reference marks as final, or that it consists of."""
    boxed = _last_box(reference)
    if boxed:
        return boxed
    answer = (_marked_answer(reference) or reference).strip(_SURROUNDINGS)
    if len(answer) > _MAX_ANSWER_CHARACTERS or "\n" in answer:
        return None
    number = _NUMBER.match(answer)
    if number and _UNIT.fullmatch(answer, number.end()):
        return number[0]
    has_math = any(map(str.isdigit, answer)) or _NOTATION.search(answer)
    has_words = _WORD.search(_LATEX_COMMAND.sub(" ", answer))
    return answer if has_math and not has_words else None


def has_answer(reply: str, expected: str) -> bool | None:
    """Whether a reply's final answer equals the expected one. None if that takes too long to decide."""
    reply = reply[-_MAX_SEARCHED_CHARACTERS:]
    boxed = _last_box(reply)
    marked = boxed or _marked_answer(reply)
    answer = (marked or reply).strip(_SURROUNDINGS)
    if answer == expected:
        return True

    expected_number = _NUMBER.fullmatch(expected)
    if expected_number and not marked:
        # Notation in the working does not matter if the last line with a number has none.
        last_line = next(filter(_NUMBER.search, reversed(answer.splitlines())), "")
        if not _NOTATION.search(last_line):
            numbers = list(_NUMBER.finditer(last_line))
            return bool(numbers) and _are_equal(numbers[-1], expected_number)
    elif expected_number and not _NOTATION.search(answer):
        result = answer.rpartition("=")[2]
        number = _NUMBER.fullmatch(result.strip()) if boxed else _NUMBER.search(result)
        if _ALTERNATIVES.search(result):
            return False
        if number and not _ARITHMETIC.search(result):
            return _are_equal(number, expected_number)

    is_formula = boxed or reference_answer(answer) == answer
    return are_equivalent(_as_latex(expected), _as_latex(answer) if is_formula else reply)


def _last_box(text: str) -> str | None:
    """What is in the last \\boxed{}, if that is closed."""
    starts = [box.end() for box in _BOX.finditer(text)]
    if not starts:
        return None
    start = starts[-1]
    depth = 1
    for offset, character in enumerate(text[start : start + _MAX_ANSWER_CHARACTERS]):
        depth += (character == "{") - (character == "}")
        if not depth:
            return text[start : start + offset].strip()
    return None


def _marked_answer(text: str) -> str | None:
    """What follows the last of the strongest kind of mark, if that has any mathematics."""
    for mark in _MARKS:
        for answer in reversed(mark.findall(text)):
            if _NUMBER.search(answer) or _NOTATION.search(answer):
                return str(answer)
    return None


def _as_latex(formula: str) -> str:
    return formula if _MATH_DELIMITER.search(formula) else rf"\boxed{{{formula}}}"


def _are_equal(first: re.Match[str], second: re.Match[str]) -> bool:
    return bool(_readings(first) & _readings(second))


def _readings(number: re.Match[str]) -> set[Fraction]:
    """The values that a number may mean: 25% is the answer 25, and also 0.25."""
    if len(number[0]) > _MAX_ANSWER_CHARACTERS:
        return set()
    digits = (
        re.sub(r"[,\s]", "", number["grouped"]) if number["grouped"] else number["plain"].replace(",", ".")
    )
    value = Fraction(digits) / int(number["denominator"] or 1)
    if number["minus"]:
        value = -value
    values = [value, value / 100] if number["percent"] else [value]
    # 0.333333 is 1/3, but rounding must not make all small numbers equal.
    return {round(each, _DECIMAL_PLACES) if abs(each) > 0.001 else each for each in values}
