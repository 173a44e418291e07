"""Finds a final answer that surely differs from the row's reference. Whatever is in doubt agrees.

Answers are read as evaluation reads them. They are compared without math-verify, which is too slow for every
row, so an answer with a variable in it is never said to differ.
"""

import re
from typing import NamedTuple

from soup_tui.engine.answers.choices import (
    LETTERS,
    Question,
    chosen_option,
    is_letter,
    option_given_outright,
    options_in,
    read_question,
)
from soup_tui.engine.answers.final_answers import (
    MAX_SEARCHED_CHARACTERS,
    boxed_answers,
    concluding_number,
    marked_answer,
    reference_answer,
)
from soup_tui.engine.answers.label_reading import label_key
from soup_tui.engine.answers.plain_numbers import NUMBER
from soup_tui.engine.answers.short_answers import is_short
from soup_tui.engine.checks.arithmetic.answer_values import surely_differ
from soup_tui.engine.checks.arithmetic.units import are_mixed, unit_name

_MAX_LINE_CHARACTERS = 300
_MAX_PLAIN_REPLY = 1000
# The labels of a set exclude each other. Those in one tuple mean the same.
_LABEL_SETS = (
    (("yes", "true"), ("no", "false")),
    (("positive",), ("negative",), ("neutral",)),
    (("entailment",), ("contradiction",), ("neutral",)),
)
_STATED_LABEL = re.compile(
    r"(?:answer is|answer:|<answer>|\\boxed\{(?:\\text\{)?)\W{0,4}([^<{}\n]+)", re.IGNORECASE
)
_YES_OR_NO_FIRST = re.compile(r"(yes|no)[,.] ", re.IGNORECASE)
_ALTERNATIVES = re.compile(r"(?:\b\w{1,30}+['\"]?(?:, or |, | or |/)['\"]?){1,20}+\w{1,30}+")
_ASKS_FOR_NUMBER = re.compile(r"\d|how m(?:any|uch)|多少", re.IGNORECASE)
_CONCLUSION = re.compile(r"\W*(?:so|therefore|thus|hence|in total|altogether|所以|因此)", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"\n|(?<=[.!]) |(?<=。)")
_PICKS_OPTION = re.compile(r"\W*(?i:(?:so|hence|thus),? )?(?i:option|choice) \W?[A-J]\W*")
# In these, the last number need not be the answer: 2^{32}, x > 2, x = - 3.
_ALGEBRA = re.compile(r"[\\^√]| [<>≤≥] |[=$] ?[-−] \d|\$[^$]*[^\s\d$][^$]*[^\s$]\$(?!\d)")
_ENDS_STATEMENT = re.compile(r"[.!。]\W*\Z|\A[^A-Za-z]*\Z")
_NUMBER_AND_UNIT = re.compile(rf"{NUMBER.pattern}(?: [^\W\d]{{2,20}}\b|[^\W\d]{{1,2}})?")
_WORD_AFTER_NUMBER = re.compile(r"\d ?([^\W\d]{1,20})")
_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
)
_SMALL_NUMBERS += " sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_NUMBER_WORDS = {str(number): word for number, word in enumerate(_SMALL_NUMBERS.split())}
_NUMBER_WORDS |= {f"{tens}0": word for tens, word in enumerate(_TENS.split(), start=2)}


class Disagreement(NamedTuple):
    """The text in which a reply gives its answer, that answer, and the reference's."""

    passage: str
    given: str
    expected: str
    # The reply gives it as its answer, and does not merely end with it.
    is_stated: bool = True


def disagreement(prompt: str, reply: str, reference: str) -> Disagreement | None:
    prompt = prompt[-MAX_SEARCHED_CHARACTERS:]
    reply = reply.rpartition("</think>")[2].strip()[-MAX_SEARCHED_CHARACTERS:]
    reference = reference.strip()[-MAX_SEARCHED_CHARACTERS:]
    if not reply:
        return None
    question = read_question(prompt, reference) if is_short(reference) else None
    # A small number beside options may count them, from 0 or from 1.
    if reference.isdecimal() and len(reference) == 1 and options_in(prompt):
        return None
    if question and (question.options or reference.isupper()):
        return _other_option(reply, question)
    if expected := reference_answer(reference):
        return _other_number(prompt, reply, expected)
    return _other_label(prompt, reply, reference) if is_short(reference) else None


