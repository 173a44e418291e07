"""Ranks the training rows near some failures by the evidence against them.

Most of a failure's nearest rows are innocent. A row that is to blame also teaches the wrong reply, differs
in that from its own neighbours, and was hard to learn.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.vectors import Vectors
from soup_tui.engine.evaluation.attribution.losses import RecordedLosses, RowLoss
from soup_tui.engine.evaluation.attribution.prompt_index import PromptIndex
from soup_tui.engine.evaluation.attribution.replies import ReplyVectors, Sides, Terms, dot, taught_sides
from soup_tui.engine.metrics.case import Case

# Of a failure's nearest cases, those on the shortlist are also compared with their own neighbours.
_CANDIDATES = 100
_SHORTLIST = 30
_NEIGHBOURS = 10
_SAMPLED_REPLIES = 1000
_CACHED_REPLIES = 2048
# No one missing sign clears a row, so that rows can be ranked where a sign cannot be had.
_FLOOR = 0.05
_UNKNOWN_PERCENTILE = 0.5
# Unrelated prompts have cosines around 0, since the vectors are centred.
_MIN_SIMILARITY = 0.1
# A neighbour counts if its cosine is at least this share of the nearest one's.
_MIN_RELATIVE_SIMILARITY = 0.5
_MIN_NEAR_NEIGHBOURS = 2
_MIN_TEACHES = 0.3
_MIN_DISSENT = 0.6
# By how much a failure's neighbours must side with the model, on average, to put its reference in doubt.
_MIN_MAJORITY = 0.15
_HIGH_LOSS_PERCENTILE = 0.8


class Failure(NamedTuple):
    case: Case
    sides: Sides


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What speaks against row `number` of the run's dataset `dataset`.

    `teaches` runs from -1, if its reply is the right one, to 1, if it is the wrong one. `rarity` is the share
    of its nearest rows that teach the wrong reply less than half as much, which helps to rank it. `dissent`
    is that share among only those that are really near, which is what can mark it.

    `failures` index those that it was shortlisted for. The signs are those for the first, and `is_in_doubt`
    is about that one's reference.
    """

    dataset: int
    number: int
    similarity: float
    teaches: float
    rarity: float = 0.0
    dissent: float = 0.0
    loss: RowLoss | None
    failures: tuple[int, ...]
    is_in_doubt: bool = False
    score: float = 0.0

    @property
    def is_near(self) -> bool:
        return self.similarity >= _MIN_SIMILARITY

    @property
    def teaches_error(self) -> bool:
        return self.teaches >= _MIN_TEACHES

    @property
    def dissents(self) -> bool:
        return self.dissent >= _MIN_DISSENT

    @property
    def has_high_loss(self) -> bool:
        return self.loss is not None and self.loss.percentile >= _HIGH_LOSS_PERCENTILE

    @property
    def is_likely(self) -> bool:
        """Whether the row is near a failure that can be trusted, with more against it than that."""
        return self.is_near and not self.is_in_doubt and self.teaches_error and self.dissents

    def scored(self) -> "Evidence":
        percentile = self.loss.percentile if self.loss else _UNKNOWN_PERCENTILE
        signs = self.similarity, self.teaches, self.rarity, percentile
        return replace(self, score=math.prod(max(sign, _FLOOR) for sign in signs))


class Ranking(NamedTuple):
    """`doubtful` indexes the failures whose nearest rows side with the model against the reference."""

    suspects: list[Evidence]
    doubtful: list[int]


