"""Metrics of replies that pick one of a few labels or options."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from soup_tui.engine.answers.choices import LETTERS, chosen_option
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.metrics.answers.label_set import MAX_LABELS
from soup_tui.engine.metrics.answers.reference import question_in
from soup_tui.engine.metrics.case import Case, Prediction
from soup_tui.engine.metrics.metric import Floats, ReplyMetric, ratio


class ClassifierMetric(ReplyMetric):
    """A metric that reads a reply as one of `labels`, and so has a confusion table."""

    @property
    @abstractmethod
    def labels(self) -> list[str]: ...

    @abstractmethod
    def expected(self, case: Case) -> int | None:
        """The index of the right label, or None if the case has none."""

    @abstractmethod
    def predicted(self, reply: ModelReply, case: Case) -> int | None:
        """The index of the label that the reply gives, or None if it gives none or several."""

    def applies(self, case: Case) -> bool:
        return self.expected(case) is not None

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        expected = self.expected(case)
        return None if expected is None else self.predicted(reply, case) == expected


class Accuracy(ClassifierMetric):
    name = "accuracy"
    description = "Whether the reply names the right label, and no other."
    requirement = f"replies that are labels: a few words each, and at most {MAX_LABELS:,} different ones"

    @property
    def labels(self) -> list[str]:
        return self.context.labels.names

    def suits(self, case: Case) -> bool:
        return self.context.labels.is_class(case)

    def expected(self, case: Case) -> int | None:
        return self.context.labels.expected(case)

    def predicted(self, reply: ModelReply, case: Case) -> int | None:
        return self.context.labels.reader.read(reply.text)


class MacroF1(Accuracy):
    """A case's own score is whether it is right.

    The mean is over the labels that are expected or predicted.
    """

    name = "f1"
    description = "The mean of the labels' F1 scores, in which a rare label weighs as much as a common one."

    def counts(self, prediction: Prediction, case: Case, score: float) -> Sequence[float]:
        assert prediction.reply
        expected = self.expected(case)
        predicted = self.predicted(prediction.reply, case)
        return self._one_hot(expected if score else None) + self._one_hot(expected) + self._one_hot(predicted)

    def from_counts(self, totals: Floats) -> Floats:
        correct, expected, predicted = np.split(totals, 3, axis=-1)
        by_label = ratio(2 * correct, expected + predicted)
        return ratio(by_label.sum(axis=-1), (expected + predicted > 0).sum(axis=-1))

    def _one_hot(self, index: int | None) -> list[float]:
        counts = [0.0] * len(self.labels)
        if index is not None:
            counts[index] = 1.0
        return counts


class MultipleChoice(ClassifierMetric):
    name = "multiple_choice"
    description = "Whether the reply picks the right option, by its letter or its text."
    requirement = "prompts with options lettered A, B and so on, and replies that pick one"

    @cached_property
    def labels(self) -> list[str]:
        questions = filter(None, map(question_in, self.context.cases))
        most_options = max((max(len(options), answer + 1) for options, answer in questions), default=0)
        return list(LETTERS[:most_options])

    def suits(self, case: Case) -> bool:
        question = question_in(case)
        return bool(question and question.options)

    def expected(self, case: Case) -> int | None:
        question = question_in(case)
        return question.answer if question else None

    def predicted(self, reply: ModelReply, case: Case) -> int | None:
        question = question_in(case)
        choice = chosen_option(reply.text, question.options if question else [])
        return choice if choice is not None and choice < len(self.labels) else None
