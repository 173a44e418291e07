"""A rubric applied to one row: a field for each question about each reply or turn, with its options.

People and models fill in the same form. Values always refer to the order of replies in the source file,
whatever order they are shown in.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from soup_tui.engine.annotation.rubric import MAX_OPTIONS, Question, Rubric
from soup_tui.engine.core.answer_sheet import CHOSEN, REJECTED, Answer, AnswerSheet, Value, column_of
from soup_tui.engine.core.decision import Verdict, as_ranking
from soup_tui.engine.formats.example import Example, Kind, Role

_DEGREES = {1: ("",), 2: ("slightly ", "much "), 3: ("slightly ", "", "much ")}
# The values that a form has been given, by column.
Values = dict[str, Value]


class Option(NamedTuple):
    """One possible answer. `key` is its number key, or "" if there are none left."""

    key: str
    label: str
    value: Value


class Subject(NamedTuple):
    """What a field is about: its `part` in the journal, its `name` on screen, and its place in the row."""

    part: str = ""
    name: str = ""
    # An index into the example's turns, or into its replies in the order in which they are shown.
    turn: int | None = None
    reply: int | None = None


class Field(NamedTuple):
    question: Question
    subject: Subject
    options: tuple[Option, ...]

    @property
    def column(self) -> str:
        return column_of(self.question.name, self.subject.part)

    @property
    def gives_verdict(self) -> bool:
        return self.question.type in ("verdict", "preference")

    def label_of(self, value: Value) -> str:
        """Return a value as the reviewer reads it."""
        if isinstance(value, tuple):
            return ", ".join(value) or "none"
        is_rating = self.question.type == "rating"
        return next(
            (each.label for each in self.options if each.value == value and not is_rating), str(value)
        )


def reply_count(example: Example) -> int:
    """Return how many replies a row compares, which is 0 if it has only one."""
    if example.kind is Kind.CANDIDATES:
        return len(example.chosen)
    return 2 if example.kind is Kind.PREFERENCE else 0


def good_and_bad_verdicts(example: Example) -> tuple[Verdict, Verdict]:
    """Return the verdicts that call a KTO row good and bad, by agreeing with its label or swapping it."""
    return (Verdict.AGREE, Verdict.SWAP) if example.label else (Verdict.SWAP, Verdict.AGREE)


def fields_for(
    rubric: Rubric, example: Example, order: Sequence[int] | None = None, *, blind: bool = False
) -> list[Field]:
    """Return the fields of a row in the order in which they are asked. `order` is that of its replies."""
    order = range(reply_count(example)) if order is None else order
    replies = _replies(example, order, blind=blind)
    asks_preference = example.kind is Kind.PREFERENCE and any(each.type == "preference" for each in rubric)
    unwanted_type = "verdict" if asks_preference else "preference"
    questions = [question for question in rubric if question.type != unwanted_type]
    fields = []
    # Neighbouring questions are all asked about one reply or turn before the next, so that it is read once.
    for _, group in groupby(questions, lambda question: (question.about, question.turn)):
        neighbours = list(group)
        for subject in _subjects(neighbours[0], example, replies):
            fields += [Field(each, subject, _options(each, example, order, replies)) for each in neighbours]
    return fields


def _replies(example: Example, order: Sequence[int], *, blind: bool) -> list[Subject]:
    if example.kind is Kind.CANDIDATES:
        return [
            Subject(f"candidate_{index + 1}", f"candidate {shown + 1}", reply=shown)
            for shown, index in enumerate(order)
        ]
    if example.kind is Kind.PREFERENCE:
        sides = [(CHOSEN, REJECTED)[index] for index in order]
        return [
            Subject(side, "AB"[shown] if blind else side, reply=shown) for shown, side in enumerate(sides)
        ]
    return [Subject()]


def _subjects(question: Question, example: Example, replies: list[Subject]) -> list[Subject]:
    if question.about == "reply":
        return replies
    if question.about == "row":
        return [Subject()]
    indexes = [index for index, turn in enumerate(example.turns) if turn.role is Role.ASSISTANT]
    turns = [Subject(f"turn_{number}", f"reply {number}", turn=at) for number, at in enumerate(indexes, 1)]
    if question.turn is None:
        return turns
    if abs(question.turn) > len(turns):
        return []
    # Each row has at most one such turn, so the column needs no number.
    return [turns[question.turn - 1 if question.turn > 0 else question.turn]._replace(part="")]


def _options(
    question: Question, example: Example, order: Sequence[int], replies: list[Subject]
) -> tuple[Option, ...]:
    if question.type == "rating":
        values = range(question.minimum, question.maximum + 1)
        return tuple(Option(str(value % 10), question.labels.get(value, ""), value) for value in values)
    labelled: Iterable[tuple[str, Value]]
    if question.type == "yes-no":
        labelled = [("yes", True), ("no", False)]
    elif question.type == "preference":
        labelled = _strengths(question.strength, order, replies)
    elif question.type == "verdict":
        labelled = _verdicts(example, order, replies)
    else:
        labelled = [(choice, choice) for choice in question.choices]
    return tuple(
        Option(str(number % 10) if number <= MAX_OPTIONS else "", label, value)
        for number, (label, value) in enumerate(labelled, 1)
    )


def _strengths(degrees: int, order: Sequence[int], replies: list[Subject]) -> Iterator[tuple[str, Value]]:
    """Yield the scale from left to right, so that the keys lie as the replies do."""
    sign = 1 if order[0] == 0 else -1
    for strength in range(degrees, -degrees - 1, -1):
        better = replies[0] if strength > 0 else replies[1]
        label = f"{better.name} {_DEGREES[degrees][abs(strength) - 1]}better" if strength else "tie"
        yield label, sign * strength


def _verdicts(example: Example, order: Sequence[int], replies: list[Subject]) -> list[tuple[str, Value]]:
    verdicts: list[tuple[str, str]]
    if example.kind is Kind.PREFERENCE:
        winners = [(Verdict.AGREE, Verdict.SWAP)[index] for index in order]
        verdicts = [(f"{reply.name} better", won) for reply, won in zip(replies, winners, strict=True)]
        verdicts += [("tie", Verdict.TIE), ("both bad", Verdict.BOTH_BAD)]
    elif example.kind is Kind.CANDIDATES:
        verdicts = [(f"{each.name} best", as_ranking([at])) for each, at in zip(replies, order, strict=True)]
        verdicts.append(("all bad", Verdict.BAD))
    elif example.kind is Kind.LABELLED:
        good, bad = good_and_bad_verdicts(example)
        verdicts = [("good", good), ("bad", bad)]
    else:
        verdicts = [("good", Verdict.GOOD), ("bad", Verdict.BAD)]
    return [(label, str(verdict)) for label, verdict in verdicts]


def as_sheet(fields: Iterable[Field], values: Mapping[str, Value]) -> AnswerSheet:
    """Return the values of these fields as the journal stores them. A preference is also a verdict."""
    verdict = ""
    answers = []
    for field in fields:
        if field.column not in values:
            continue
        value = values[field.column]
        if field.question.type == "verdict":
            verdict = str(value)
            continue
        answers.append(Answer(field.question.name, field.question.type, value, field.subject.part))
        if field.question.type == "preference" and isinstance(value, int):
            verdict = _verdict_of_strength(value)
    return AnswerSheet(verdict, tuple(answers))


def _verdict_of_strength(strength: int) -> str:
    if strength == 0:
        return Verdict.TIE.value
    return Verdict.AGREE.value if strength > 0 else Verdict.SWAP.value


def values_in(sheet: AnswerSheet) -> Values:
    values: Values = {answer.column: answer.value for answer in sheet.answers}
    return values | {"verdict": sheet.verdict} if sheet.verdict else values


def parse_value(field: Field, given: object) -> Value | None:
    """Read an answer that was typed, stored in a table or written by a model. None means that it is none."""
    if field.question.type == "text":
        return None if given is None else str(given).strip()
    if field.question.type != "multiple":
        return _option_named(field, given)
    if isinstance(given, str) and _option_named(field, given) is None:
        given = [] if _spelling(given) == "none" else given.replace(";", ",").split(",")
    picked = [_option_named(field, item) for item in (given if isinstance(given, list | tuple) else [given])]
    if None in picked:
        return None
    return tuple(choice for choice in field.question.choices if choice in picked)


def _spelling(value: object) -> str:
    return str(value).strip(" \t\n*`\"'.").casefold().removesuffix(".0")


def _option_named(field: Field, given: object) -> Value | None:
    spelling = _spelling(given)
    by_label = {_spelling(option.label): option.value for option in field.options if option.label}
    by_value = {_spelling(option.value): option.value for option in field.options}
    # Tables hold yes and no, or good and bad, in these ways too.
    truth = {"true": "yes", "1": "yes", "false": "no", "0": "no"}.get(spelling, "")
    as_verdict = {"yes": "good", "no": "bad"}.get(truth or spelling, "")
    for found in (by_value.get(spelling), by_label.get(spelling)):
        if found is not None:
            return found
    if field.question.type == "yes-no":
        return by_label.get(truth)
    return by_label.get(as_verdict) if field.question.type == "verdict" else None


def expected(field: Field) -> str:
    """Return the answers that a field takes, in words."""
    question = field.question
    if question.type == "text":
        return "a text"
    if question.type == "rating":
        return f"a whole number from {question.minimum} to {question.maximum}"
    labels = ", ".join(f'"{option.label}"' for option in field.options)
    return f"any of {labels}" if question.type == "multiple" else f"one of {labels}"
