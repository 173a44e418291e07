"""Short runs that are trained and evaluated in one process, and never saved. For a ModelProcess."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.request_types import Answer, ModelRequest
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan
from soup_tui.engine.training.runs.launch import claim_new
from soup_tui.engine.training.runs.process import prepare_run

if TYPE_CHECKING:
    from soup_tui.engine.training.trainer.trainer import Trainer

_STEPS_TO_TIME = 3


class Pace(NamedTuple):
    """The steps that a config's run would take, the rows in each, and the time that each takes here."""

    steps: int
    effective_batch_size: int
    seconds_per_step: float


def measure_pace(config: Config, is_timed: bool, progress: Progress) -> Pace:
    """Plan the run and, if it `is_timed`, train its first few steps."""
    progress.update("timing a few steps" if is_timed else "planning", 0, 1)
    with _prepared_run(config) as (plan, _):
        pace = Pace(plan.steps, plan.effective_batch_size, 0.0)
    if not is_timed:
        return pace
    short = replace(config.training, max_steps=_STEPS_TO_TIME, epochs=None)
    with _prepared_run(replace(config, training=short)) as (_, load_trainer):
        trainer = load_trainer()
        batches = islice(trainer.all_batches(), _STEPS_TO_TIME)
        seconds = [trainer.train_step(step, batch).seconds for step, batch in enumerate(batches, 1)]
    # The first step also warms up.
    return pace._replace(seconds_per_step=fmean(seconds[1:]))


def train_and_answer(
    config: Config, requests: Sequence[ModelRequest], stage: str, progress: Progress
) -> list[Answer]:
    """Train the config's run, and answer the requests with the model that it ends with."""
    progress.update(f"{stage}: loading", 0, 1)
    with _prepared_run(config) as (plan, load_trainer):
        trainer = load_trainer()
        for step, batch in enumerate(islice(trainer.all_batches(), plan.steps), 1):
            progress.update(f"{stage}: training", step - 1, plan.steps)
            if not math.isfinite(trainer.train_step(step, batch).loss):
                raise SoupError(f"Loss became NaN at step {step:,} of {stage}. Try a lower training.lr.")
        answered = count(1)
        return trainer.answer(
            requests, lambda: progress.update(f"{stage}: evaluating", next(answered), len(requests))
        )


@contextmanager
def _prepared_run(config: Config) -> Iterator[tuple[Plan, Callable[[], "Trainer"]]]:
    """The plan of a run in a temporary folder, and the function that loads its model."""
    from soup_tui.engine.training.trainer.batch_runner import free_device_memory
    from soup_tui.engine.training.trainer.training_loop import TrainingLoop

    # An earlier run's model is held in reference cycles, and would count against this one's plan.
    free_device_memory()
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        config = replace(config, output=Path(folder, "run"))
        run, lock = claim_new(config, listed=False)
        with lock:
            state = run.stored_state()
            prepare_run(run, state, config)
            assert state.plan

            def load_trainer() -> "Trainer":
                loop = TrainingLoop(run, state, config)
                loop.prepare()
                return loop.trainer

            yield state.plan, load_trainer
