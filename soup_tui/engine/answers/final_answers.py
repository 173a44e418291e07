"""Finds the final answer of a worked solution, and says whether two answers are equal.

Plain numbers are compared here. Anything else goes to math-verify, whose own search for an answer does not
know GSM8K's marks, takes the text between two prices for LaTeX, and needs a space before a number.
"""

import re
from collections.abc import Iterator

from soup_tui.engine.answers.math_process import are_equivalent
from soup_tui.engine.answers.plain_numbers import NUMBER, are_equal

# The answer comes last, so a long reply is searched only this far from its end.
MAX_SEARCHED_CHARACTERS = 20_000
_MAX_ANSWER_CHARACTERS = 300

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_TAGGED = re.compile(r"<answer>([^<]{1,300})</answer>")
# A Markdown heading such as "#### 2. Add them" is not GSM8K's mark.
_AFTER_HASHES = re.compile(r"#### *+(?!\d++[.):] +\S)([-−$€£\\(]{0,3}\.?\d.*)")
# "Answer:", "the answer is", or "A:" on the last line, and then the rest of that clause.
_STATED = re.compile(
    r"(?:(?i:\banswer)[* ]{0,3}(?:is\b:?|:|=)|^A:(?=.*+\s*+\Z)|答案[是为為：:]|答えは)[\s*：:]{0,8}"
    r"(.+?)(?=[.!]\**\s|[,;] [a-z]{2}|[。，]|$)",
    re.MULTILINE,
)
_BOLD = re.compile(r"\*\*([^*]{1,60})\*\*(?!:)")
_NOTATION = re.compile(r"\\[A-Za-z]|[\^√π]|sqrt|\{,\}")
_ARITHMETIC = re.compile(r"\d\)? ?[-+*×÷] ?\(?\d|\d / \d|\d \d+/\d")
_ALTERNATIVES = re.compile(r"\d\S{0,2} or \S?\d")
_UNIT = re.compile(r"(?: [^\W\d]{2,}){0,2}")
_LATEX_COMMAND = re.compile(r"\\(?:text\w*|begin|end|mathrm)\{[^{}]*\}|\\[A-Za-z]+|sqrt|sin|cos|tan|log")
_WORD = re.compile(r"[^\W\d_]{3,}|[^\W\d_\x00-\u03ff]")
_MATH_DELIMITER = re.compile(r"(?<!\\)\$.+\$|\\[(\[]")
# Dates, times, versions and codes have digits but are not formulas.
_IDENTIFIER = re.compile(r"[\w.:/#-]+|\+?[\d.:/() -]+")
_SURROUNDINGS = " \t\r\n*.!。"


def reference_answer(reference: str) -> str | None:
    """The mathematical answer that a reference marks as final, or that it consists of."""
    boxed = _last_box(reference)
    if boxed:
        return boxed
    answer = _stripped(marked_answer(reference) or reference)
    if len(answer) > _MAX_ANSWER_CHARACTERS or "\n" in answer:
        return None
    number = NUMBER.match(answer)
    if number and _UNIT.fullmatch(answer, number.end()):
        return number[0]
    has_digits = any(map(str.isdigit, answer))
    has_math = _NOTATION.search(answer) or (has_digits and not _IDENTIFIER.fullmatch(answer))
    has_words = _WORD.search(_LATEX_COMMAND.sub(" ", answer))
    return answer if has_math and not has_words else None


def has_answer(reply: str, expected: str) -> bool | None:
    """Whether a reply's final answer equals the expected one. None if that takes too long to decide."""
    reply = reply[-MAX_SEARCHED_CHARACTERS:]
    boxed = _last_box(reply)
    marked = boxed or marked_answer(reply)
    answer = _stripped(marked or reply)
    if answer == expected:
        return True

    expected_number = NUMBER.fullmatch(expected)
    if expected_number and not marked:
        # Notation in the working does not matter if the last line with a number has none.
        last_line = next(filter(NUMBER.search, reversed(answer.splitlines())), "")
        if not _NOTATION.search(last_line):
            number = concluding_number(last_line)
            return number is not None and are_equal(number, expected_number)
    elif expected_number and not _NOTATION.search(answer):
        result = answer.rpartition("=")[2]
        number = NUMBER.fullmatch(result.strip()) if boxed else NUMBER.search(result)
        if _ALTERNATIVES.search(result):
            return False
        if number and not _ARITHMETIC.search(result):
            return are_equal(number, expected_number)

    is_formula = boxed or reference_answer(answer) == answer
    return are_equivalent(_as_latex(expected), _as_latex(answer) if is_formula else reply)


def boxed_answers(text: str) -> Iterator[str]:
    """What is in each \\boxed{}, from the last to the first. One that is not closed is empty."""
    for box in reversed(list(_BOX.finditer(text))):
        yield _up_to_closing_brace(text[box.end() : box.end() + _MAX_ANSWER_CHARACTERS])


def _last_box(text: str) -> str:
    return next(boxed_answers(text), "")


def _up_to_closing_brace(text: str) -> str:
    depth = 1
    for offset, character in enumerate(text):
        depth += (character == "{") - (character == "}")
        if not depth:
            return text[:offset].strip()
    return ""


def marked_answer(text: str) -> str | None:
    """What the last of the strongest kind of mark gives as the answer, if that has any mathematics."""
    for mark in (_TAGGED, _AFTER_HASHES, _STATED):
        for found in reversed(list(mark.finditer(text))):
            answer = found[1].strip()
            if not NUMBER.search(answer) and not _NOTATION.search(answer):
                continue
            # "Answer:" may also open the whole solution, as in "Answer: She has 16 eggs. Then ...".
            may_be_working = mark is _STATED and (_WORD.match(answer) or _ARITHMETIC.search(answer))
            if not may_be_working or not NUMBER.search(text, found.end()):
                return answer
    return None


def concluding_number(line: str) -> re.Match[str] | None:
    """The last number in bold or, if there is none, the last number. A bold "Step 3:" is a heading."""
    in_bold = " ; ".join(text for text in _BOLD.findall(line) if not text.endswith(":"))
    numbers = list(NUMBER.finditer(in_bold)) or list(NUMBER.finditer(line))
    return numbers[-1] if numbers else None


def _stripped(answer: str) -> str:
    """The answer without the punctuation around it. The point of .5 is part of it."""
    return answer.rstrip(_SURROUNDINGS).lstrip(_SURROUNDINGS.replace(".", ""))


def _as_latex(formula: str) -> str:
    return formula if _MATH_DELIMITER.search(formula) else rf"\boxed{{{formula}}}"
