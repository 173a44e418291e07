"""Finds the long runs of digits in a text, and decides whether each is a card, an SSN or a phone number."""

import re
from collections.abc import Iterator
from itertools import chain

from soup_tui.engine.privacy.detectors.accounts import as_card, as_ssn
from soup_tui.engine.privacy.detectors.context import before
from soup_tui.engine.privacy.detectors.phones import AMERICAN_PHONE, LOOSE_PHONE, as_phone, has_phone_cue
from soup_tui.engine.privacy.hits import Hit

# Only a bracket that the number both opens and closes is part of it, so that a redaction leaves code whole.
_NUMBER = re.compile(
    r"(?=[\d+(])(?<![\w+])(?=(?:[+ ().-]{0,3}+\d){7})(?:\+ ?)?(?:\(\+?\d{1,5}\)|\d)"
    r"(?:[ .-]?(?:\(\d{1,5}\)|\d)){2,24}+(?: ?(?:x|ext\.? ?)\d{1,5})?(?!\w)",
    re.ASCII,
)
# "phone=" and "phone = " assign a value, and "3 = " ends a calculation.
_ARITHMETIC_BEFORE = re.compile(
    r"(?:(?:[$€£¥/×÷^]|(?<!\*)\*|(?<![A-Za-z_\]])(?<![A-Za-z_\]] )=|<<|[\d)] ?[+-]) ?|\d\.|\b0,)\Z"
)
_ARITHMETIC_AFTER = re.compile(r" ?(?:\*(?!\*|\s*\Z)|[=×÷%^]|>>|[+/] ?\(?\d+\b(?![ (-]\(?\d))|\.\d")
# Its plus sign is an operator, if a space follows it or an operand precedes it.
_ADDEND = re.compile(r"\+ ?\d+(?:\.\d+)?")
_OPERAND = re.compile(r"[\d)] ?\Z")
_OPERATOR_WINDOW = 5


def find_numbers(text: str) -> Iterator[Hit]:
    # Adjacent numbers match as one long one, so American phone numbers are also sought separately.
    american_spans = (match.span() for match in AMERICAN_PHONE.finditer(text))
    for start, end in dict.fromkeys(chain(_number_spans(text), american_spans)):
        if hit := _classify(text, start, end):
            yield hit
    if "/" in text or " - " in text:
        for match in LOOSE_PHONE.finditer(text):
            is_announced = match[0].startswith("+") or has_phone_cue(text, match.start())
            if is_announced and (hit := as_phone(text, match.start(), match[0])):
                yield hit


def _number_spans(text: str) -> Iterator[tuple[int, int]]:
    """Each run of digits, without a whole phone number that starts it, as in "415-552-2671 10 times"."""
    for match in _NUMBER.finditer(text):
        start, end = match.span()
        phone = AMERICAN_PHONE.match(text, start)
        yield (phone.end() + 1, end) if phone and phone.end() < end else (start, end)


def _classify(text: str, start: int, end: int) -> Hit | None:
    number = text[start:end]
    if number.removesuffix(".0").isdecimal():
        number = number.removesuffix(".0")  # pandas turns whole numbers into floats.
    follows_operator = bool(_ARITHMETIC_BEFORE.search(before(text, start, _OPERATOR_WINDOW)))
    is_addend = _ADDEND.fullmatch(number) and (number[1] == " " or _OPERAND.search(before(text, start, 2)))
    is_arithmetic = follows_operator or bool(is_addend) or bool(_ARITHMETIC_AFTER.match(text, end))
    if card := as_card(text, start, number, is_arithmetic=follows_operator):
        return card
    if ssn := as_ssn(text, start, number, is_arithmetic=is_arithmetic):
        return ssn
    return None if is_arithmetic else as_phone(text, start, number)
