"""Everything that a comparison of runs found, and its summary."""

from dataclasses import dataclass

from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.run_comparison.data_difference import DataDifference
from soup_tui.engine.evaluation.run_comparison.figures import RunFigures
from soup_tui.engine.evaluation.run_comparison.settings import SettingDifference
from soup_tui.engine.evaluation.run_comparison.task_metrics import TaskMetrics
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.metrics.formatting import describe_verdict


@dataclass(frozen=True, kw_only=True)
class RunComparison:
    """`data` lacks any run whose rows are not known, and `task_metrics` is None if there can be none."""

    runs: list[RunFigures]
    settings: list[SettingDifference]
    libraries: list[SettingDifference]
    data: list[DataDifference]
    task_metrics: TaskMetrics | None

    @property
    def scorecards(self) -> list[Scorecard]:
        return self.task_metrics.scorecards if self.task_metrics else []

    @property
    def unevaluated(self) -> list[str]:
        """The runs for which evaluating would add to the task metrics."""
        return self.task_metrics.unevaluated if self.task_metrics else []

    def verdicts(self) -> list[str]:
        return list(map(_verdict, self.scorecards))

    def summarize(self) -> str:
        first, *others = self.runs
        sentences = [f"The runs differ in {count(len(self.settings), 'setting')}."]
        for difference in self.data:
            changes = [f"{rows:,} {change.label}" for change, rows in difference.counts().items()]
            if changes:
                sentences.append(f"Rows of {difference.name} against {first.name}: {', '.join(changes)}.")
        if len(self.data) == len(others) and len(sentences) == 1:
            sentences.append("They have the same rows.")
        sentences += self.verdicts()
        if self.unevaluated:
            sentences.append(
                f"Answers of {', '.join(self.unevaluated)} are missing from the task metrics; "
                f"{option_name('evaluate', True)} generates them."
            )
        return " ".join(sentences)

    def to_json(self) -> Record:
        return {
            "runs": [run.to_json() for run in self.runs],
            "metrics": [
                {"run": scorecard.tuned_name, **metric.to_json()}
                for scorecard in self.scorecards
                for metric in scorecard.metrics
            ],
            "evaluation": self.task_metrics.to_json() if self.task_metrics else None,
            "settings": [each.to_json() for each in self.settings],
            "libraries": [each.to_json() for each in self.libraries],
            "data": [each.to_json() for each in self.data],
        }


def _verdict(scorecard: Scorecard) -> str:
    rows = count(scorecard.main.rows, "row")
    return describe_verdict(scorecard.tuned_name, scorecard.base_name, rows, scorecard.metrics)
