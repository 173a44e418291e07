"""Gets the task metrics of several runs, from cached answers or by evaluating what is missing."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.evaluation.inference_options import InferenceOptions
from soup_tui.engine.evaluation.models import LocalModel, tuned_model
from soup_tui.engine.evaluation.run_comparison.compared_run import ComparedRun
from soup_tui.engine.evaluation.run_comparison.fair_cases import remove_leaked_rows
from soup_tui.engine.evaluation.run_comparison.shared_rows import shared_held_out
from soup_tui.engine.evaluation.run_comparison.task_metrics import ModelComparer, TaskMetrics, describe_set
from soup_tui.engine.evaluation.run_data import RunData
from soup_tui.engine.metrics.names import check_metric_names
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.runs.trained_form import TrainedForm, in_form


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    """As a separate base class, these are listed before the shared options."""

    evaluate: bool = option(
        "Run the models for the answers that are not cached. This can take minutes.", False
    )
    data: str | None = option(
        "The dataset for the task metrics; by default, held-out rows that no run trained on.",
        None,
        role="input",
    )
    metric: tuple[str, ...] = option(
        "The task metrics, with the main one first; by default, those that suit the rows.",
        (),
        aliases=("--metrics",),
    )


@dataclass(frozen=True, kw_only=True)
class TaskMetricOptions(InferenceOptions, _OwnOptions):
    def __post_init__(self) -> None:
        check_metric_names(self.metric)

    @property
    def asks_for_metrics(self) -> bool:
        return bool(self.evaluate or self.data or self.metric)


def task_metrics(
    runs: Sequence[ComparedRun], options: TaskMetricOptions, findings: list[Finding], progress: Progress
) -> TaskMetrics | None:
    """Where there can be none, that is an error if they were asked for, and otherwise a finding."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _task_metrics(runs, options, Path(scratch), findings, progress)
    except InputError as error:
        if options.asks_for_metrics:
            raise
        findings.append(Finding("no_task_metrics", Severity.MINOR, str(error)))
        return None


def _task_metrics(
    runs: Sequence[ComparedRun],
    options: TaskMetricOptions,
    scratch: Path,
    findings: list[Finding],
    progress: Progress,
) -> TaskMetrics:
    comparer = ModelComparer(
        models=_models(runs, findings),
        metric_names=options.metric,
        max_tokens=options.max_tokens,
        evaluates=options.evaluate,
        device=options.device,
        findings=findings,
        progress=progress,
    )
    runs = [run for run in runs if run.name in comparer.models]
    newest_first = sorted(runs, key=lambda run: -run.state.started)
    run_data = {run.name: RunData(run.run, options.limit, options.seed, scratch, progress) for run in runs}
    newest = run_data[newest_first[0].name]
    if options.data:
        eval_set = newest.same_task(options.data, OpenOptions())
    else:
        eval_set = newest.read(_held_out(newest_first), TrainedForm())

    without_answers = comparer.without_answers()
    answered = [run.name for run in runs if run.name not in without_answers]
    if runs[0].name in without_answers or len(answered) == 1:
        return describe_set(eval_set, [], without_answers, eval_set.notes)
    findings += remove_leaked_rows(eval_set, runs, progress)
    cases = {
        name: in_form(eval_set.cases, newest.trained_form, run_data[name].trained_form) for name in answered
    }
    if any(own != eval_set.cases for own in cases.values()):
        eval_set.notes.append("Each run is asked with the system prompt and tools that it was trained with.")
    return comparer.score(eval_set, cases)


def _models(runs: Sequence[ComparedRun], findings: list[Finding]) -> dict[str, LocalModel]:
    """The model of each run that has one. Raises InputError unless the first and another do."""
    first, *others = runs
    models = {first.name: _model(first)}
    errors = {}
    for run in others:
        try:
            models[run.name] = _model(run)
        except InputError as error:
            errors[run.name] = error
    if len(models) == 1:
        raise errors[others[0].name]
    if not frozenset.intersection(*(model.outputs for model in models.values())):
        raise InputError("The runs trained different kinds of model, so no task metric suits them all.")
    findings += [Finding("no_task_metrics", Severity.MINOR, str(error)) for error in errors.values()]
    return models


def _model(run: ComparedRun) -> LocalModel:
    if not run.state.saved and not run.run.last_checkpoint():
        raise InputError(f"{run.name} has saved no weights, so it has no task metrics.")
    model = tuned_model(str(run.run.working_folder))
    return replace(model, ref=replace(model.ref, name=run.name))


def _held_out(newest_first: Sequence[ComparedRun]) -> EvalSet:
    advice = f"Name rows that no run trained on with {option_name('data')}."
    for run in newest_first:
        if not run.rows:
            raise InputError(f"It is not known which rows {run.name} trained on. {advice}")
    eval_set = shared_held_out(newest_first)
    if eval_set is None:
        raise InputError(f"There are no held-out rows that no run trained on. {advice}")
    return eval_set
