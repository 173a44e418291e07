"""Trains and evaluates the arms of an ablation, seed after seed, within a time budget."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic

from soup_tui.engine.core.errors import CancelledError, InputError
from soup_tui.engine.core.files import cache_folder, file_sha256
from soup_tui.engine.core.options import build
from soup_tui.engine.core.permissions import OWNER_ONLY
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.text import count, duration
from soup_tui.engine.core.user_code import load_function
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.ablation.arms import Arm, Arms
from soup_tui.engine.evaluation.ablation.settings import with_schedule
from soup_tui.engine.evaluation.answer_cache import MISSING, AnswerCache
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_version import model_version
from soup_tui.engine.inference.request_types import Answer, ModelRequest
from soup_tui.engine.masking.named_templates import file_version
from soup_tui.engine.metrics.case import Output, Prediction
from soup_tui.engine.metrics.predicting import Predictor
from soup_tui.engine.storage.origins import fingerprint
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.sources import open_replay
from soup_tui.engine.training.trainer.short_runs import Pace, measure_pace, train_and_answer
from soup_tui.version import __version__

MAX_DEFAULT_STEPS = 200
_MIN_STEPS = 5
# The rest of the budget is for loading and evaluating.
_BUDGET_SHARE_FOR_STEPS = 0.6


class _OutOfTimeError(CancelledError):
    pass


@dataclass(kw_only=True)
class Experiment:
    """`predictions` has each arm's, for every seed that all arms have finished.

    A run's answers are cached under its rows and settings, so a repeated experiment goes on where it ended.
    """

    arms: Arms
    settings: Record
    process: ModelProcess
    budget: float
    progress: Progress
    predictions: dict[Arm, list[list[Prediction]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._deadline = monotonic() + self.budget

    def plan_steps(self, max_steps: int | None, seeds: int) -> int:
        """Settle the schedule: the given steps, or as many of the config's as fit the budget."""
        pace = self._pace(is_timed=max_steps is None)
        steps = max_steps or min(pace.steps, MAX_DEFAULT_STEPS)
        if pace.seconds_per_step:
            runs = seeds * len(self.arms.arms)
            seconds_per_step = runs * pace.seconds_per_step / _BUDGET_SHARE_FOR_STEPS
            fewest = min(steps, _MIN_STEPS)
            if self.budget < fewest * seconds_per_step:
                raise InputError(
                    f"{count(runs, 'run')} of {count(fewest, 'step')} would take about "
                    f"{duration(fewest * seconds_per_step)} here. Raise {option_name('budget')}, "
                    "or use a smaller model."
                )
            steps = min(steps, int(self.budget / seconds_per_step))
        self.settings = with_schedule(self.settings, steps, pace.effective_batch_size)
        return steps

    def _pace(self, *, is_timed: bool) -> Pace:
        """It is kept, as another timing would give other steps, for which no run is cached."""
        config, key = self._config_and_key(Arm.WITH, 0)
        path = cache_folder() / "ablations" / f"pace-{fingerprint(key, is_timed)}.json"
        with suppress(OSError, ValueError, TypeError):
            return Pace(*json.loads(path.read_bytes()))
        pace = self.process.run_with_progress(measure_pace, config, is_timed, progress=self.progress)
        with staged(path) as file:
            file.write(json.dumps(pace).encode())
        return pace

    def run(
        self, seeds: Sequence[int], predictor: Predictor, outputs: Collection[Output], max_tokens: int
    ) -> None:
        arms = self.arms.arms
        self.predictions = {arm: [] for arm in arms}
        with suppress(_OutOfTimeError):
            for number, seed in enumerate(seeds):
                of_seed = []
                for index, arm in enumerate(arms, number * len(arms) + 1):
                    answerer = partial(self._answer, arm, seed, f"run {index} of {len(seeds) * len(arms)}")
                    of_seed.append(predictor.predict(answerer, outputs, max_tokens))
                for arm, predictions in zip(arms, of_seed, strict=True):
                    self.predictions[arm].append(predictions)

    def _config_and_key(self, arm: Arm, seed: int) -> tuple[Config, str]:
        path = self.arms.write(arm, seed)
        of_arm = dict(self.settings)
        if steps := of_arm.get("training.max_steps"):
            of_arm["training.max_steps"] = max(round(steps * self.arms.step_factor(arm, seed)), 1)
        config = build(Config, of_arm | {"data.train": str(path), "training.seed": seed})
        settings = sorted((name, value) for name, value in of_arm.items() if name != "data.train")
        return config, fingerprint(__version__, settings, seed, file_sha256(path), _input_versions(config))

    def _answer(self, arm: Arm, seed: int, stage: str, requests: Sequence[ModelRequest]) -> list[Answer]:
        config, key = self._config_and_key(arm, seed)
        cache = AnswerCache([cache_folder() / "ablations" / f"answers-{key}.jsonl"], OWNER_ONLY)
        answers = list(map(cache.get, requests))
        if any(answer is MISSING for answer in answers):
            self._check_time()
            progress = replace(self.progress, is_cancelled=self._is_cancelled)
            answers = self.process.run_with_progress(
                train_and_answer, config, requests, stage, progress=progress
            )
            for request, answer in zip(requests, answers, strict=True):
                cache.add(request, answer)
        return answers

    def _is_cancelled(self) -> bool:
        self._check_time()
        return bool(self.progress.is_cancelled and self.progress.is_cancelled())

    def _check_time(self) -> None:
        if monotonic() > self._deadline:
            raise _OutOfTimeError


def _input_versions(config: Config) -> list[object]:
    """What a run depends on beside its rows and settings, and may have changed under the same name."""
    strategy = config.data.prompt_strategy
    return [
        model_version(config.base),
        file_version(config.data.chat_template),
        strategy and load_function(strategy).version,
        [(data.index.stamp, data.decisions_digest()) for data in open_replay(config)],
    ]
