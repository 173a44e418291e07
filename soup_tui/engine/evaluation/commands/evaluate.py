"""`eval`: says whether a run's model is better than its base, and where it got worse."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Tally, worst_first
from soup_tui.engine.core.options import build, given_among, narrowed, option, stored_values
from soup_tui.engine.core.output_guard import guarding
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.output import WriteOptions, check_target, write
from soup_tui.engine.evaluation.card_results import record_for_card
from soup_tui.engine.evaluation.evaluator import Evaluator
from soup_tui.engine.evaluation.gates import missed_thresholds, parse_threshold, regressions
from soup_tui.engine.evaluation.inference_options import InferenceOptions
from soup_tui.engine.evaluation.latest import latest_options, remember_options
from soup_tui.engine.evaluation.model_runner import ModelRunner
from soup_tui.engine.evaluation.models import LocalModel, baseline_for, changed_base_findings, tuned_model
from soup_tui.engine.evaluation.run_data import RunData
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.evaluation.verdict import summarize
from soup_tui.engine.inference.endpoint_spec import is_endpoint
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.metrics.comparison import MetricComparison
from soup_tui.engine.metrics.names import check_metric_names
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.trained_model import checkpoint_named

# These say what to do with an evaluation, and are no part of it.
_NOT_REMEMBERED = ("run", "output", "force", "fail_under", "no_regression", "refresh")


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    """As a separate base class, these are listed before the judge's options and those that open the data."""

    run: str = option("The run: its name, its folder or one of its checkpoints.", positional=True)
    data: str | None = option(
        "The dataset to evaluate on; by default, the run's held-out rows.", None, role="input"
    )
    against: str | None = option(
        "Compare with this run, model, saved provider or PROVIDER://MODEL; by default, with the base model.",
        None,
    )
    metric: tuple[str, ...] = option(
        "The metrics, with the main one first; by default, those that suit the rows. "
        "FILE.py:FUNCTION is your own.",
        (),
        aliases=("--metrics",),
    )
    by: tuple[str, ...] = option("Break the results down by source, topic, length or any column.", ())
    guard: str | None = option(
        "A second dataset, of other tasks, on which to look for forgetting.", None, role="input"
    )
    fail_under: tuple[float | str, ...] = option(
        "Exit with 2 if the main metric is worse than this, such as 0.8, or another is, as in loss=1.2.", ()
    )
    no_regression: bool = option("Exit with 2 if any metric is clearly worse than the baseline's.", False)
    fill_context: bool = option(
        "Give a dataset that has none the system prompt, tools and variables that all training rows share.",
        True,
    )
    refresh: bool = option("Ask an endpoint again, as the model behind its name may have changed.", False)
    output: Path | None = option(
        "Also write each case, with both replies and their scores, to this file.",
        None,
        short="-o",
        role="output",
    )
    force: bool = option("Replace that file if it exists.", False, short="-f", purpose="overwrite")


@dataclass(frozen=True, kw_only=True)
class EvalOptions(OpenOptions, MetricOptions, InferenceOptions, _OwnOptions):
    def __post_init__(self) -> None:
        check_metric_names(self.metric)
        for text in self.fail_under:
            parse_threshold(text)
        if self.refresh and not is_endpoint(self.against or ""):
            raise InputError(
                f"{option_name('refresh')} is for an endpoint in {option_name('against')}. Remove it."
            )
        about_data = given_among(self, OpenOptions) + ([] if self.fill_context else ["fill_context"])
        if about_data and not self.data:
            raise InputError(
                f"{option_name(about_data[0])} is for the dataset in {option_name('data')}. Name one, "
                "or remove it."
            )


@dataclass(frozen=True, kw_only=True)
class EvalResult(Result):
    """`generated` replies were new, and `reused` ones were cached. `failures` are the gates that said no."""

    base: str
    tuned: str
    generated: int
    reused: int
    output: str | None
    run: str = field(repr=False)
    scorecard: Scorecard = field(repr=False)
    guard: Scorecard | None = field(repr=False)
    notes: list[str] = field(repr=False)
    failures: list[str] = field(repr=False)

    @property
    def metrics(self) -> list[MetricComparison]:
        return self.scorecard.metrics

    def records(self) -> list[Record]:
        """Each case with both replies and their scores, as `output` has them."""
        from soup_tui.engine.evaluation.case_records import case_records

        return [record for each in (self.scorecard, self.guard) if each for record in case_records(each)]

    def to_json(self) -> Record:
        report = super().to_json() | self.scorecard.to_json()
        report |= {
            "summary": self.summary,
            "passed": self.passed,
            "failures": self.failures,
            "notes": self.notes,
        }
        return report | ({"guard": self.guard.to_json()} if self.guard else {})


