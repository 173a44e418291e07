"""The state of a review: progress, pace, accuracy, agreement, and how far to trust a model."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from soup_tui.engine.annotation import agreement
from soup_tui.engine.annotation.agreement import Agreement, QuestionAgreement, Reviews
from soup_tui.engine.annotation.queue import assignees
from soup_tui.engine.core.decision import State, Verb
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.review_index import ReviewIndex, among
from soup_tui.engine.curation.row_states import as_seconds
from soup_tui.engine.data.dataset import Dataset

# A longer pause between two rows is a break, and does not count towards the pace.
_BREAK_SECONDS = 300
_MIN_TIMED_ROWS = 5
_CONFIDENCE_LEVELS = (0.95, 0.9, 0.8, 0.7, 0.5, 0.0)


class ReviewerStatus(NamedTuple):
    """`gold_answers` counts their answers whose right one is known, and `gold_correct` those that match."""

    name: str
    reviewed: int
    assigned: int
    open: int
    rows_per_hour: float | None
    gold_correct: int
    gold_answers: int


class ConfidenceBand(NamedTuple):
    """The suggestions of at least this confidence.

    People have reviewed `compared` of them, and agree with `agreeing`. The `pending` ones await review.
    """

    min_confidence: float
    compared: int
    agreeing: int
    pending: int


class ModelStatus(NamedTuple):
    """`confirmed` counts the suggestions that a reviewer took as their own answers, with one key."""

    name: str
    suggested: int
    accepted_in_bulk: int
    confirmed: int
    questions: list[QuestionAgreement]
    bands: list[ConfidenceBand]


@dataclass(frozen=True)
class ReviewStatus:
    rows: int
    reviewed: int
    disputed: int
    reviewers: list[ReviewerStatus]
    questions: list[QuestionAgreement]
    pairs: list[Agreement]
    models: list[ModelStatus]

    def to_json(self) -> Record:
        return {name: _as_json(value) for name, value in vars(self).items()}


def _as_json(value: object) -> object:
    if isinstance(value, list):
        return list(map(_as_json, value))
    if hasattr(value, "_asdict"):
        return {name: _as_json(item) for name, item in value._asdict().items()}
    return msgspec.to_builtins(value)


def rows_per_hour(index: ReviewIndex, reviewer: str) -> float | None:
    """Return a reviewer's pace, without their breaks. Rows that were judged in one command count as one."""
    _, times = index.completions(reviewer)
    # People mostly go through a file in order, which makes this kind of sort quick enough for a key press.
    gaps = np.diff(np.sort(as_seconds(times), kind="stable"))
    working = gaps[(gaps > 0) & (gaps <= _BREAK_SECONDS)]
    return float(3600 / working.mean()) if len(working) >= _MIN_TIMED_ROWS else None


def _gold_scores(data: Dataset, reviews: Reviews) -> Counter[tuple[str, bool]]:
    """Count each reviewer's right and wrong answers."""
    scores = Counter[tuple[str, bool]]()
    for position in data.journal.decisions_by_row(Verb.GOLD):
        review = reviews[position]
        assert review.gold
        known = agreement.comparable_answers(review.gold.verdict, review.gold.answers)
        for name, own in agreement.answers_by_reviewer(review).items():
            if name != review.gold.source:
                # The verdict has the direction of a preference, and its strength is a matter of taste.
                scored = (unit for unit in own.keys() & known.keys() if unit[1] != "preference")
                scores.update((name, own[unit] == known[unit]) for unit in scored)
    return scores


def _reviewers(data: Dataset, reviews: Reviews) -> list[ReviewerStatus]:
    index = data.journal.reviews
    gold = _gold_scores(data, reviews)
    statuses = [
        ReviewerStatus(
            name,
            reviewed=len(index.completed(name)),
            assigned=len(index.assigned(name)),
            open=len(index.open_assignments(name)),
            rows_per_hour=rows_per_hour(index, name),
            gold_correct=gold[name, True],
            gold_answers=gold[name, True] + gold[name, False],
        )
        for name in sorted({*data.journal.authors(), *assignees(data.journal)})
    ]
    return [each for each in statuses if each.reviewed or each.assigned]


def model_status(data: Dataset, reviews: Reviews, name: str) -> ModelStatus:
    own = {position: review for position, review in reviews.items() if name in review.suggestions}
    confidences = np.array([review.suggestions[name].confidence or 0 for review in own.values()])
    agrees = [agreement.agrees_with_people(review, review.suggestions[name]) for review in own.values()]
    is_compared = np.array([each is not None for each in agrees])
    is_agreeing = np.array([bool(each) for each in agrees])
    is_pending = ~among(list(own), data.journal.reviewed)
    bands: dict[tuple[int, ...], ConfidenceBand] = {}
    for level in _CONFIDENCE_LEVELS:
        counts = tuple(
            int(mask[confidences >= level].sum()) for mask in (is_compared, is_agreeing, is_pending)
        )
        if any(counts):
            bands.setdefault(counts, ConfidenceBand(level, *counts))
    accepted = [each for each in reviews.values() if each.accepted and each.accepted.model == name]
    confirmed = sum(review.is_confirmed for review in accepted)
    items = (item for each in own.values() for item in agreement.beside_people(each, each.suggestions[name]))
    questions = agreement.per_question(items)
    return ModelStatus(name, len(own), len(accepted) - confirmed, confirmed, questions, list(bands.values()))


def status_of(data: Dataset) -> ReviewStatus:
    reviews = agreement.all_reviews(data)
    models = agreement.model_names(reviews)
    return ReviewStatus(
        rows=len(data.index),
        reviewed=len(data.journal.reviewed),
        disputed=len(data.journal.positions_in(State.DISPUTED)),
        reviewers=_reviewers(data, reviews),
        questions=agreement.among_reviewers(reviews),
        pairs=agreement.between_pairs(reviews),
        models=[model_status(data, reviews, name) for name in models],
    )
