"""Which labels a classifier gave to the cases of each label."""

from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.metric import Metric


class Confusion(NamedTuple):
    """For each case, the index in `labels` of its expected and its predicted label, or -1 for none."""

    labels: list[str]
    expected: list[int]
    predicted: list[int]


def confusion_of(metrics: Sequence[Metric], predictions: Sequence[Prediction]) -> Confusion | None:
    """The confusion table, if one of the metrics reads labels or choices."""
    return None
