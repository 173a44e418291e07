"""Writes down what a training loop reports. Only a run's main process has a recorder."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.metrics import MetricsLine, MetricsReader, append_metric, write_metrics
from soup_tui.engine.training.runs.row_loss_file import append_row_losses, trim_row_losses
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.sources import source_of
from soup_tui.engine.training.runs.state import RunState
from soup_tui.engine.training.trackers.supervisor import TrackerSupervisor

_TASK_FIGURES = ("reward_accuracy", "reward_margin")


class RowLoss(NamedTuple):
    """One row's loss, from the forward pass that trained or validated it.

    `dataset` is an index into the run's training, validation and replay datasets, in that order, and `row`
    is the row's number in that dataset. A batch's loss is the mean of its rows' losses under `weight`, which
    for SFT is the number of trained tokens.
    """

    dataset: int
    row: int
    loss: float
    weight: int


@dataclass(frozen=True, kw_only=True)
class StepReport:
    """One optimizer step, over all processes. `grad_norm` is from before clipping.

    `task_metrics` has `reward_accuracy` and `reward_margin` for the tasks that have rewards.
    """

    step: int
    loss: float
    lr: float
    grad_norm: float
    tokens: int
    seconds: float
    memory: int
    rows: list[RowLoss]
    task_metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ValidationReport:
    """The held-out rows after a step.

    Step 0 is before any training. `metrics` are `training.eval_metrics`.
    """

    step: int
    loss: float
    rows: list[RowLoss]
    task_metrics: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


class Recorder:
    """Records a run from `first_step`, which is 0 or the step of the checkpoint that it resumes from."""

    def __init__(self, run: Run, state: RunState, config: Config, first_step: int) -> None:
        self._run = run
        self._sources = state.sources
        self._logging_steps = config.training.logging_steps
        self._unlogged: list[StepReport] = []
        self._trackers = TrackerSupervisor(run, state, config.training.report_to)
        # Steps past the checkpoint are about to be taken again.
        earlier, _ = MetricsReader().read_new(run.metrics_file)
        kept = [metric for metric in earlier if metric.step <= first_step] if first_step else []
        write_metrics(run.metrics_file, kept)
        trim_row_losses(run.row_losses_file, first_step)
        self._validated_step = max((metric.step for metric in kept if metric.is_validation), default=None)

    def record_step(self, report: StepReport) -> None:
        append_row_losses(self._run.row_losses_file, report.step, report.rows)
        self._unlogged.append(report)
        if report.step % self._logging_steps == 0:
            self._log_steps()

    def record_validation(self, report: ValidationReport) -> None:
        self._log_steps()
        if report.step == self._validated_step:  # It was measured before the run was resumed, too.
            return
        self._validated_step = report.step
        figures = {"loss": report.loss} | _task_figures([report.task_metrics])
        metric = MetricsLine(
            report.step,
            time.time(),
            eval_source_loss=self._source_losses(report.rows),
            eval_metrics=report.metrics,
        )
        self._write(_with_figures(metric, {f"eval_{name}": value for name, value in figures.items()}))

    def close(self) -> None:
        """Write what is pending. It is called however the training ends."""
        try:
            self._log_steps()
        finally:
            self._trackers.close()

    def _log_steps(self) -> None:
        reports = self._unlogged
        if not reports:
            return
        self._unlogged = []
        last = reports[-1]
        metric = MetricsLine(
            last.step,
            time.time(),
            tokens=sum(report.tokens for report in reports),
            seconds=round(sum(report.seconds for report in reports), 4),
            memory=last.memory,
            source_loss=self._source_losses(row for report in reports for row in report.rows),
        )
        norms = [report.grad_norm for report in reports]
        figures = {
            "loss": sum(report.loss for report in reports) / len(reports),
            "grad_norm": max(norms) if all(map(math.isfinite, norms)) else math.inf,
            "lr": last.lr,
        }
        self._write(
            _with_figures(metric, figures | _task_figures([report.task_metrics for report in reports]))
        )
        self._trackers.keep_running()

    def _source_losses(self, rows: Iterable[RowLoss]) -> dict[str, float]:
        totals: dict[str, float] = defaultdict(float)
        weights: dict[str, int] = defaultdict(int)
        for row in rows:
            source = source_of(self._sources, row.dataset, row.row)
            if source and row.weight:
                totals[source.label] += row.loss * row.weight
                weights[source.label] += row.weight
        return {
            label: total / weights[label] for label, total in sorted(totals.items()) if math.isfinite(total)
        }

    def _write(self, metric: MetricsLine) -> None:
        append_metric(self._run.metrics_file, metric)
        with self._run.log_file.open("a", encoding="utf-8") as log:
            print(_log_line(metric), file=log)


def _task_figures(reports: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each of the task's figures, over the reports that have it."""
    values = {name: [report[name] for report in reports if name in report] for name in _TASK_FIGURES}
    return {name: sum(found) / len(found) for name, found in values.items() if found}


def _with_figures(metric: MetricsLine, figures: Mapping[str, float]) -> MetricsLine:
    finite = {name: value for name, value in figures.items() if math.isfinite(value)}
    non_finite = tuple(name for name in figures if name not in finite)
    return msgspec.structs.replace(metric, **finite, non_finite=non_finite)


def _log_line(metric: MetricsLine) -> str:
    parts = [f"step {metric.step}", *(f"{name} {value:.4g}" for name, value in metric.figures().items())]
    parts += [f"{name} not finite" for name in metric.non_finite]
    if metric.seconds:
        parts.append(f"{metric.tokens / metric.seconds:,.0f} tokens/s")
    by_source = metric.source_loss or metric.eval_source_loss
    if len(by_source) > 1:
        parts += [f"{label} {loss:.4g}" for label, loss in by_source.items()]
    return "  ".join(parts)
