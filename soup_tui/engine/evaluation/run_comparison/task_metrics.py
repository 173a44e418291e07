"""Scores each run's model against the first run's, on rows that none of them trained on."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.output_guard import guarding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.model_runner import ModelRunner
from soup_tui.engine.evaluation.models import LocalModel
from soup_tui.engine.evaluation.run_data import trained_cases
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.evaluation.scoring import NamedPredictions, build_scorecard
from soup_tui.engine.metrics.case import Case, Output, outputs_for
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
        return [name for name, model in self.models.items() if not self._runners[name].has_answers(model)]

    def score(self, eval_set: EvalSet, cases_by_run: dict[str, list[Case]]) -> TaskMetrics:
        """Score the runs in `cases_by_run`, which has the set's cases as each run is to be asked them."""
        runs = [model.run for model in self.models.values() if model.run]
        context = MetricContext(
            cases=eval_set.cases,
            trained_cases=lambda: chain.from_iterable(map(trained_cases, runs)),
            progress=self.progress,
        )
        metrics = choose_metrics(self.metric_names, context, self._available_outputs(eval_set))
        outputs = {metric.needs for metric in metrics}
        max_tokens, cut_short = self._max_tokens(cases_by_run) if Output.REPLY in outputs else (0, [])
        incomplete = {*cut_short, *(self.models.keys() - cases_by_run.keys())}
        predictions = []
        for name, cases in cases_by_run.items():
            model = self.models[name]
            with self._runners[name] as runner:
                if self.evaluates:
                    own = runner.predict(model, cases, outputs, max_tokens).predictions
                else:
                    own, missing = runner.cached_predictions(model, cases, outputs, max_tokens)
                    if missing:
                        incomplete.add(name)
            predictions.append(NamedPredictions(name, own))
        first, *others = predictions
        scorecards = [build_scorecard(eval_set, metrics, first, other, {}, set()) for other in others]
        notes = [*eval_set.notes, *(note for metric in metrics for note in metric.notes)]
        unevaluated = [name for name in self.models if name in incomplete]
        return describe_set(eval_set, [each for each in scorecards if each.metrics], unevaluated, notes)

    @cached_property
    def _runners(self) -> dict[str, ModelRunner]:
        """One for each run, which keeps its answers in that run's folder."""
        runs = {name: model.run for name, model in self.models.items() if model.run}
        # Replies may repeat what was trained, so they are as private as the runs and the evaluated rows.
        with guarding(run.config_file for run in runs.values()) as guard:
            return {
                name: ModelRunner(run.evaluations_folder, guard.audience, self.progress, device=self.device)
                for name, run in runs.items()
            }

    def _available_outputs(self, eval_set: EvalSet) -> Collection[Output]:
        first, *others = self.models.values()
        outputs = outputs_for(
            eval_set.cases, first.outputs.intersection(*(model.outputs for model in others))
        )
        if Output.LIKELIHOODS in outputs and not all(map(first.has_tokenizer_of, others)):
            outputs.discard(Output.LIKELIHOODS)
            message = "the models have different tokenizers, so their losses are left out of the task metrics"
            self.findings.append(Finding("tokenizers", Severity.MINOR, message))
        return outputs

    def _max_tokens(self, cases_by_run: dict[str, list[Case]]) -> tuple[int, list[str]]:
        """One limit for all, and the runs whose cached replies made it lower than was wanted.

        Under the higher limit, only the replies that happened to be short would be scored.
        """
        wanted = self.max_tokens or max(
            self._runners[name].default_max_tokens(self.models[name], cases)
            for name, cases in cases_by_run.items()
        )
        if self.evaluates:
            return wanted, []
        limits = {
            name: self._runners[name].cached_max_tokens(self.models[name], cases, wanted)
            for name, cases in cases_by_run.items()
        }
        lowest = min(limits.values())
        if lowest < wanted:
            message = f"all replies are cut off at {lowest:,} tokens, as some of the cached ones were"
            self.findings.append(Finding("cut_off", Severity.MINOR, message))
        return lowest, [name for name, limit in limits.items() if limit < wanted]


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
