"""Reads the lettered options of a multiple-choice question, and the option that a reply picks."""

import re
from string import ascii_uppercase
from typing import NamedTuple

from soup_tui.engine.answers.label_reading import LabelReader, label_key
from soup_tui.engine.answers.short_answers import unwrapped

LETTERS = ascii_uppercase[:10]

_OPTION_MARK = re.compile(
    r"(?<!\S)(?:[(\[（]([A-Ja-j])[)\]）][.:]?"  # (A)
    r"|([A-Ja-j])(?:[.:](?=\s)|[)）、．：])"  # A. text, or A)
    r"|([A-J])\.(?![A-Z]\.))"  # A.text, but not A.D.
)
_ALONE = re.compile(r"[(\[（]?([A-Ja-j])[)\]）]?")
_LETTER = (
    r"(?![AI] (?!because|since|is\b)[a-z]|I['’])"  # "A" and "I" are words too.
    r"([A-J]|[a-j](?=[.)]|\Z))(?![A-Za-z0-9])"
    r"(?!\W{0,3}(?:or|and|,|/)\W{1,3}[A-J]\b)"  # "A or B" picks nothing.
)
_STATED = re.compile(
    r"(?:(?i:answer|(?:correct|right|best) (?:option|choice))[*\s]{0,4}(?i:is|would be|:)"
    r"|答案[是为為：:]|<answer>|\\boxed\{(?:\\text\w*\{)?|####)"
    rf"[\s:：*(\[（\"']{{0,8}}(?i:option |choice )?{_LETTER}"
)
_OPENING = re.compile(r"^[ *]{0,4}[(\[（]?([A-J])(?:[.:](?![A-Za-z]\.)|[)\]）、*]| - |[ \t]*$)", re.MULTILINE)
_IN_PASSING = re.compile(
    rf"(?:(?i:option|choice|choose|pick|select|go with|it is|it's) [(*]{{0,3}}|\(|\*\*){_LETTER}"
)


class Question(NamedTuple):
    """The options' texts, which are none if the prompt does not list them, and the right one's index."""

    options: list[str]
    answer: int


def read_question(prompt: str, reference: str) -> Question | None:
    """The prompt as a multiple-choice question, or None if its reference does not pick an option."""
    options = options_in(prompt)
    if not options:
        letter = _ALONE.fullmatch(unwrapped(reference))
        return Question([], _index(letter[1])) if letter else None

    answer = option_given_outright(reference, options)
    if answer is None and "\n" not in reference:
        answer = _only(_OPENING.findall(reference))
    return Question(options, answer) if answer is not None and answer < len(options) else None


def options_in(prompt: str) -> list[str]:
    """The texts of the last run of options A, B, and so on. Earlier runs belong to worked examples."""
    latest: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for mark in _OPTION_MARK.finditer(prompt):
        index = _index(mark[1] or mark[2] or mark[3])
        if index == 0:
            run = [mark]
        elif index == len(run):
            run.append(mark)
            latest = run
    if not latest:
        return []
    ends = [mark.start() for mark in latest[1:]] + [len(prompt)]
    texts = (prompt[mark.end() : end].strip() for mark, end in zip(latest, ends, strict=True))
    return [text.partition("\n")[0].rstrip(",; ") for text in texts]


def chosen_option(reply: str, options: list[str]) -> int | None:
    """The index of the one option that a reply picks, by its letter or by its text."""
    choice = option_given_outright(reply, options)
    if choice is not None:
        return choice
    letters = _OPENING.findall(reply) or _IN_PASSING.findall(reply)
    return _only(letters) if letters else LabelReader(options).read(reply)


def is_letter(text: str) -> bool:
    """Whether a reference gives its option by letter, and not by its text alone."""
    return bool(_ALONE.fullmatch(unwrapped(text)) or _OPENING.match(text) or _STATED.search(text))


def option_given_outright(text: str, options: list[str]) -> int | None:
    """The option whose letter or text is all of the text, or which it last states to be the answer."""
    if letter := _ALONE.fullmatch(unwrapped(text)):
        return _index(letter[1])
    keys = [label_key(option) for option in options]
    if label_key(text) in keys:
        return keys.index(label_key(text))
    stated = _STATED.findall(text)
    return _index(stated[-1]) if stated else None


def _only(letters: list[str]) -> int | None:
    indexes = set(map(_index, letters))
    return indexes.pop() if len(indexes) == 1 else None


def _index(letter: str) -> int:
    return LETTERS.index(letter.upper())
