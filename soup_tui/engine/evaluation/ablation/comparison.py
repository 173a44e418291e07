"""Compares the arm that has the change with the other arms, over rows and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.ablation.arms import Arm, Arms
from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.comparison import Change, MetricComparison, compare
from soup_tui.engine.metrics.formatting import describe_verdict
from soup_tui.engine.metrics.metric import Metric


@dataclass(frozen=True)
class AblationScorecard:
    """For each other arm, the comparisons in which that arm is the base and the change's is the tuned."""

    against: dict[Arm, list[MetricComparison]]
    # How a sentence refers to each arm.
    descriptions: Mapping[Arm, str]

    def summarize(self, change_name: str) -> str:
        subject = change_name[0].upper() + change_name[1:]
        return "\n".join(
            describe_verdict(
                change_name if metrics[0].change is Change.UNCLEAR else subject,
                self.descriptions[arm],
                count(metrics[0].rows, "row"),
                metrics,
            )
            for arm, metrics in self.against.items()
        )


def compare_arms(
    metrics: Sequence[Metric], predictions: Mapping[Arm, Sequence[Sequence[Prediction]]], arms: Arms
) -> AblationScorecard:
    against: dict[Arm, list[MetricComparison]] = {}
    for arm in [arm for arm in predictions if arm is not Arm.WITH]:
        comparisons = []
        for metric in metrics:
            scores = map(metric.score_both, predictions[arm], predictions[Arm.WITH])
            of_arm, of_change = zip(*scores, strict=True)
            comparisons.append(compare(metric, of_arm, of_change))
        if measured := list(filter(None, comparisons)):
            against[arm] = measured
    return AblationScorecard(against, {arm: arms.describe(arm) for arm in against})
