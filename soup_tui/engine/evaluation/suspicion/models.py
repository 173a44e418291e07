"""Works out what the model and the run that the user named can each contribute."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.files import version_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.formats.example import Example
from soup_tui.engine.inference.cached_outputs import CachedOutputs, Compute, model_key
from soup_tui.engine.inference.model_files import is_sequence_classifier
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.pair_margins import likelihood_margins, reward_margins
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.selection.suspects.evidence import Floats
from soup_tui.engine.selection.suspects.pairs import RewardMargins
from soup_tui.engine.training.runs.registry import find_run, list_runs
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.tasks.pair_task import PairTask
from soup_tui.engine.training.trained_model import checkpoint_named, find_model, saved_model


@dataclass(frozen=True)
class Models:
    """`policy` was tuned on pairs, so its gain over its base model is a reward, as `reward_model` gives."""

    language_model: ModelRef | None = None
    reward_model: ModelRef | None = None
    policy: ModelRef | None = None
    run: Run | None = None

    @property
    def version(self) -> object:
        """What changes with any of the weights, or as the run records more losses."""
        keys = [ref and model_key(ref) for ref in (self.language_model, self.reward_model, self.policy)]
        has_losses = self.run and self.run.row_losses_file.exists()
        return keys, self.run and has_losses and (self.run.folder, version_of(self.run.row_losses_file))

    def reward(self, device: str, process: ModelProcess, progress: Progress) -> RewardMargins | None:
        def margins(compute: Compute[Example], model_ref: ModelRef, pairs: list[Example]) -> Floats:
            computed = CachedOutputs(model_ref, device, process).get(compute, pairs, progress)
            return np.concatenate(computed, dtype=np.float64)

        def implicit_margins(policy: ModelRef, pairs: list[Example]) -> Floats:
            tuned = margins(likelihood_margins, policy, pairs)
            return tuned - margins(likelihood_margins, policy.untuned, pairs)

        if self.reward_model:
            return partial(margins, reward_margins, self.reward_model)
        return partial(implicit_margins, self.policy) if self.policy else None


def find_models(model: str | None, run_name: str | None) -> Models:
    """`model` is a language model, a reward model or a run."""
    if model and _is_run(model):
        if run_name:
            raise InputError(f"{model} is a run, and {option_name('run')} names one too. Name only one run.")
        run_name = model
        model = None
    if model or run_name:
        require_extra("train", "A model's loss", "torch", "peft")
    of_run = _models_of_run(run_name) if run_name else Models()
    if not model:
        return of_run
    named = find_model(model, None, MaskOptions())
    if is_sequence_classifier(model):
        return Models(of_run.language_model, named, run=of_run.run)
    return Models(named, of_run.reward_model, of_run.policy, of_run.run)


def _is_run(name: str) -> bool:
    if Path(name).expanduser().exists():
        return Run(Path(name).expanduser()).state_file.exists() or checkpoint_named(name) is not None
    return any(run.stored_state().name == name for run in list_runs())


def _models_of_run(name: str) -> Models:
    run = find_run(name)
    config = run.config()
    task = config.training_task
    has_weights = run.stored_state().saved or run.last_checkpoint() is not None
    tuned = saved_model(run, checkpoint_named(name)) if has_weights else None
    if Output.REWARDS in task.outputs:
        return Models(reward_model=tuned, run=run)
    if not task.generates_text:
        return Models(run=run)
    # The run's own model has learned the wrong rows too, so its base model reads them.
    base = tuned or ModelRef("", config.inference_settings, is_chat=task.uses_chat_template)
    return Models(base.untuned, policy=tuned if isinstance(task, PairTask) else None, run=run)
