"""The steps of a run: training on one batch, and validating.

A step's loss is the weighted mean over all its rows, so it is the same for any number of processes and
micro-batches.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from soup_tui.engine.core.errors import CancelledError, InputError
from soup_tui.engine.inference.request_types import Answer, ModelRequest
from soup_tui.engine.training.batching import Item, token_count
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.runs.recorder import RowLoss, StepReport, ValidationReport
from soup_tui.engine.training.tasks.base import Losses
from soup_tui.engine.training.trainer.batch_runner import BatchRunner, free_device_memory
from soup_tui.engine.training.trainer.hardware import peak_memory
from soup_tui.engine.training.trainer.learner import Learner
from soup_tui.engine.training.trainer.optimization import Optimization

_MIN_VALIDATION_BATCH_SIZE = 32


class _Outcome(NamedTuple):
    """One loss of a forward pass, with the reward margin if the task has one."""

    row: RowLoss
    margin: float | None


class Trainer:
    def __init__(self, learner: Learner, on_step_down: Callable[[Plan], None]) -> None:
        inputs = learner.inputs
        self.learner = learner
        self.optimization = Optimization(learner.model, inputs.config, inputs.plan)
        self._inputs = inputs
        if inputs.plan.gradient_checkpointing:
            learner.enable_gradient_checkpointing()
        self.runner = BatchRunner(
            inputs.config,
            inputs.plan,
            inputs.workload,
            inputs.processes,
            learner.layout,
            partial(_apply_smaller_plan, learner, on_step_down),
        )

    def all_batches(self) -> Iterator[list[int]]:
        """The samples of step 1, step 2 and so on, without end."""
        for epoch in count():
            is_empty = True
            for batch in self.learner.batches(epoch):
                is_empty = False
                yield batch
            if is_empty:
                raise InputError(
                    "No step was trained: the rows do not fill one batch without repeating a text. "
                    "Lower training.batch_size."
                )

    def validation_batches(self) -> list[list[int]]:
        if not self._inputs.validation:
            return []
        size = max(self._inputs.plan.effective_batch_size, _MIN_VALIDATION_BATCH_SIZE)
        return self.learner.validation_batches(size)

    def try_worst_batch(self) -> None:
        """Find out now, and not hours in, whether the largest micro-batch fits beside the optimizer."""
        samples = self._inputs.train
        lengths = self._inputs.config.training_task.sequence_lengths(samples.table)
        batch = np.argsort(-lengths, kind="stable")[: self._inputs.plan.effective_batch_size].tolist()
        items = self.learner.items(samples, batch)
        self.learner.model.train()

        def attempt() -> None:
            held = self.optimization.stand_in_for_state()
            batches = self.runner.split(items)
            # Twice, as a later micro-batch also has the gradients of the earlier ones beside it.
            for micro_batch in (max(batches, key=_longest), max(batches, key=token_count)):
                self.optimization.backward(self.learner.losses(samples, micro_batch, 0.0).values.sum())
            del held

        self.runner.retrying(attempt, self.learner.model.zero_grad)
        self.learner.model.zero_grad()

    def accumulate_gradients(self, batch: Sequence[int]) -> tuple[list[_Outcome], int]:
        """Leave the batch's gradient in the model. Return its losses, and how many tokens it has."""
        samples = self._inputs.train
        processes = self._inputs.processes
        is_sharded = self._inputs.plan.fsdp
        items = self.learner.items(samples, batch)
        self.learner.model.train()
        kl = self.learner.estimate_kl(self.runner, samples, batch)
        # FSDP averages the processes' gradients, where a sum is wanted.
        scale = processes.count if is_sharded else 1
        scale_per_weight = scale / max(sum(row.weight for item in items for row in item.rows), 1)

        def work(micro_batch: list[Item]) -> list[_Outcome]:
            losses = self.learner.losses(samples, micro_batch, kl)
            weights = [row.weight * scale_per_weight for item in micro_batch for row in item.rows]
            self.optimization.backward(losses.values @ losses.values.new_tensor(weights))
            return _outcomes(micro_batch, losses)

        outcomes = self.runner.run(items, work, self.learner.model.zero_grad)
        if not is_sharded:
            processes.sum_gradients(self.optimization.parameters)
        return outcomes, token_count(items)

    def train_step(self, step: int, batch: Sequence[int]) -> StepReport:
        started = time.perf_counter()
        # Dropout depends on the step alone, so a resumed run continues as an unbroken one would.
        entropy = [self._inputs.config.training.seed, step, self._inputs.processes.rank]
        torch.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        outcomes, tokens = self.accumulate_gradients(batch)
        loss = _mean_loss([outcome.row for outcome in outcomes])
        grad_norm = self.optimization.step(step)
        return StepReport(
            step=step,
            loss=loss,
            lr=self.optimization.learning_rate(step),
            grad_norm=grad_norm,
            tokens=tokens,
            seconds=time.perf_counter() - started,
            memory=peak_memory(self._inputs.processes.device),
            rows=_by_row(outcomes),
            task_metrics=_reward_metrics(outcomes),
        )

    def validate(self, step: int, should_stop: Callable[[], bool]) -> ValidationReport | None:
        """The loss on the held-out rows, or None if the run is asked to stop first."""
        samples = self._inputs.validation
        assert samples
        self.learner.model.eval()
        outcomes: list[_Outcome] = []
        for batch in self.validation_batches():
            if should_stop():
                return None
            kl = self.learner.estimate_kl(self.runner, samples, batch)
            outcomes += self.runner.run(
                self.learner.items(samples, batch), partial(self._evaluate, samples, kl)
            )
        rows = _by_row(outcomes)
        return ValidationReport(
            step=step, loss=_mean_loss(rows), rows=rows, task_metrics=_reward_metrics(outcomes)
        )

    def answer(self, requests: Sequence[ModelRequest], on_progress: Callable[[], None]) -> list[Answer]:
        """The model's answers, to which each process contributes a share.

        `on_progress` may raise CancelledError in any process, and then this does in all of them.
        """
        processes = self._inputs.processes
        own = np.array_split(np.arange(len(requests)), processes.count)[processes.rank].tolist()
        answers: dict[int, Answer] = {}

        def keep(position: int, answer: Answer) -> None:
            answers[own[position]] = answer
            on_progress()

        self.learner.model.eval()
        free_device_memory()
        with suppress(CancelledError):
            self.learner.answer([requests[index] for index in own], keep)
        free_device_memory()
        all_answers = dict(processes.gather(list(answers.items())))
        if len(all_answers) < len(requests):
            raise CancelledError("Stopped.")
        return [all_answers[index] for index in range(len(requests))]

    def _evaluate(self, samples: Samples, kl: float, items: list[Item]) -> list[_Outcome]:
        with torch.no_grad():
            return _outcomes(items, self.learner.losses(samples, items, kl))


