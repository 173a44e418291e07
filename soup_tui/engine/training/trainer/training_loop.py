"""One process's part in a run: train from the last checkpoint, validate, and save the model."""

import math
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path

import torch

from soup_tui.engine.core.errors import CancelledError, SoupError
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.model_version import weights_sample
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.held_out_metrics import HeldOutMetrics
from soup_tui.engine.training.model_card.card import update_run_card
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.rows.preparation import TRAIN_FILE, VALIDATION_FILE
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.runs.model_files import move_model_into_place
from soup_tui.engine.training.runs.recorder import Recorder
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState
from soup_tui.engine.training.trainer.checkpoints import Checkpoints, TrainerState
from soup_tui.engine.training.trainer.distributed import Processes, broadcast_from_main_process
from soup_tui.engine.training.trainer.learner import LearnerInputs
from soup_tui.engine.training.trainer.trainer import Trainer

# With early stopping, a run validates at least this often.
_MIN_VALIDATIONS_TO_STOP_EARLY = 10


def train_and_save(run: Run, state: RunState, config: Config) -> None:
    """Train from the last checkpoint, if there is one, and record how the run ended."""
    loop = TrainingLoop(run, state, config)
    loop.train()
    loop.finish()


class TrainingLoop:
    """Every process has one, and only the main one writes to the run's folder."""

    def __init__(self, run: Run, state: RunState, config: Config) -> None:
        assert state.plan
        self._run = run
        self._state = state
        self._config = config
        self._plan = state.plan
        self._processes = Processes(state.plan.device)
        self._recorder: Recorder | None = None
        self._progress = TrainerState()
        self._steps_per_epoch = config.training_task.steps_per_epoch(state.workload, state.plan)
        validation_file = run.tokens_folder / VALIDATION_FILE
        self._inputs = LearnerInputs(
            config=config,
            plan=state.plan,
            workload=state.workload,
            processes=self._processes,
            train=Samples(run.tokens_folder / TRAIN_FILE),
            validation=Samples(validation_file) if validation_file.exists() else None,
            checkpoint=run.last_checkpoint(),
        )
        self._held_out_metrics = None
        if config.training.computes_metrics:
            self._held_out_metrics = HeldOutMetrics(config, run.tokens_folder)
        # Every process draws the same adapter.
        torch.manual_seed(config.training.seed)
        learner = config.training_task.build_learner(self._inputs)
        state.base_weights = state.base_weights or weights_sample(config.base)
        self.trainer = Trainer(learner, self._note_smaller_plan)
        self._checkpoints = Checkpoints(run.checkpoints_folder, learner, self.trainer.optimization)
        self._add_notes(learner.notes)

    def train(self) -> None:
        self.prepare()
        first_step = self._progress.global_step
        if self._processes.is_main:
            self._recorder = Recorder(self._run, self._state, self._config, first_step)
        with closing(self._recorder) if self._recorder else nullcontext():
            if not first_step and self._inputs.validation:
                self._begin_stage("validating the base model")
                self._validate()
            self._state.phase = Phase.TRAINING
            self._begin_stage("training")
            for batch in islice(self.trainer.all_batches(), first_step, self._plan.steps):
                if self._has_stopped_improving() or not self._take_step(batch):
                    break

    def prepare(self) -> None:
        """Do what comes before the first step, and load the checkpoint to resume from."""
        if self._plan.device == "cuda":
            self._begin_stage("trying the largest batch")
            self.trainer.try_worst_batch()
        learner = self.trainer.learner
        learner.model.eval()
        learner.prepare(self.trainer.runner, self._batches_seen(), self._run.tokens_folder, self._begin_stage)
        if self._inputs.checkpoint:
            self._progress = self._checkpoints.resume(self._inputs.checkpoint)

    def _batches_seen(self) -> Iterator[tuple[Samples, list[int]]]:
        """Batches that cover every sample that the run will see. Most tasks never ask for them."""
        # A run of less than one epoch never sees the other samples.
        for batch in islice(self.trainer.learner.batches(0), self._plan.steps):
            yield self._inputs.train, batch
        if self._inputs.validation:
            for batch in self.trainer.validation_batches():
                yield self._inputs.validation, batch

    def _take_step(self, batch: list[int]) -> bool:
        """Train, validate and save as is due. Return whether to go on."""
        progress = self._progress
        progress.global_step += 1
        step = progress.global_step
        report = self.trainer.train_step(step, batch)
        if self._recorder:
            self._recorder.record_step(report)
        # Raised once the step is recorded, so that the rows behind it can be looked up.
        if not math.isfinite(report.loss):
            value = "NaN" if math.isnan(report.loss) else "infinite"
            raise SoupError(f"Loss became {value} at step {step:,}. Try a lower training.lr.")
        is_last = step == self._plan.steps
        if self._inputs.validation and (is_last or step % self._steps_between_validations() == 0):
            self._validate()
        goes_on = not is_last and not self._has_stopped_improving() and not self._should_stop()
        if not goes_on or progress.best_global_step == step or step % self._config.training.save_steps == 0:
            self._checkpoints.save(progress)
            self._state.best_step = progress.best_global_step
            self._state.best_eval_loss = progress.best_metric
            self._save_state()
        return goes_on

    def _steps_between_validations(self) -> int:
        training = self._config.training
        if training.eval_steps:
            return training.eval_steps
        if training.early_stopping_patience:
            return min(self._steps_per_epoch, math.ceil(self._plan.steps / _MIN_VALIDATIONS_TO_STOP_EARLY))
        return self._steps_per_epoch

    def _validate(self) -> None:
        step = self._progress.global_step
        # After the last step, there is nothing left to resume.
        may_stop = step < self._plan.steps
        report = self.trainer.validate(step, lambda: may_stop and self._should_stop())
        if report is None or not math.isfinite(report.loss):
            return
        try:
            report = replace(report, metrics=self._measure(may_stop=may_stop))
        except CancelledError:
            return
        if self._recorder:
            self._recorder.record_validation(report)
        if step:
            self._progress.add_validation(report.loss, self._score_of(report.metrics))

    def _measure(self, *, may_stop: bool) -> dict[str, float]:
        if not self._held_out_metrics:
            return {}

        def check_for_stop() -> None:
            if may_stop and self._run.should_stop():
                raise CancelledError

        values = self._held_out_metrics.measure(
            lambda requests: self.trainer.answer(requests, check_for_stop)
        )
        # A user's function may give each process another score, and all must pick the same best step.
        return broadcast_from_main_process(lambda: values)

    def _score_of(self, metrics: dict[str, float]) -> float:
        """The metric that picks the best step, turned so that higher is better."""
        name = self._config.training.best_model_metric
        if not name or not self._held_out_metrics:
            return 0.0
        if name not in metrics:
            return -sys.float_info.max
        return metrics[name] if self._held_out_metrics.is_higher_better(name) else -metrics[name]

    def _has_stopped_improving(self) -> bool:
        patience = self._config.training.early_stopping_patience
        return patience is not None and self._progress.validations_since_best >= patience

    def _should_stop(self) -> bool:
        # All processes must stop at the same point, or one would wait for the others for ever.
        return any(self._processes.gather([self._processes.is_main and self._run.should_stop()]))

    def finish(self) -> None:
        """Save the model if the training is complete, and record how the run ended."""
        step = self._progress.global_step
        if step < self._plan.steps and not self._has_stopped_improving():
            self._state.end(Phase.STOPPED, f"Stopped at step {step:,}, with a checkpoint to resume from.")
        else:
            self._state.steps = step
            self._save_model(self._checkpoints.with_whole_weights(self._step_to_save()))
        if self._processes.is_main:
            self._run.free_reserved_space()
        self._save_state()

    def _step_to_save(self) -> int:
        last = self._progress.global_step
        best = self._progress.best_global_step
        metric = self._config.training.best_model_metric
        if last < self._plan.steps:
            cause = f"{metric} no longer improved" if metric else "the validation loss no longer fell"
            self._add_notes([f"Stopped early at step {last:,}, as {cause}."])
        if best is None or best == last:
            return last
        peak = f"The validation {metric} was best" if metric else "The validation loss was lowest"
        peak += f" at step {best:,}"
        if self._config.training.saves_best_model:
            self._add_notes([f"{peak}, so that is the model that was saved."])
            return best
        self._add_notes([f"{peak}, which is kept in checkpoints/{self._checkpoints.path(best).name}."])
        return last

    def _save_model(self, checkpoint: Path) -> None:
        if not self._processes.is_main:
            return
        self._state.set_stage("saving")
        self._save_state()
        learner = self.trainer.learner
        # They hold on to the weights, whose memory the saving may need.
        del self.trainer, self._checkpoints
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=self._run.folder) as staging:
            learner.save_model(checkpoint, Path(staging))
            self._add_notes(learner.notes)
            move_model_into_place(self._run, self._state, Path(staging))
        update_run_card(Run(self._run.folder))
        saved = "adapter" if ADAPTER_CONFIG in self._state.saved else "model"
        self._state.end(Phase.FINISHED, f"The {saved} is in {self._run.folder}.")

    def _begin_stage(self, stage: str, fraction: float = 0) -> None:
        """Say what comes next before the first step, unless the run has been asked to stop."""
        if self._should_stop():
            raise CancelledError
        previous = self._state.message
        self._state.set_stage(stage, fraction)
        if self._state.message != previous:
            self._save_state()

    def _note_smaller_plan(self, plan: Plan) -> None:
        self._state.step_down(plan)
        self._save_state()

    def _add_notes(self, notes: list[str]) -> None:
        self._state.notes += [note for note in notes if note not in self._state.notes]

    def _save_state(self) -> None:
        if self._processes.is_main:
            self._run.save(self._state)
