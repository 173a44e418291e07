"""Which labels a classifier gave to the cases of each label."""

from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.metrics.builtin.classification import ClassifierMetric
from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.metric import Metric

NO_LABEL = -1


class Confusion(NamedTuple):
    """For each case, the index in `labels` of its expected and its predicted label, or -1 for none."""

    labels: list[str]
    expected: list[int]
    predicted: list[int]


def confusion_of(metrics: Sequence[Metric], predictions: Sequence[Prediction]) -> Confusion | None:
    """The confusion table, if one of the metrics reads labels or choices."""
    classifier = next((metric for metric in metrics if isinstance(metric, ClassifierMetric)), None)
    if classifier is None:
        return None
    expected = []
    predicted = []
    for prediction, case in zip(predictions, classifier.context.cases, strict=True):
        reply = prediction.reply if classifier.covers(case) else None
        expected.append(_or_none(classifier.expected(case)) if reply else NO_LABEL)
        predicted.append(_or_none(classifier.predicted(reply, case)) if reply else NO_LABEL)
    return Confusion(classifier.labels, expected, predicted)


def _or_none(index: int | None) -> int:
    return NO_LABEL if index is None else index
