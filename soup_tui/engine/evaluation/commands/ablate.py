"""`data ablate`: says whether a piece of curation helped, by training with it and without it."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.command.traits import DetachableOptions
from soup_tui.engine.core.errors import InputError, SoupError, require_extra
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.options import narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count, parse_duration
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.ablation.arms import Arm, Arms
from soup_tui.engine.evaluation.ablation.change import DataChange, filter_change, journal_change
from soup_tui.engine.evaluation.ablation.comparison import AblationScorecard, compare_arms
from soup_tui.engine.evaluation.ablation.experiment import MAX_DEFAULT_STEPS, Experiment
from soup_tui.engine.evaluation.ablation.selection_arms import SelectionArms, selection_change
from soup_tui.engine.evaluation.ablation.settings import short_run_settings, users_config
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.metrics.case_building import some_cases
from soup_tui.engine.metrics.formatting import describe
from soup_tui.engine.metrics.metric import MetricContext
from soup_tui.engine.metrics.names import check_metric_names
from soup_tui.engine.metrics.options import MetricOptions
from soup_tui.engine.metrics.predicting import Predictor
from soup_tui.engine.metrics.registry import choose_metrics
from soup_tui.engine.query.select import Query
from soup_tui.engine.selection.subsets.saved import SavedSelection
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.prompt_strategy import apply_prompt_strategy
from soup_tui.engine.training.rows.sources import open_like_training

# The sample of a large dataset has this many rows for each step, which is more than a usual batch.
_POOL_ROWS_PER_STEP = 128
_MIN_SEEDS = 2


@dataclass(frozen=True, kw_only=True)
class _OwnOptions:
    """As a separate base class, these are listed before the judge's options."""

    step: tuple[int, ...] = option(
        "The journal steps to test, by their numbers in `data history`; by default, all of them.",
        (),
        minimum=1,
    )
    where: str = option("Instead, test keeping only the rows for which this SQL expression holds.", "")
    drop_where: str = option("Instead, test dropping the rows for which this SQL expression holds.", "")
    selection: str = option(
        "Instead, test the rows that `data select` saved in this column, against a random subset like them.",
        "",
    )
    base_yaml: Path | None = option(
        "The training config; by default, soup.yaml if there is one here.", None, short="-c", role="input"
    )
    run: str | None = option("Take the training settings from this run instead.", None)
    model: str | None = option(
        "The model to train, instead of the config's.", None, short="-m", aliases=("--base",)
    )
    seeds: int = option("How many seeds to train each arm with.", 3, minimum=_MIN_SEEDS, maximum=100)
    budget: str = option("The most time to take, such as 60s, 5m or 1h.", "1h")
    max_steps: int | None = option(
        f"The steps of each run; by default, the config's, up to {MAX_DEFAULT_STEPS} and within the budget.",
        None,
        minimum=1,
    )
    validation: str | None = option(
        "The dataset to evaluate on; by default, the config's data.validation, or else held-out rows.",
        None,
        role="input",
    )
    limit: int = option("The most rows to evaluate on.", 200, short="-n", minimum=2)
    metric: tuple[str, ...] = option(
        "The metrics, with the main one first; by default, those that suit the rows.",
        (),
        aliases=("--metrics",),
    )
    max_tokens: int | None = option("The most tokens in a reply; by default, as in eval.", None, minimum=1)


@dataclass(frozen=True, kw_only=True)
class AblateOptions(MetricOptions, _OwnOptions, DetachableOptions):
    def __post_init__(self) -> None:
        check_metric_names(self.metric)
        for names in (("step", "where", "drop_where", "selection"), ("base_yaml", "run")):
            given = [option_name(name) for name in names if getattr(self, name)]
            if len(given) > 1:
                raise InputError(f"Give {given[0]} or {given[1]}, and not both.")
        if not parse_duration(self.budget):
            raise InputError(
                f"{option_name('budget')} must be a time such as 60s, 5m or 1h, not {self.budget!r}."
            )

    @property
    def is_quick(self) -> bool:
        return False


@dataclass(frozen=True, kw_only=True)
class AblateResult(Result):
    """`trained_rows` are those of each arm. `partial` is True if the budget ended before all seeds did."""

    change: str
    trained_rows: dict[str, int]
    evaluated_rows: int
    steps: int
    seeds: int
    partial: bool
    scorecard: AblationScorecard = field(repr=False)
    notes: list[str] = field(repr=False)

    def details(self) -> list[str]:
        lines = [f"{self.change}; {count(self.seeds, 'seed')} of {count(self.steps, 'step')}"]
        for arm, metrics in self.scorecard.against.items():
            lines.append(f"With it, against {self.scorecard.descriptions[arm]}:")
            lines += [f"  {describe(each)}: {each.change}" for each in metrics if not each.is_absent_symptom]
        return [*lines, *self.notes]

    def to_json(self) -> Record:
        against = {
            arm: [each.to_json() for each in metrics] for arm, metrics in self.scorecard.against.items()
        }
        return super().to_json() | {"summary": self.summary, "against": against, "notes": self.notes}


