"""Agreement on each question: among reviewers, with the known answers, and between a model and the people."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean, median_low
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.engine.annotation.alpha import Level, krippendorff_alpha
from soup_tui.engine.annotation.form import good_and_bad_verdicts
from soup_tui.engine.core.answer_sheet import Answer, AnswerSheet, QuestionType, Value
from soup_tui.engine.core.decision import VERDICT_VERBS, Verb, Verdict, comparable_verdict
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.derived_columns import VERDICT
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.review_columns import reviews_of
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.row_review import RowReview, majority
from soup_tui.engine.formats.example import Kind

_LEVELS: dict[QuestionType, Level] = {"rating": "ordinal", "preference": "ordinal", "multiple": "jaccard"}
# A question's name and type, and the part of a row that it is about.
Unit = tuple[str, QuestionType, str]
Reviews = Mapping[int, RowReview]


class QuestionAgreement(NamedTuple):
    """`share` is how often two answers to one item are the same. `alpha` is None where it is undefined."""

    question: str
    items: int
    share: float
    alpha: float | None


class Agreement(NamedTuple):
    """The agreement of two reviewers' verdicts on the rows that both have judged.

    `share` is the observed agreement. `kappa` is Cohen's kappa, or None where that is undefined.
    """

    first: str
    second: str
    rows: int
    share: float
    kappa: float | None


def all_reviews(data: Dataset) -> dict[int, RowReview]:
    """Return each row's review, for comparing. Its sheets must not be saved again."""
    data.journal.refresh()
    reviews = reviews_of(data.journal, *VERDICT_VERBS, Verb.ANSWER, Verb.SUGGEST)
    if data.format and data.format.kind is Kind.LABELLED:
        return {position: _as_good_or_bad(data.row_at(position), each) for position, each in reviews.items()}
    return reviews


def _as_good_or_bad(row: Row, review: RowReview) -> RowReview:
    """Return a KTO row's verdicts as they were given. Agree and swap have another level of chance."""
    example = as_in_source(row)
    if example is None or example.label is None:
        return review
    good, bad = good_and_bad_verdicts(example)
    given: dict[str, str] = {good: Verdict.GOOD, bad: Verdict.BAD}

    def as_given(sheet: AnswerSheet) -> AnswerSheet:
        return replace(sheet, verdict=given.get(sheet.verdict, sheet.verdict))

    return review._replace(
        verdicts={name: given.get(verdict, verdict) for name, verdict in review.verdicts.items()},
        ruling=given.get(review.ruling, review.ruling),
        suggestions={model: as_given(sheet) for model, sheet in review.suggestions.items()},
        gold=review.gold and as_given(review.gold),
    )


def model_names(reviews: Reviews) -> list[str]:
    """Return the models that have made suggestions."""
    return sorted({name for review in reviews.values() for name in review.suggestions})


def comparable_answers(verdict: str, answers: Sequence[Answer]) -> dict[Unit, Value]:
    """Return the answers that can agree with others, which free text cannot."""
    units: dict[Unit, Value] = {(VERDICT, "verdict", ""): comparable_verdict(verdict)} if verdict else {}
    return units | {
        (each.question, each.type, each.part): each.value for each in answers if each.type != "text"
    }


def answers_by_reviewer(review: RowReview) -> dict[str, dict[Unit, Value]]:
    return {
        name: comparable_answers(review.verdicts.get(name, ""), list(review.answers.get(name, {}).values()))
        for name in {**review.verdicts, **review.answers}
    }


def _answers_by_unit(review: RowReview) -> dict[Unit, list[Value]]:
    by_unit = defaultdict[Unit, list[Value]](list)
    for own in answers_by_reviewer(review).values():
        for unit, value in own.items():
            by_unit[unit].append(value)
    return by_unit


def where_people_differ(reviews: Reviews) -> list[int]:
    """Return the positions at which two reviewers' answers to a question of the rubric are not close."""
    return [
        position
        for position, review in reviews.items()
        if any(
            unit[1] != "verdict" and not is_close(unit, *two)
            for unit, values in _answers_by_unit(review).items()
            for two in combinations(values, 2)
        )
    ]