class Ranker:
    def __init__(self, index: PromptIndex, losses: RecordedLosses, progress: Progress) -> None:
        self._index = index
        self._losses = losses
        self._progress = progress
        sampled = range(0, len(index), max(len(index) // _SAMPLED_REPLIES, 1))
        self._replies = ReplyVectors(text for each in sampled for text in taught_sides(index.case(each)))
        self._direction = lru_cache(_CACHED_REPLIES)(
            lambda case: self._replies.direction(taught_sides(index.case(case)))
        )

    def rank(self, failures: Sequence[Failure]) -> Ranking:
        """A row's score is the sum of those that it has for each failure."""
        queries = self._index.embed([failure.case for failure in failures])
        nearest = self._index.nearest(queries, _CANDIDATES, self._progress)
        errors = [self._replies.error(failure.sides) for failure in failures]
        shortlists = []
        doubtful = []
        for failure, error in enumerate(errors):
            self._progress.update("comparing the replies", failure, len(errors))
            nearby = zip(nearest.indexes[failure].tolist(), nearest.cosines[failure].tolist(), strict=True)
            candidates = [(case, self._evidence(case, cosine, error, failure)) for case, cosine in nearby]
            if fmean(evidence.teaches for _, evidence in candidates[:_NEIGHBOURS]) >= _MIN_MAJORITY:
                doubtful.append(failure)
            shortlists.append(sorted(candidates, key=lambda entry: -entry[1].score)[:_SHORTLIST])

        neighbours = self._neighbours({case for shortlist in shortlists for case, _ in shortlist})
        found = []
        for failure, (error, shortlist) in enumerate(zip(errors, shortlists, strict=True)):
            self._progress.update("comparing with the neighbours", failure, len(errors))
            for case, evidence in shortlist:
                near = self._really_near(neighbours[case], queries[failure])
                rarity = self._dissent(evidence.teaches, neighbours[case], error)
                dissent = self._dissent(evidence.teaches, near, error)
                is_in_doubt = failure in doubtful
                found.append(
                    replace(evidence, rarity=rarity, dissent=dissent, is_in_doubt=is_in_doubt).scored()
                )
        return Ranking(_by_row(found), doubtful)

    def _teaches(self, case: int, error: Terms) -> float:
        return min(max(dot(self._direction(case), error), -1.0), 1.0)

    def _really_near(self, neighbours: dict[int, float], failure: Vectors) -> list[int]:
        """A row's neighbours that are about as near as its nearest, and not only for their phrasing.

        Those that share only a template with the row are unrelated to the failure.
        """
        threshold = _MIN_RELATIVE_SIMILARITY * max(neighbours.values(), default=0)
        close = [case for case, cosine in neighbours.items() if cosine >= threshold]
        to_failure = self._index.vectors(close) @ failure
        near = [case for case, cosine in zip(close, to_failure, strict=True) if cosine > 0]
        return near if len(near) >= _MIN_NEAR_NEIGHBOURS else []

    def _dissent(self, teaches: float, neighbours: Collection[int], error: Terms) -> float:
        if teaches <= 0 or not neighbours:
            return 0.0
        return fmean(self._teaches(other, error) < teaches / 2 for other in neighbours)

    def _evidence(self, case: int, cosine: float, error: Terms, failure: int) -> Evidence:
        dataset, number = self._index.row_of(case)
        return Evidence(
            dataset=dataset,
            number=number,
            similarity=min(cosine, 1.0),
            teaches=self._teaches(case, error),
            loss=self._losses.of(dataset, number),
            failures=(failure,),
        ).scored()

    def _neighbours(self, cases: set[int]) -> dict[int, dict[int, float]]:
        """For each case, the nearest cases of other rows, with their cosines."""
        ordered = sorted(cases)
        nearest = self._index.nearest(self._index.vectors(ordered), _NEIGHBOURS + 1, self._progress)
        row_of = self._index.row_of
        return {
            case: {
                other: cosine
                for other, cosine in zip(others, cosines, strict=True)
                if row_of(other) != row_of(case)
            }
            for case, others, cosines in zip(
                ordered, nearest.indexes.tolist(), nearest.cosines.tolist(), strict=True
            )
        }


def _by_row(found: Sequence[Evidence]) -> list[Evidence]:
    rows: dict[tuple[int, int], Evidence] = {}
    for evidence in sorted(found, key=lambda each: (each.is_in_doubt, -each.score)):
        key = evidence.dataset, evidence.number
        strongest = rows.get(key)
        if strongest is None:
            rows[key] = evidence
        elif evidence.failures[0] not in strongest.failures:
            failures = strongest.failures + evidence.failures
            rows[key] = replace(strongest, failures=failures, score=strongest.score + evidence.score)
    return sorted(rows.values(), key=lambda each: -each.score)
