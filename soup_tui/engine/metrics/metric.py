"""The base of every metric."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.label_set import LabelSet
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.options import MetricOptions

Floats = NDArray[np.float64]

_CASES_PER_UPDATE = 50


@dataclass(frozen=True, kw_only=True)
class MetricContext:
    """What a metric is set up from: the cases, the user's options, and a folder for a judge's verdicts."""

    cases: Sequence[Case]
    # Gives some of the cases that were trained. It is called only if the references may be labels.
    trained_cases: Callable[[], Iterable[Case]] = tuple
    options: MetricOptions = field(default_factory=MetricOptions)
    cache_folder: Path | None = None
    progress: Progress = SILENT

    @cached_property
    def labels(self) -> LabelSet:
        return LabelSet(self.cases, self.trained_cases)

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The row of each case."""
        return np.array([case.row for case in self.cases], dtype=np.int64)


class Scores(NamedTuple):
    """One model's scores. `values` has each case's own, and NaN where the metric does not apply.

    `counts` has a row of sufficient statistics for each case. Their sum over any cases gives the metric.
    """

    values: Floats
    counts: Floats


class Metric(ABC):
    """By default a metric is the mean of its cases' scores. A corpus-level one also says what to count.

    A metric that the user names scores every case that it `applies` to. One that was chosen for the data
    has `only_suited` set, and scores the cases that it `suits`. Neither depends on a prediction, so that two
    models are scored on the same cases.
    """

    name: str
    description: str
    # Completes "It needs ...", in the error for a metric that applies to no case.
    requirement: ClassVar[str] = "rows that have a prompt"
    needs: ClassVar[Output] = Output.REPLY
    higher_is_better: ClassVar[bool] = True
    # A share lies between 0 and 1, and is shown as a percentage.
    is_share: bool = True
    # A symptom is a sign of a broken fine-tune, and is always reported.
    is_symptom: ClassVar[bool] = False
    # A pairwise metric scores one model against another, and has no value for a model alone.
    is_pairwise: ClassVar[bool] = False

    def __init__(self, context: MetricContext) -> None:
        self.context = context
        self.only_suited = False
        # What the user should be told about the scores so far, as whole sentences.
        self.notes: list[str] = []

    def applies(self, case: Case) -> bool:
        """Whether the case can be scored."""
        return bool(case.prompt)

    def suits(self, case: Case) -> bool:
        """Whether the score of a case that the metric applies to is worth reporting unasked."""
        return True

    def covers(self, case: Case) -> bool:
        """Whether the case is scored, and so needs a prediction."""
        return self.applies(case) and (not self.only_suited or self.suits(case))

    @property
    def max_difference(self) -> float | None:
        """How far apart two models' values can be, if there is a limit."""
        return 1.0 if self.is_share else None

    @abstractmethod
    def score(self, prediction: Prediction, case: Case) -> float | None:
        """The score of one case, or None if the metric does not apply to it."""

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        return score, 1

    def from_counts(self, totals: Floats) -> Floats:
        """The metric's value for summed counts, which lie along the last axis."""
        return totals[..., 0] / totals[..., 1]

    def score_all(self, predictions: Sequence[Prediction]) -> Scores:
        """Score a model's predictions, one for each of the context's cases."""
        return self._collect(predictions, self._scores_of(predictions))

    def score_both(self, base: Sequence[Prediction], tuned: Sequence[Prediction]) -> tuple[Scores, Scores]:
        return self.score_all(base), self.score_all(tuned)

    def value(self, scores: Scores) -> float | None:
        """The metric over all the cases, or None if it applies to none."""
        if np.isnan(scores.values).all():
            return None
        return float(self.from_counts(scores.counts.sum(0)))

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def _scores_of(self, predictions: Sequence[Prediction]) -> Iterator[float | None]:
        for index, (prediction, case) in enumerate(zip(predictions, self.context.cases, strict=True)):
            if index % _CASES_PER_UPDATE == 0:
                self.context.progress.update(f"scoring {self.name}", index, len(predictions))
            is_scored = getattr(prediction, self.needs) and self.covers(case)
            yield self.score(prediction, case) if is_scored else None

    def _collect(self, predictions: Sequence[Prediction], scores: Iterable[float | None]) -> Scores:
        values = np.full(len(predictions), np.nan)
        counts = None
        for index, (prediction, case, score) in enumerate(
            zip(predictions, self.context.cases, scores, strict=True)
        ):
            if score is None:
                continue
            own_counts = self.counts(prediction, case, score)
            if counts is None:
                counts = np.zeros((len(predictions), len(own_counts)))
            values[index] = score
            counts[index] = own_counts
        return Scores(values, np.zeros((len(predictions), 2)) if counts is None else counts)


class ReplyMetric(Metric):
    """A metric of a generated reply."""

    def score(self, prediction: Prediction, case: Case) -> float | None:
        score = self.score_reply(prediction.reply, case) if prediction.reply else None
        return None if score is None else float(score)

    @abstractmethod
    def score_reply(self, reply: ModelReply, case: Case) -> float | None:
        """The score of one reply, or None if the metric does not apply to its case."""


class PairwiseMetric(Metric):
    """A metric of one model against another, which only `score_both` can give."""

    is_pairwise = True

    def score(self, prediction: Prediction, case: Case) -> float | None:
        raise InputError(
            f"{self.name} compares two models, so it cannot score one alone. Name another metric."
        )

    @abstractmethod
    def score_both(self, base: Sequence[Prediction], tuned: Sequence[Prediction]) -> tuple[Scores, Scores]:
        """Score the two models against each other."""


def ratio(numerators: Floats, denominators: Floats) -> Floats:
    """Divide, and give 0 where the denominator is 0."""
    return numerators / np.where(denominators > 0, denominators, np.inf)
