"""Writes down what a training loop reports. Only a run's main process has a recorder."""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from soup_tui.engine.training.config import Config
from soup_tui.engine.training.runs.metrics import Metric, append_metric, write_metrics
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import RunState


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
    """The held-out rows after a step. Step 0 is before any training."""

    step: int
    loss: float
    rows: list[RowLoss]
    task_metrics: dict[str, float] = field(default_factory=dict)


class Recorder:
    """Records a run from `first_step`, which is 0 or the step of the checkpoint that it resumes from."""

    def __init__(self, run: Run, state: RunState, config: Config, first_step: int) -> None:
        self._run = run
        self._logging_steps = config.training.logging_steps
        self._unlogged: list[StepReport] = []
        # Steps past the checkpoint are about to be taken again.
        earlier = run.metrics() if first_step else []
        write_metrics(run.metrics_file, [metric for metric in earlier if metric.step <= first_step])

    def record_step(self, report: StepReport) -> None:
        self._unlogged.append(report)
        if report.step % self._logging_steps == 0:
            self._log_steps()

    def record_validation(self, report: ValidationReport) -> None:
        append_metric(self._run.metrics_file, Metric(report.step, time.time(), eval_loss=report.loss))

    def close(self) -> None:
        """Write what is pending. It is called however the training ends."""
        self._log_steps()

    def _log_steps(self) -> None:
        reports = self._unlogged
        if not reports:
            return
        self._unlogged = []
        last = reports[-1]
        metric = Metric(
            last.step,
            time.time(),
            loss=sum(report.loss for report in reports) / len(reports),
            lr=last.lr,
            tokens=sum(report.tokens for report in reports),
            seconds=round(sum(report.seconds for report in reports), 4),
            memory=last.memory,
        )
        append_metric(self._run.metrics_file, metric)