@Operation
def evaluate(options: EvalOptions, progress: Progress) -> EvalResult:
    """Both models reply greedily to the same rows, with the prompt that was trained, and each difference has
    a paired 95% confidence interval. Replies are cached as they arrive, so an interrupted evaluation goes on
    where it stopped, and scoring again generates nothing.
    """
    tuned = tuned_model(options.run)
    run = tuned.run
    assert run
    if options.output:
        check_target(None, options.output, WriteOptions(force=options.force))
    # Replies may repeat what was trained, so they are as private as the run and the evaluated rows.
    with guarding([run.config_file]) as guard:
        limits = narrowed(options, RequestLimits)
        with ModelRunner(
            run.evaluations_folder,
            guard.audience,
            progress,
            device=options.device,
            limits=limits,
            refresh=options.refresh,
        ) as runner:
            result = _evaluate(options, tuned, run, runner, progress)
        if options.output:
            _write_cases(result, options.output, force=options.force)
        if options.against is None:
            record_for_card(tuned, filter(None, (result.scorecard, result.guard)))
    _remember(options, run, tuned)
    return result


def latest_or_default(name: str) -> EvalOptions:
    """The options of a run's last evaluation, or the defaults. A named checkpoint replaces its model."""
    values = latest_options(find_run(name)) or {"run": name}
    return build(EvalOptions, values | {"run": name} if checkpoint_named(name) else values)


def _evaluate(
    options: EvalOptions, tuned: LocalModel, run: Run, runner: ModelRunner, progress: Progress
) -> EvalResult:
    base = baseline_for(tuned, options.against)
    evaluator = Evaluator(
        base=base, tuned=tuned, runner=runner, progress=progress, max_tokens=options.max_tokens
    )
    metric_options = narrowed(options, MetricOptions)
    thresholds = list(map(parse_threshold, options.fail_under))
    with tempfile.TemporaryDirectory() as scratch:
        run_data = RunData(run, options.limit, options.seed, Path(scratch), progress)
        if options.data:
            open_options = narrowed(options, OpenOptions)
            eval_set = run_data.same_task(options.data, open_options, fills_context=options.fill_context)
        else:
            eval_set = run_data.held_out()
        guard_set = run_data.other_task(options.guard) if options.guard else None
        forms = None
        if isinstance(base, LocalModel) and base.run and options.fill_context:
            forms = run_data.trained_form, replace(run_data, run=base.run).trained_form
        scorecard = evaluator.score(
            eval_set, options.metric, metric_options, by=options.by, thresholds=thresholds, forms=forms
        )
        guard = None
        if guard_set:
            guard = evaluator.score(guard_set, (), replace(metric_options, json_schema=None))

    scorecards = [scorecard, guard] if guard else [scorecard]
    failures = missed_thresholds(scorecard, thresholds)
    if options.no_regression:
        failures += [failure for each in scorecards for failure in regressions(each, is_guard=each is guard)]
    failures = list(dict.fromkeys(failures))
    sentences = list(map(summarize, scorecards))
    if failures:
        sentences.append(f"The gate failed: {'; '.join(failures)}.")
    notes = list(dict.fromkeys([*tuned.notes, *evaluator.notes]))
    if not options.data and run.config().training.saves_best_model:
        notes.append("The saved checkpoint was chosen on these rows, so its scores are a little optimistic.")
    return EvalResult(
        rows=scorecard.rows,
        summary="\n".join(sentences),
        findings=worst_first([*evaluator.findings, *changed_base_findings(run)]),
        exhibits=[*scorecards, *notes],
        passed=not failures,
        base=base.name,
        tuned=tuned.name,
        generated=runner.generated,
        reused=runner.reused,
        output=str(options.output) if options.output else None,
        run=str(run.folder),
        scorecard=scorecard,
        guard=guard,
        notes=notes,
        failures=failures,
    )


def _write_cases(result: EvalResult, path: Path, *, force: bool) -> None:
    lines = [(number, encode(record)) for number, record in enumerate(result.records(), 1)]
    write(None, {path: [(lines, Tally())]}, WriteOptions(force=force, allow_loss=True))


def _remember(options: EvalOptions, run: Run, tuned: LocalModel) -> None:
    values = {name: value for name, value in stored_values(options).items() if name not in _NOT_REMEMBERED}
    for name in ("data", "guard", "against", "json_schema"):
        if name in values and Path(values[name]).expanduser().exists():
            values[name] = str(Path(values[name]).expanduser().absolute())
    remember_options(run, values | {"run": str(tuned.saved_at)})
