"""Opens the rows on which to evaluate a run."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.locating.locate import is_hub_name
from soup_tui.engine.data.reading_notes import reading_notes
from soup_tui.engine.evaluation.eval_set import EvalSet
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.metrics.case import Case, Output
from soup_tui.engine.metrics.case_building import some_cases
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.rows.prompt_strategy import apply_prompt_strategy
from soup_tui.engine.training.rows.sources import open_like_training
from soup_tui.engine.training.rows.stored_rows import RowUse
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.run_rows import RowsNotStoredError, run_rows
from soup_tui.engine.training.runs.trained_form import TrainedForm, some_examples, trained_form_of

HELD_OUT = "held-out"
# The one kind of row that such a model can be evaluated on. A language model takes the others, and pairs.
_ONLY_KIND = {Output.RANKS: Kind.EMBEDDING, Output.REWARDS: Kind.PREFERENCE}


@dataclass
class RunData:
    """Each set has at most `limit` rows. `scratch` is for the rows that a prompt strategy rewrites."""

    run: Run
    limit: int
    seed: int
    scratch: Path
    progress: Progress

    def __post_init__(self) -> None:
        self._config = self.run.config()

    def held_out(self) -> EvalSet:
        """The rows that the run held out, as it had them."""
        state = self.run.stored_state()
        advice = f"Name the rows to evaluate with {option_name('data')}."
        try:
            datasets = run_rows(self.run, RowUse.HELD_OUT, self.progress)
        except RowsNotStoredError as error:
            raise InputError(f"{error} {advice}") from None
        expected = state.workload.validation_rows
        if not datasets and expected:
            raise InputError(f"The rows that {state.name} held out are no longer in its data. {advice}")
        if not datasets:
            raise InputError(f"{state.name} held out no rows. {advice}")
        eval_set = EvalSet(name=HELD_OUT, datasets=datasets, sources=state.sources)
        return self.read(eval_set, TrainedForm())

    def same_task(self, name: str, options: OpenOptions, *, fills_context: bool = True) -> EvalSet:
        """A dataset that is read, rewritten and prompted as the training data was."""
        data = open_same_task(name, options, self._config)
        strategy = self._config.data.prompt_strategy
        rewritten, _ = apply_prompt_strategy(data, strategy, self.scratch, self.progress)
        rewritten.require_format()
        eval_set = EvalSet(
            name=data.name, stamp=data.index.stamp, datasets={0: rewritten}, notes=reading_notes(data)
        )
        form = self.trained_form.missing_from(some_examples(rewritten))
        if not fills_context:
            form = TrainedForm(kinds=form.kinds)
        if added := form.describe_context():
            eval_set.notes.append(
                f"The rows of {data.name} were given the {' and '.join(added)} that the training rows "
                f"share; {option_name('fill_context', False)} leaves them as they are."
            )
        return self.read(eval_set, form)

    def other_task(self, name: str) -> EvalSet:
        """A dataset that has nothing to do with the training data, and so gets none of its context."""
        data = open_other_task(name)
        data.require_format()
        data.require_matched(self.progress)
        eval_set = EvalSet(
            name=data.name,
            stamp=data.index.stamp,
            datasets={0: data},
            notes=reading_notes(data, has_options=False),
        )
        return self.read(eval_set, TrainedForm(kinds=self.trained_form.kinds - {Kind.COMPLETION}))

    @cached_property
    def trained_form(self) -> TrainedForm:
        return trained_form_of(self.run, self.progress)

    def read(self, eval_set: EvalSet, form: TrainedForm) -> EvalSet:
        """Sample a set's rows and build their cases, in this form."""
        eval_set.read(
            partial(self._adapt, form),
            self.progress,
            limit=self.limit,
            seed=self.seed,
            last_reply_only=self._config.data.mask_history,
        )
        if eval_set.total > self.limit:
            eval_set.notes.append(
                f"This is a random sample of {self.limit:,} of the {count(eval_set.total, 'row')} "
                f"({eval_set.name}); {option_name('limit')} sets its size."
            )
        return eval_set

    def _adapt(self, form: TrainedForm, example: Example) -> Example:
        task = self._config.training_task
        only_kind = next((kind for output, kind in _ONLY_KIND.items() if output in task.outputs), None)
        is_suitable = example.kind is only_kind if only_kind else example.kind is not Kind.EMBEDDING
        if not is_suitable:
            raise RowError(
                "wrong_kind", f"the model of task: {task.name} cannot be tested on {example.kind} rows"
            )
        return form.apply(example)


def open_same_task(name: str, options: OpenOptions, config: Config) -> Dataset:
    if (data := _test_split(name, options)) is not None:
        return data
    return open_like_training(name, config) if options == OpenOptions() else Dataset([name], options)


def open_other_task(name: str) -> Dataset:
    data = _test_split(name, OpenOptions())
    return Dataset([name], OpenOptions()) if data is None else data


def _test_split(name: str, options: OpenOptions) -> Dataset | None:
    """The test split of a folder or a Hub dataset, if it has one and no other was asked for."""
    if not options.split and (is_hub_name(name) or Path(name).expanduser().is_dir()):
        with suppress(InputError):
            return Dataset([name], replace(options, split="test"))
    return None


def trained_cases(run: Run) -> Iterator[Case]:
    """Some of the cases that a run trained on, if its rows are known."""
    with suppress(RowsNotStoredError):
        yield from some_cases(run_rows(run, RowUse.TRAINED).values())