def per_question(items: Iterator[tuple[Unit, Sequence[Value]]]) -> list[QuestionAgreement]:
    """Return the agreement on each question, given the answers to each item that it was asked about."""
    by_question = defaultdict[tuple[str, QuestionType], list[Sequence[Value]]](list)
    for (name, question_type, _), values in items:
        if len(values) > 1:
            by_question[name, question_type].append(values)
    return [
        QuestionAgreement(
            name,
            len(units),
            fmean(fmean(one == other for one, other in combinations(values, 2)) for values in units),
            krippendorff_alpha(units, _LEVELS.get(question_type, "nominal")),
        )
        for (name, question_type), units in sorted(by_question.items())
    ]


def among_reviewers(reviews: Reviews) -> list[QuestionAgreement]:
    return per_question(item for review in reviews.values() for item in _answers_by_unit(review).items())


def beside_people(review: RowReview, suggestion: AnswerSheet) -> Iterator[tuple[Unit, tuple[Value, Value]]]:
    """Yield a model's answer and the people's to each question on which the people have one.

    Theirs is the ruling, the known answer, the median of their ratings, or else their majority.
    """
    people: dict[Unit, Value | None] = {}
    for unit, values in _answers_by_unit(review).items():
        numbers = [value for value in values if isinstance(value, int)]
        people[unit] = median_low(numbers) if _LEVELS.get(unit[1]) == "ordinal" else majority(values)
    if people and review.gold:
        people |= comparable_answers(review.gold.verdict, review.gold.answers)
    people |= comparable_answers(review.ruling, ())
    for unit, value in comparable_answers(suggestion.verdict, suggestion.answers).items():
        if (theirs := people.get(unit)) is not None:
            yield unit, (value, theirs)


def is_close(unit: Unit, first: Value, second: Value) -> bool:
    """Whether two answers say much the same: ratings may differ by a point, and preferences in strength."""
    if unit[1] == "rating" and isinstance(first, int) and isinstance(second, int):
        return abs(first - second) <= 1
    if unit[1] == "preference" and isinstance(first, int) and isinstance(second, int):
        return (first > 0, first < 0) == (second > 0, second < 0)
    return first == second


def agrees_with_people(review: RowReview, suggestion: AnswerSheet) -> bool | None:
    """Return whether all of a model's answers are close to the people's, or None if they have given none."""
    matches = [is_close(unit, *values) for unit, values in beside_people(review, suggestion)]
    return all(matches) if matches else None


def where_model_differs(reviews: Reviews) -> list[int]:
    """Return the positions where the latest suggestion differs from the people, the most confident first."""
    confidences = {
        position: suggestion.confidence or 0
        for position, review in reviews.items()
        if (suggestion := review.suggestion) and agrees_with_people(review, suggestion) is False
    }
    return sorted(confidences, key=lambda position: -confidences[position])


def between_pairs(reviews: Reviews) -> list[Agreement]:
    """Return the agreement of each pair of reviewers who have judged some of the same rows."""
    shared = defaultdict[tuple[str, str], list[tuple[str, str]]](list)
    for review in reviews.values():
        for (first, one), (second, other) in combinations(sorted(review.verdicts.items()), 2):
            shared[first, second].append((comparable_verdict(one), comparable_verdict(other)))
    return [Agreement(*names, len(pairs), *_cohens_kappa(pairs)) for names, pairs in sorted(shared.items())]


def _cohens_kappa(pairs: list[tuple[str, str]]) -> tuple[float, float | None]:
    """Return the observed agreement of pairs of labels, and their kappa."""
    observed = fmean(one == other for one, other in pairs)
    first, second = map(Counter, zip(*pairs, strict=True))
    expected = sum(times * second[label] for label, times in first.items()) / len(pairs) ** 2
    return observed, (observed - expected) / (1 - expected) if expected < 1 else None