def _apply_smaller_plan(learner: Learner, notify: Callable[[Plan], None], plan: Plan) -> None:
    if plan.gradient_checkpointing:
        learner.enable_gradient_checkpointing()
    notify(plan)


def _longest(items: list[Item]) -> int:
    return max(sum(item.lengths) for item in items)


def _outcomes(items: list[Item], losses: Losses) -> list[_Outcome]:
    rows = [row for item in items for row in item.rows]
    margins = [None] * len(rows) if losses.margins is None else losses.margins.tolist()
    return [
        _Outcome(RowLoss(row.dataset, row.row, loss, row.weight), margin)
        for row, loss, margin in zip(rows, losses.values.tolist(), margins, strict=True)
    ]


def _mean_loss(rows: Sequence[RowLoss]) -> float:
    return sum(row.loss * row.weight for row in rows) / max(sum(row.weight for row in rows), 1)


def _by_row(outcomes: Sequence[_Outcome]) -> list[RowLoss]:
    """One loss for each row, which may have several sequences."""
    parts = defaultdict(list)
    for outcome in outcomes:
        parts[outcome.row.dataset, outcome.row.row].append(outcome.row)
    return [
        RowLoss(dataset, row, _mean_loss(own), sum(part.weight for part in own))
        for (dataset, row), own in sorted(parts.items())
    ]


def _reward_metrics(outcomes: Sequence[_Outcome]) -> dict[str, float]:
    margins = [outcome.margin for outcome in outcomes if outcome.margin is not None]
    if not margins:
        return {}
    return {"reward_accuracy": fmean(margin > 0 for margin in margins), "reward_margin": fmean(margins)}
