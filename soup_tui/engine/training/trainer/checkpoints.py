"""Writes a run's checkpoints, keeps the last two and the best, and resumes from one."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from soup_tui.engine.core.errors import require_known_version
from soup_tui.engine.training.runs.run import CHECKPOINT_STATE_FILE, checkpoint_step
from soup_tui.engine.training.trainer.learner import Learner
from soup_tui.engine.training.trainer.optimization import Optimization
from soup_tui.engine.training.trainer.sharding import load_shards, save_shards

_VERSION = 2
_LATEST_KEPT = 2


@dataclass
class TrainerState:
    """How far a run is. `best_metric` is the validation loss at the best step after any training.

    Where another metric picks that step, `best_score` is its value, negated if lower is better.
    """

    global_step: int = 0
    best_global_step: int | None = None
    best_metric: float | None = None
    best_score: float = 0.0
    validations_since_best: int = 0

    def add_validation(self, loss: float, score: float = 0.0) -> None:
        # Accuracy on few rows often ties, and then the loss decides.
        if self.best_metric is None or (score, -loss) > (self.best_score, -self.best_metric):
            self.best_score = score
            self.best_global_step = self.global_step
            self.best_metric = loss
            self.validations_since_best = 0
        else:
            self.validations_since_best += 1


class Checkpoints:
    """Every process calls each method."""

    def __init__(self, folder: Path, learner: Learner, optimization: Optimization) -> None:
        self._folder = folder
        self._learner = learner
        self._optimization = optimization
        self._processes = learner.inputs.processes
        self._is_sharded = learner.inputs.plan.fsdp
        # A model that needs sharding is too large to gather at every checkpoint. An adapter is not.
        self._has_whole_weights = not self._is_sharded or bool(learner.inputs.config.training.lora.r)

    def path(self, step: int) -> Path:
        return self._folder / f"checkpoint-{step}"

    def save(self, state: TrainerState) -> None:
        checkpoint = self.path(state.global_step)
        if self._processes.is_main:
            shutil.rmtree(checkpoint, ignore_errors=True)
            checkpoint.mkdir(parents=True)
        self._processes.wait_for_all()
        if self._is_sharded:
            save_shards(self._learner.model, self._optimization.optimizer, checkpoint)
        if self._has_whole_weights:
            self._learner.save_weights(checkpoint)
        if self._processes.is_main:
            self._optimization.save(checkpoint, with_optimizer=not self._is_sharded)
            (checkpoint / CHECKPOINT_STATE_FILE).write_text(
                json.dumps({"version": _VERSION} | vars(state), indent=2)
            )
            self._remove_old(state)
        self._processes.wait_for_all()

    def _remove_old(self, state: TrainerState) -> None:
        steps = sorted(map(checkpoint_step, self._folder.glob("checkpoint-*[0-9]")))
        # Any later one was left unfinished by an earlier attempt.
        kept = [step for step in steps if step <= state.global_step][-_LATEST_KEPT:]
        for step in set(steps) - {*kept, state.best_global_step}:
            shutil.rmtree(self.path(step))

    def resume(self, checkpoint: Path) -> TrainerState:
        stored = json.loads((checkpoint / CHECKPOINT_STATE_FILE).read_text())
        require_known_version(f"The checkpoint {checkpoint}", stored.get("version", 1), _VERSION)
        if self._is_sharded:
            load_shards(self._learner.model, self._optimization.optimizer, checkpoint)
        else:
            self._learner.load_weights(checkpoint)
        self._optimization.load(checkpoint)
        return TrainerState(**{name: stored[name] for name in vars(TrainerState()) if name in stored})

    def with_whole_weights(self, step: int) -> Path:
        """The checkpoint of a step, once any shards of its weights have been joined."""
        checkpoint = self.path(step)
        if not self._has_whole_weights:
            load_shards(self._learner.model, None, checkpoint)
            self._learner.save_weights(checkpoint)
        return checkpoint
