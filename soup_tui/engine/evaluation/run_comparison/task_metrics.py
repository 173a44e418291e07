"""Scores each run's model against the first run's, on rows that none of them trained on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.output_guard import guarding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.latest import latest_options
from soup_tui.engine.evaluation.model_runner import ModelRunner
from soup_tui.engine.evaluation.models import LocalModel
from soup_tui.engine.evaluation.scorecard import NamedPredictions, Scorecard, build_scorecard
from soup_tui.engine.metrics.case import Case, Output
from soup_tui.engine.metrics.metric import MetricContext
from soup_tui.engine.metrics.registry import choose_metrics


@dataclass(frozen=True, kw_only=True)
class TaskMetrics:
    """A scorecard for each run after the first, as far as answers were there. It is the first's `base`.

    `rows` of the set `name` are to be scored, which are `row_numbers` by source. `unevaluated` names the runs
    that lack some answers for them.
    """

    name: str
    rows: int
    row_numbers: dict[str, list[int]] = field(repr=False)
    scorecards: list[Scorecard] = field(repr=False)
    unevaluated: list[str]
    notes: list[str]

    def to_json(self) -> Record:
        return {name: value for name, value in vars(self).items() if name != "scorecards"}


@dataclass(kw_only=True)
class ModelComparer:
    """`models` are by their runs' names, with the first run's first. Only `evaluates` lets them be run."""

    models: dict[str, LocalModel]
    metric_names: Sequence[str]
    max_tokens: int | None
    evaluates: bool
    device: str
    findings: list[Finding]
    progress: Progress

    def without_answers(self) -> list[str]:
        """The runs that are not to be evaluated now, and have never been."""
        if self.evaluates:
            return []
        return [name for name, model in self.models.items() if not self._runner(model).has_answers(model)]

    def score(self, eval_set: EvalSet, cases_by_run: dict[str, list[Case]]) -> TaskMetrics:
        """Score the runs in `cases_by_run`, which has the set's cases as each run is to be asked them."""
        context = MetricContext(cases=eval_set.cases, progress=self.progress)
        metrics = choose_metrics(self.metric_names, context, self._available_outputs(eval_set))
        outputs = {metric.needs for metric in metrics}
        max_tokens = self._max_tokens(cases_by_run) if Output.REPLY in outputs else 0
        unevaluated = [name for name in self.models if name not in cases_by_run]
        predictions = []
        for name, cases in cases_by_run.items():
            model = self.models[name]
            with self._runner(model) as runner:
                if self.evaluates:
                    own = runner.predict(model, cases, outputs, max_tokens).predictions
                else:
                    own, missing = runner.cached_predictions(model, cases, outputs, max_tokens)
                    unevaluated += [name] if missing else []
            predictions.append(NamedPredictions(name, own))
        first, *others = predictions
        scorecards = [build_scorecard(eval_set, metrics, first, other, {}, set()) for other in others]
        notes = [*eval_set.notes, *(note for metric in metrics for note in metric.notes)]
        return describe_set(eval_set, [each for each in scorecards if each.metrics], unevaluated, notes)

    def _runner(self, model: LocalModel) -> ModelRunner:
        assert model.run
        # Replies may repeat what was trained, so they are as private as the run and the evaluated rows.
        configs = [each.run.config_file for each in self.models.values() if each.run]
        with guarding(configs) as guard:
            return ModelRunner(
                model.run.evaluations_folder, guard.audience, self.progress, device=self.device
            )

    def _available_outputs(self, eval_set: EvalSet) -> Collection[Output]:
        first, *others = self.models.values()
        outputs = set(first.outputs.intersection(*(model.outputs for model in others)))
        if not outputs:
            raise InputError("The runs trained different kinds of model, so no metric suits them all.")
        if not any(case.prompt for case in eval_set.cases):
            outputs.discard(Output.REPLY)
        if Output.LIKELIHOODS in outputs and not all(map(first.has_tokenizer_of, others)):
            outputs.discard(Output.LIKELIHOODS)
            message = "the models have different tokenizers, so their losses are left out of the task metrics"
            self.findings.append(Finding("tokenizers", Severity.MINOR, message))
        return outputs

    def _max_tokens(self, cases_by_run: dict[str, list[Case]]) -> int:
        """One limit for all. That of the runs' last evaluations is the one that their cached replies had."""
        if self.max_tokens:
            return self.max_tokens
        limits = []
        for name, cases in cases_by_run.items():
            model = self.models[name]
            remembered = (latest_options(model.run) or {}).get("max_tokens") if model.run else None
            limits.append(remembered or self._runner(model).default_max_tokens(model, cases))
        return int(min(limits))


def describe_set(
    eval_set: EvalSet, scorecards: list[Scorecard], unevaluated: list[str], notes: list[str]
) -> TaskMetrics:
    numbers = defaultdict[str, list[int]](list)
    for row in eval_set.rows:
        numbers[row.source].append(row.number)
    return TaskMetrics(
        name=eval_set.name,
        rows=len(eval_set.rows),
        row_numbers=dict(numbers),
        scorecards=scorecards,
        unevaluated=unevaluated,
        notes=list(dict.fromkeys(notes)),
    )
