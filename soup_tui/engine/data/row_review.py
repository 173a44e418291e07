"""What the journal says about one row's review: each person's answers, their consensus, and a model's."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from soup_tui.engine.core.answer_sheet import Answer, AnswerSheet, QuestionType, Value, read_sheet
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

    @property
    def has_human_review(self) -> bool:
        return bool(self.answers or self.verdicts or self.ruling)

    @property
    def labelled_by(self) -> str | None:
        """The model whose answers stand, because they were accepted and no person has reviewed the row."""
        return self.accepted.model if self.accepted and not self.has_human_review else None

    def _standing_answers(self) -> list[Answer]:
        if not self.has_human_review:
            return list(self.accepted.answers) if self.accepted else []
        known = self.gold.answers if self.gold else ()
        known_columns = {answer.column for answer in known}
        given = (answer for own in self.answers.values() for answer in own.values())
        return [*known, *(answer for answer in given if answer.column not in known_columns)]

    def columns(self, *, is_swapped: bool) -> dict[tuple[str, QuestionType], ColumnValue]:
        """Return the consensus by column and type. Chosen and rejected are those of the curated view."""
        grouped: dict[tuple[str, QuestionType], list[Value]] = {}
        for answer in self._standing_answers():
            answer = answer.swapped() if is_swapped else answer
            grouped.setdefault((answer.column, answer.type), []).append(answer.value)
        return {key: consensus(key[1], values) for key, values in grouped.items()}


def consensus(question_type: QuestionType, values: Sequence[Value]) -> ColumnValue:
    """Combine the answers to one question: the mean of numbers, all the texts, and otherwise the majority."""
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