@Operation
def ablate(data: Dataset, options: AblateOptions, progress: Progress) -> AblateResult:
    """Each seed trains a short run with the change, one without it, and one with as many random rows removed.
    All take the same steps and are evaluated on the same rows, and the intervals cover both the rows and the
    seeds. Finished runs are cached, so a repeated command goes on where it ended.
    """
    require_extra("train", "An ablation", "torch", "peft")
    data.require_matched(progress)
    data.load(progress)
    selection = SavedSelection.load(data, options.selection) if options.selection else None
    change = _change(data, selection, options, progress)
    config = users_config(data, options.base_yaml, options.run, options.model)
    first_seed = config.training.seed
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder, ModelProcess() as process:
        pool_size = max(options.max_steps or 0, MAX_DEFAULT_STEPS) * _POOL_ROWS_PER_STEP
        arms: Arms
        if selection:
            arms = SelectionArms(change, Path(folder), pool_size, first_seed, selection)
        else:
            arms = Arms(change, Path(folder), pool_size, first_seed)
        eval_set = _eval_set(arms, config, options, Path(folder), progress)
        arms.require_difference()
        context = MetricContext(
            cases=eval_set.cases,
            trained_cases=lambda: some_cases([data]),
            options=narrowed(options, MetricOptions),
            cache_folder=cache_folder() / "evaluations",
            progress=progress,
        )
        metrics = choose_metrics(options.metric, context, config.training_task.outputs)
        if not options.metric:
            # It measures a model against the reference that it was trained from, which no arm is.
            metrics = [metric for metric in metrics if metric.name != "reward_accuracy"]
        predictor = Predictor(config.inference_settings, eval_set.cases)
        outputs = {metric.needs for metric in metrics}
        max_tokens = options.max_tokens or (predictor.default_max_tokens() if Output.REPLY in outputs else 0)

        experiment = Experiment(
            arms=arms,
            settings=short_run_settings(config, data),
            process=process,
            budget=parse_duration(options.budget),
            progress=progress,
        )
        steps = experiment.plan_steps(options.max_steps, options.seeds)
        experiment.run(range(first_seed, first_seed + options.seeds), predictor, outputs, max_tokens)

    seeds = len(experiment.predictions[Arm.WITH])
    if seeds < _MIN_SEEDS:
        raise SoupError(
            f"In {options.budget}, {count(seeds, 'seed')} finished, and an interval needs {_MIN_SEEDS}. "
            f"Run this again to go on from there, or lower {option_name('max_steps')}."
        )
    scorecard = compare_arms(metrics, experiment.predictions, arms)
    if not scorecard.against:
        raise InputError(
            f"No row of {eval_set.name} has a score. {command_name('data doctor')} may show why."
        )
    notes = [*eval_set.notes, *(note for metric in metrics for note in metric.notes)]
    if seeds < options.seeds:
        notes.append(f"The budget ended after {seeds} of {options.seeds} seeds. Run this again to go on.")
    return AblateResult(
        rows=len(data),
        summary=scorecard.summarize(change.name),
        exhibits=[scorecard, *notes],
        change=f"{change.name} {change.describe()}",
        trained_rows={arm.value: len(arms.view(arm, first_seed).positions) for arm in arms.arms},
        evaluated_rows=len(eval_set.rows),
        steps=steps,
        seeds=seeds,
        partial=seeds < options.seeds,
        scorecard=scorecard,
        notes=notes,
    )


def _change(
    data: Dataset, selection: SavedSelection | None, options: AblateOptions, progress: Progress
) -> DataChange:
    if selection:
        change = selection_change(data, selection, progress)
    elif where := options.where or options.drop_where:
        change = filter_change(data, Query(where=where), progress, keeps_matches=bool(options.where))
    else:
        change = journal_change(data, options.step, progress)
    if not change.describe():
        raise InputError(
            f"There is nothing to test: {change.name} removes and edits no row of {data.name}. "
            f"Name a {option_name('step')} that does, or a filter with {option_name('drop_where')}."
        )
    return change


def _eval_set(
    arms: Arms, config: Config, options: AblateOptions, scratch: Path, progress: Progress
) -> EvalSet:
    """The rows on which every arm is evaluated, and which none is trained on."""
    names = [options.validation] if options.validation else config.data.validation
    datasets = [open_like_training(name, config) for name in names]
    notes = []
    if not datasets:
        datasets = [arms.hold_out(options.limit, config.data.group_by, progress)]
        notes.append(
            f"{arms.held_out_note} To test that, name a trusted set with {option_name('validation')}."
        )
    elif related := sum(arms.exclude_related(data, progress) for data in datasets):
        notes.append(f"No arm trained on the {count(related, 'row')} with a copy among the evaluated rows.")
    strategy = config.data.prompt_strategy
    rewritten = [apply_prompt_strategy(data, strategy, scratch, progress)[0] for data in datasets]
    eval_set = EvalSet(
        name=", ".join(data.name for data in datasets), datasets=dict(enumerate(rewritten)), notes=notes
    )
    eval_set.read(
        lambda example: example, progress, limit=options.limit, last_reply_only=config.data.mask_history
    )
    return eval_set
