"""Finds the equations that a text asserts and whose sides differ."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from soup_tui.engine.checks.arithmetic import assertions
from soup_tui.engine.checks.arithmetic.comparison import true_value
from soup_tui.engine.checks.arithmetic.quick_pass import plainly_true
from soup_tui.engine.checks.arithmetic.sides import Side, left_side, right_side
from soup_tui.engine.checks.arithmetic.tokens import ANNOTATION, Symbol, Token, tokenize

# These bound the time that one text can take.
_MAX_CHARACTERS = 100_000
_MAX_EQUATIONS = 500
_MAX_MISTAKES = 20
_MAX_SIDE_CHARACTERS = 300
_EQUALS = re.compile(rf"{ANNOTATION.pattern}|(?<![=<>!+\-*/:~^%|?])[=＝](?![=>?])")
_STARTS_WITH_NUMBER = re.compile(r"[\s$€£¥₹(\[{*√<−–-]{0,8}(?:\.?\d|[¼-¾⅓-⅞]|\\)")
_MAY_BE_CALCULATION = re.compile(r"\d\D++\d|[!√²³⁰-⁹¼-¾⅓-⅞]|sqrt")
_ENDS_WITH_OPERATOR = re.compile(r"(?<!-)[-+×÷/]\s+\Z")
_LATEX_DELIMITER = re.compile(r"\\left|\\right|\\[()\[\]]|(?<!\\)\$")
_CODE = re.compile(r"```(?!math|latex).*?(?:```|\Z)|`[^`\n]{1,200}`|https?://\S+", re.DOTALL)


class Mistake(NamedTuple):
    """A false equation as it is written, its left side, and the value of that side."""

    equation: str
    expression: str
    value: Fraction


class _FalseEquation(NamedTuple):
    left: Side
    right: Side
    value: Fraction
    is_annotation: bool


def mistakes_in(text: str, prompt: str = "", *, is_reasoning: bool = False) -> list[Mistake]:
    """The mistakes of a reply to `prompt`. Those of reasoning count only after it last doubts itself."""
    if "=" not in text and "＝" not in text:
        return []
    if len(text) > _MAX_CHARACTERS:
        text = text[:_MAX_CHARACTERS].rpartition("\n")[0]
    if "`" in text or "://" in text:
        text = _CODE.sub(lambda code: "`" * len(code[0]), text)
    equations = list(islice(_false_equations(text), _MAX_MISTAKES))
    if not equations:
        return []

    prompt = prompt[-_MAX_CHARACTERS:]
    is_ordinary = assertions.is_ordinary_arithmetic(prompt, text)
    settled_from = assertions.last_doubt(text) if is_reasoning else 0
    mistakes: list[Mistake] = []
    for left, right, value, is_annotation in equations:
        end = right.tokens[-1].end
        equation = text[left.start : end]
        is_own = is_ordinary and not assertions.is_quoted(equation, prompt)
        is_meant = is_annotation or (is_own and assertions.is_asserted(text, left.start, end))
        repeats_annotation = any(f"<<{earlier.equation}>>" in equation for earlier in mistakes)
        if is_meant and left.start >= settled_from and not repeats_annotation:
            mistakes.append(Mistake(equation, _readable(text[left.start : left.end]), value))
    return mistakes


def _readable(expression: str) -> str:
    """The expression on one line, without LaTeX's delimiters."""
    if "\\" in expression:
        expression = _LATEX_DELIMITER.sub("", expression)
    return " ".join(expression.split())


def _false_equations(text: str) -> Iterator[_FalseEquation]:
    signs = list(islice(_EQUALS.finditer(text), _MAX_EQUATIONS))
    if len(signs) == _MAX_EQUATIONS:
        text = text[: signs.pop().start()]
    cleared = plainly_true(text)
    for annotation in signs:
        if annotation[1] and annotation.end(1) not in cleared:
            left = left_side(tokenize(text, *annotation.span(1)))
            right = right_side(tokenize(text, *annotation.span(2)))
            if left and right and (value := true_value(left, right)) is not None:
                yield _FalseEquation(left, right, value, is_annotation=True)

    positions = [-1, *(sign.start() for sign in signs if not sign[1]), len(text)]
    for previous, position, following in zip(positions, positions[1:], positions[2:], strict=False):
        if position in cleared or not _STARTS_WITH_NUMBER.match(text, position + 1):
            continue
        left = _side_before(text, previous + 1, position)
        right = left and right_side(_tokens_after(text, position + 1, following))
        if left and right and (value := true_value(left, right)) is not None:
            yield _FalseEquation(left, right, value, is_annotation=False)


def _side_before(text: str, limit: int, end: int) -> Side | None:
    """The expression before an equals sign or, if that begins its line, at the end of the line above."""
    reach = max(limit, end - _MAX_SIDE_CHARACTERS)
    end = reach + len(text[reach:end].rstrip(" \t\r\n&").removesuffix("\\\\"))
    start = max(text.rfind("\n", reach, end) + 1, reach)
    if not _MAY_BE_CALCULATION.search(text, start, end):
        return None
    tokens = tokenize(text, start, end)
    is_cut = start == reach > limit
    if is_cut or _ENDS_WITH_OPERATOR.search(text, max(start - 8, limit), start):
        return left_side([_unknown(start), *tokens])
    return left_side(tokens, begins_line=start == 0 or start > limit)


def _tokens_after(text: str, start: int, limit: int) -> list[Token]:
    reach = min(limit, start + _MAX_SIDE_CHARACTERS)
    line_end = text.find("\n", start, reach)
    if line_end >= 0:
        return tokenize(text, start, line_end)
    tokens = tokenize(text, start, reach)
    return [*tokens, _unknown(reach)] if reach < limit else tokens


def _unknown(position: int) -> Token:
    """Stands for text that was not read, so that an expression that reaches it is not taken as whole."""
    return Token(Symbol.UNKNOWN, "", position, position, is_tight=False)
