"""Finds metrics by name, and chooses those that suit a dataset."""

from collections.abc import Collection, Sequence

from soup_tui.engine.metrics.builtin.likelihood import Loss
from soup_tui.engine.metrics.builtin.text import ExactMatch
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.metrics.metric import Metric, MetricContext


def choose_metrics(
    names: Sequence[str], context: MetricContext, available: Collection[Output]
) -> list[Metric]:
    """The named metrics or, without names, those that suit the cases. The first is the main one.

    The symptoms come last, if any of the others needs a reply. `available` is what the models can give.
    """
    metrics: list[Metric] = [ExactMatch(context), Loss(context)]
    return [metric for metric in metrics if metric.needs in available and (not names or metric.name in names)]