def _other_option(reply: str, question: Question) -> Disagreement | None:
    """Only the last and the first line count, since those between may weigh every option."""
    lines = reply.splitlines()
    for line in (lines[-1], lines[0]):
        option = option_given_outright(line, question.options)
        is_only_a_pick = len(lines) == 1 and is_letter(line)
        if option is None and (is_only_a_pick or _PICKS_OPTION.fullmatch(line)):
            option = chosen_option(line, [])
        if option == question.answer:
            return None
        if option is not None and option < len(question.options or LETTERS):
            return Disagreement(line, LETTERS[option], LETTERS[question.answer])
    return None


def _other_number(prompt: str, reply: str, expected: str) -> Disagreement | None:
    # Several boxes may be the parts of one answer, of which the reference has one.
    if boxes := list(boxed_answers(reply)):
        all_differ = all(surely_differ(box, expected) for box in dict.fromkeys(boxes))
        return _stating(reply, boxes[0], expected) if all_differ else None
    marked = (marked_answer(reply) or "").rstrip("*.!。")
    if marked and surely_differ(marked, expected):
        is_last = not NUMBER.search(reply.rpartition(marked)[2])
        return _stating(reply, marked, expected) if is_last or _lacks(reply, expected) else None

    return _other_conclusion(reply, expected) if marked or _ASKS_FOR_NUMBER.search(prompt) else None


def _other_conclusion(reply: str, expected: str) -> Disagreement | None:
    """The number in a reply's last sentence, if the expected one is nowhere that an answer could be."""
    line = reply.rpartition("\n")[2][-_MAX_LINE_CHARACTERS:]
    sentence = _SENTENCE_BREAK.split(line.rstrip("。"))[-1]
    number = concluding_number(sentence)
    if not number or "```" in reply or not _ENDS_STATEMENT.search(line) or _ALGEBRA.search(line):
        return None
    # Of "2 hours 30 minutes", the last number is only a part.
    if are_mixed(map(unit_name, _WORD_AFTER_NUMBER.findall(sentence))):
        return None
    is_conclusion = bool(_CONCLUSION.match(sentence))
    if is_conclusion:
        is_sure = _lacks(sentence, expected)
    else:
        # A long derivation may end with a remark, and have its answer in a form that is not read here.
        is_sure = len(reply) <= _MAX_PLAIN_REPLY and "\\" not in reply and _lacks(reply, expected)
    return Disagreement(sentence, number[0], expected, is_conclusion) if is_sure else None


def _stating(reply: str, answer: str, expected: str) -> Disagreement:
    """The disagreement of a marked answer. Its passage has the mark too, since the number may recur."""
    before = reply[: reply.rfind(answer)][-_MAX_LINE_CHARACTERS:]
    return Disagreement(_SENTENCE_BREAK.split(before)[-1] + answer, answer, expected)


def _lacks(text: str, expected: str) -> bool:
    """Whether every number of a text, with the word after it, differs from the expected answer."""
    word = _NUMBER_WORDS.get(expected) or _NUMBER_WORDS.get(f"{expected[:-1]}0")
    if word and word in text.lower():
        return False
    pieces = {number[0] for number in _NUMBER_AND_UNIT.finditer(text)}
    return all(surely_differ(piece, expected) for piece in pieces)


def _other_label(prompt: str, reply: str, reference: str) -> Disagreement | None:
    """Labels differ if both are of a well-known set, or of one list of alternatives in the prompt."""
    stated = _STATED_LABEL.findall(reply.splitlines()[-1]) or _YES_OR_NO_FIRST.findall(reply[:5])
    passage = stated[-1] if stated else reply
    if not is_short(passage):
        return None
    given = label_key(passage)
    expected = label_key(reference)
    for labels in _LABEL_SETS:
        matching = [label for label in labels if given in label or expected in label]
        if matching and {given, expected} <= {word for label in matching for word in label}:
            return Disagreement(passage, given, expected) if len(matching) > 1 else None
    for alternatives in _ALTERNATIVES.findall(prompt.lower()):
        if given != expected and {given, expected} <= set(re.findall(r"\w+", alternatives)):
            return Disagreement(passage, given, expected)
    return None
