"""`runs compare`: puts runs side by side, with their metrics and what differs in their settings and rows."""

from dataclasses import dataclass, field

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.wording import command_name
from soup_tui.engine.evaluation.run_comparison.compared_run import open_runs
from soup_tui.engine.evaluation.run_comparison.comparison import RunComparison
from soup_tui.engine.evaluation.run_comparison.data_difference import data_differences
from soup_tui.engine.evaluation.run_comparison.evaluation import TaskMetricOptions, task_metrics
from soup_tui.engine.evaluation.run_comparison.figures import training_figures
from soup_tui.engine.evaluation.run_comparison.settings import library_differences, setting_differences


@dataclass(frozen=True, kw_only=True)
class _Runs:
    """As a separate base class, this is listed before the other options."""

    runs: tuple[str, ...] = option(
        "Two or more runs, by name or folder. The others are compared with the first.", positional=True
    )


@dataclass(frozen=True, kw_only=True)
class CompareRunsOptions(TaskMetricOptions, _Runs):
    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.runs) < 2:
            raise InputError(f"Name at least two runs to compare. {command_name('runs')} lists them.")


@dataclass(frozen=True, kw_only=True)
class CompareRunsResult(Result):
    """`rows` counts those of all the runs."""

    comparison: RunComparison = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | self.comparison.to_json() | {"summary": self.summary}


@Operation
def compare_runs(options: CompareRunsOptions, progress: Progress) -> CompareRunsResult:
    """Each run is compared with the first. Task metrics come from the answers that `eval` has cached, on rows
    that no run trained on, and each difference has a paired 95% confidence interval. No model is run unless
    you ask for that.
    """
    findings: list[Finding] = []
    runs = open_runs(options.runs, findings, progress)
    comparison = RunComparison(
        runs=training_figures(runs),
        settings=setting_differences(runs),
        libraries=library_differences(runs),
        data=data_differences(runs, progress),
        task_metrics=task_metrics(runs, options, findings, progress),
    )
    return CompareRunsResult(
        rows=sum(len(run.rows) for run in runs if run.rows),
        summary=comparison.summarize(),
        findings=worst_first(findings),
        exhibits=[comparison],
        comparison=comparison,
    )
