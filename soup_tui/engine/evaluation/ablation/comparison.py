"""Compares the arm that has the change with the other arms, over rows and seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from soup_tui.engine.evaluation.ablation.arms import Arm
from soup_tui.engine.metrics.case import Prediction
from soup_tui.engine.metrics.comparison import Change, MetricComparison, compare
from soup_tui.engine.metrics.formatting import describe
from soup_tui.engine.metrics.metric import Metric

_VERBS = {
    Change.BETTER: "beats",
    Change.WORSE: "is worse than",
    Change.UNCLEAR: "shows no clear difference from",
}


@dataclass(frozen=True)
class AblationScorecard:
    """For each other arm, the comparisons in which that arm is the base and the change's is the tuned."""

    against: dict[Arm, list[MetricComparison]]

    def summarize(self, change_name: str) -> str:
        sentences: list[str] = []
        for arm, (main, *others) in self.against.items():
            subject = "It" if sentences else change_name[0].upper() + change_name[1:]
            sentence = f"{subject} {_VERBS[main.change]} {arm.description}: {describe(main)}"
            for change in (Change.BETTER, Change.WORSE):
                names = [metric.name for metric in others if metric.change is change]
                if names and change is not main.change:
                    sentence += f", but is {change} in {', '.join(names)}"
            sentences.append(sentence + ".")
        return " ".join(sentences)


def compare_arms(
    metrics: Sequence[Metric], predictions: Mapping[Arm, Sequence[Sequence[Prediction]]]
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
    return AblationScorecard(against)
