"""Gets each model's predictions for an evaluation, running a model only for what is not cached."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from soup_tui.engine.core.errors import require_extra
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.findings import Finding, Issue
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.answer_cache import MISSING, AnswerCache
from soup_tui.engine.evaluation.models import Baseline, Chance, Endpoint, LocalModel
from soup_tui.engine.inference.cache_only import NotCachedError, is_cache_only
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.request_types import Answer, ModelRequest, ReplyRequest
from soup_tui.engine.inference.saved_answering import answer_with_saved_model
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.metrics.case import Case, Output, Prediction
from soup_tui.engine.metrics.predicting import Predictor


class Predictions(NamedTuple):
    """One model's prediction for each case and, by a case's index, why any is empty."""

    predictions: list[Prediction]
    issues: dict[int, Issue]
    findings: Sequence[Finding] = ()
    notes: Sequence[str] = ()


class ModelRunner:
    """Local models share one process, so that a run and its base share one copy of the base weights.

    Answers are kept in `folder`, for the `audience` to read, and in the user's cache.
    """

    def __init__(
        self,
        folder: Path,
        audience: Audience,
        progress: Progress,
        *,
        device: str = "auto",
        limits: RequestLimits | None = None,
        refresh: bool = False,
    ) -> None:
        self.shared_folder = cache_folder() / "evaluations"
        self._folders = [folder, self.shared_folder]
        self._audience = audience
        self._progress = progress
        self._device = device
        self._refresh = refresh
        self._limits = limits or RequestLimits()
        self._process: ModelProcess | None = None
        self._fingerprints: dict[ModelRef, str] = {}
        self._predictors: dict[tuple[MaskSettings, int], Predictor] = {}
        # The replies that had to be generated, and those that were found in the cache.
        self.generated = 0
        self.reused = 0

    def default_max_tokens(self, model: LocalModel, cases: Sequence[Case]) -> int:
        return self._predictor(model, cases).default_max_tokens()

    def unrenderable(self, model: LocalModel, cases: Sequence[Case]) -> dict[int, Issue]:
        """The cases that the model's template cannot render, by their indexes."""
        return self._predictor(model, cases).issues

    def predict(
        self, model: Baseline, cases: Sequence[Case], outputs: Collection[Output], max_tokens: int
    ) -> Predictions:
        if isinstance(model, Chance):
            return Predictions([Prediction(rewards=(0.0, 0.0))] * len(cases), {})
        if isinstance(model, Endpoint):
            return self._ask_endpoint(model, cases, max_tokens)
        predictor = self._predictor(model, cases)
        predictions = predictor.predict(partial(self._answer, model), outputs, max_tokens)
        return Predictions(predictions, predictor.all_issues(predictions, outputs))

    def has_answers(self, model: LocalModel) -> bool:
        """Whether any of the model's answers are cached. This loads no tokenizer."""
        return any(path.exists() for path in self._answer_files(model))

    def cached_predictions(
        self, model: LocalModel, cases: Sequence[Case], outputs: Collection[Output], max_tokens: int
    ) -> tuple[list[Prediction], int]:
        """Whatever outputs of each case are cached, and how many answers are not. No model is run."""
        cache = AnswerCache(self._answer_files(model), self._audience)
        missing = 0

        def answer(requests: Sequence[ModelRequest]) -> list[Answer]:
            nonlocal missing
            answers = list(map(cache.get, requests))
            missing += sum(each is MISSING for each in answers)
            # A missing ranking has no ranks for any case.
            absent = [()] * len(cases) if Output.RANKS in outputs else None
            return [absent if each is MISSING else each for each in answers]

        predictor = self._predictor(model, cases)
        # One output at a time, as a case may have its loss and not its reply.
        by_output = {output: predictor.predict(answer, [output], max_tokens) for output in outputs}
        predictions = [
            Prediction(**{output.value: getattr(own[index], output) for output, own in by_output.items()})
            for index in range(len(cases))
        ]
        return predictions, missing

    def cached_max_tokens(self, model: LocalModel, cases: Sequence[Case], max_tokens: int) -> int:
        """`max_tokens`, or else the lower limit at which the cached replies to these cases were cut off."""
        requests: list[ModelRequest] = []

        def collect(asked: Sequence[ModelRequest]) -> list[Answer]:
            requests.extend(asked)
            return [None] * len(asked)

        self._predictor(model, cases).predict(collect, [Output.REPLY], max_tokens)
        limit = AnswerCache(self._answer_files(model), self._audience).reply_limit(requests)
        return min(limit or max_tokens, max_tokens)

    def _answer_files(self, model: LocalModel) -> list[Path]:
        if model.ref not in self._fingerprints:  # It reads the weights.
            self._fingerprints[model.ref] = model.fingerprint()
        name = f"answers-{self._fingerprints[model.ref]}.jsonl"
        return [folder / name for folder in self._folders]

    def _predictor(self, model: LocalModel, cases: Sequence[Case]) -> Predictor:
        key = model.ref.settings, id(cases)  # The predictor keeps the cases alive, so their id stays theirs.
        if key not in self._predictors:
            self._predictors[key] = Predictor(model.ref.settings, cases)
        return self._predictors[key]

    def _answer(self, model: LocalModel, requests: Sequence[ModelRequest]) -> list[Answer]:
        cache = AnswerCache(self._answer_files(model), self._audience)
        answers = list(map(cache.get, requests))
        missing = [index for index, answer in enumerate(answers) if answer is MISSING]
        new_replies = sum(isinstance(requests[index], ReplyRequest) for index in missing)
        self.generated += new_replies
        self.reused += sum(isinstance(request, ReplyRequest) for request in requests) - new_replies
        if not missing:
            return answers
        if is_cache_only():
            raise NotCachedError(f"Some answers of {model.name} are not cached.")

        def keep(arrived: tuple[int, Answer]) -> None:
            position, answer = arrived
            answers[missing[position]] = answer
            cache.add(requests[missing[position]], answer)

        require_extra("train", "Running a model", "torch", "peft")
        self._process = self._process or ModelProcess()
        self._process.run_with_progress(
            answer_with_saved_model,
            model.ref,
            self._device,
            [requests[index] for index in missing],
            progress=replace(self._progress, on_partial=keep),
        )
        return answers

    def _ask_endpoint(self, model: Endpoint, cases: Sequence[Case], max_tokens: int) -> Predictions:
        # Imported here, as rendering its messages needs transformers.
        from soup_tui.engine.inference.endpoint_replies import endpoint_replies

        asked = [index for index, case in enumerate(cases) if case.prompt]
        conversations = [(model.as_sent(cases[index].example), cases[index].prompt) for index in asked]
        replies, requested, findings, last_asked = endpoint_replies(
            model.spec,
            conversations,
            max_tokens,
            self._limits,
            self.shared_folder,
            self._progress,
            refresh=self._refresh,
        )
        self._refresh = False  # A second set of rows must not forget the first's replies.
        self.generated += requested
        self.reused += max(len(asked) - requested, 0)
        predictions = [Prediction()] * len(cases)
        for index, reply in zip(asked, replies, strict=True):
            predictions[index] = Prediction(reply=reply)
        notes = []
        if last_asked:
            notes.append(
                f"Replies of {model.name} were reused from "
                f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(last_asked))} "
                f"or earlier. If it serves another model now, {option_name('refresh', True)} asks it again."
            )
        return Predictions(predictions, {}, findings, notes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.close()
