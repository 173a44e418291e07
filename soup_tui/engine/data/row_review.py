"""What the journal says about one row's review: each person's answers, their consensus, and a model's."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from soup_tui.engine.core.answer_sheet import Answer, AnswerSheet, Value, read_sheet
from soup_tui.engine.core.decision import Decision, Verb

_DECIMALS = 3
ColumnValue = float | bool | str | None


class RowReview(NamedTuple):
    """`answers` has each reviewer's latest answers, by their name and then by column.

    A row's suggestions are listed by model, the latest last. Those from before an edit are left out.
    """

    answers: dict[str, dict[str, Answer]]
    verdicts: dict[str, str]
    # The verdict that last settled a disagreement, or "".
    ruling: str
    suggestions: dict[str, AnswerSheet]
    accepted: AnswerSheet | None
    # Whether whoever accepted the suggestion took it as their own answers, as opposed to accepting in bulk.
    is_confirmed: bool
    gold: AnswerSheet | None

    @classmethod
    def of(cls, decisions: Sequence[Decision]) -> "RowReview":
        answers: dict[str, dict[str, Answer]] = {}
        verdicts = {}
        suggestions: dict[str, AnswerSheet] = {}
        accepted = gold = None
        ruling = ""
        times_of_answers = set()
        time_of_acceptance = None
        for verb, reason, author, time in decisions:
            if verb is Verb.ANSWER:
                times_of_answers.add(time)
                answers.setdefault(author, {}).update(
                    (each.column, each) for each in read_sheet(reason).answers
                )
            elif verb is Verb.JUDGE:
                times_of_answers.add(time)
                verdicts[author] = reason
            elif verb is Verb.RULE:
                ruling = reason
            elif verb is Verb.SUGGEST:
                sheet = read_sheet(reason)
                suggestions.pop(sheet.model, None)
                suggestions[sheet.model] = sheet
            elif verb is Verb.EDIT:
                suggestions.clear()
            elif verb is Verb.ACCEPT:
                accepted = read_sheet(reason)
                time_of_acceptance = time
            elif verb is Verb.GOLD:
                gold = read_sheet(reason)
        return cls(
            answers, verdicts, ruling, suggestions, accepted, time_of_acceptance in times_of_answers, gold
        )

    @property
    def suggestion(self) -> AnswerSheet | None:
        return next(reversed(self.suggestions.values()), None)

    def by_column(self, *, is_swapped: bool = False) -> dict[str, list[Answer]]:
        """Return the people's answers to each question or, where none has answered, an accepted model's."""
        given = [answer for own in self.answers.values() for answer in own.values()]
        if self.accepted:
            answered = {answer.column for answer in given}
            given += [answer for answer in self.accepted.answers if answer.column not in answered]
        grouped: dict[str, list[Answer]] = {}
        for answer in given:
            answer = answer.swapped() if is_swapped else answer
            grouped.setdefault(answer.column, []).append(answer)
        return grouped

    def columns(self, *, is_swapped: bool) -> dict[str, ColumnValue]:
        """Return the consensus on each question. Chosen and rejected are those of the curated view."""
        return {name: consensus(answers) for name, answers in self.by_column(is_swapped=is_swapped).items()}


def consensus(answers: Sequence[Answer]) -> ColumnValue:
    """Combine the answers to one question: the mean of numbers, all the texts, and otherwise the majority."""
    # If the rubric has changed the question's type, the earlier answers are to another question.
    question_type = answers[-1].type
    values = [answer.value for answer in answers if answer.type == question_type]
    if question_type in ("rating", "preference"):
        return round(fmean(value for value in values if isinstance(value, int)), _DECIMALS)
    if question_type == "text":
        return "\n".join(dict.fromkeys(str(value) for value in values if value)) or None
    if question_type == "multiple":
        votes = Counter(choice for value in values if isinstance(value, tuple) for choice in value)
        return ",".join(choice for choice, times in votes.items() if 2 * times >= len(values))
    winner = majority(values)
    return None if isinstance(winner, tuple) else winner


def majority(values: Sequence[Value]) -> Value | None:
    """Return the commonest value, or None if several are equally common."""
    (winner, votes), *others = Counter(values).most_common(2)
    return None if others and others[0][1] == votes else winner
