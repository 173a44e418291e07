"""Chooses the run that the Evaluate screen shows, and evaluates it in the background."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.options import OptionValues, build, values_of
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import key_wording
from soup_tui.engine.evaluation.commands.evaluate import EvalOptions, EvalResult, evaluate
from soup_tui.engine.evaluation.latest import latest_options
from soup_tui.engine.inference.cache_only import NotCachedError, cache_only
from soup_tui.engine.training.runs.nearby import distance_to
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState
from soup_tui.screens.workbench import EVALUATING, Workbench


class ListedRun(NamedTuple):
    """A run, the options of its last evaluation, and its last checkpoint."""

    folder: Path
    state: RunState
    latest: OptionValues | None
    checkpoint: Path | None

    @classmethod
    def of(cls, run: Run) -> "ListedRun":
        return cls(run.folder, run.state(), latest_options(run), run.last_checkpoint())

    @property
    def identity(self) -> tuple[Path, float]:
        return self.folder, self.state.started

    @property
    def has_weights(self) -> bool:
        return bool(self.state.saved or self.checkpoint)


class Evaluation(NamedTuple):
    options: EvalOptions
    result: EvalResult


def _evaluate(options: EvalOptions, progress: Progress) -> EvalResult:
    with key_wording():  # Notes and errors name the form's fields.
        return evaluate.run(None, options, progress)


def _evaluate_from_cache(options: EvalOptions, progress: Progress) -> EvalResult:
    with cache_only():
        return _evaluate(options, progress)


class EvaluateRunner:
    """`on_change` is called whenever `evaluation` is another, or None.

    `submitted` has the options of an evaluation that the user asked for, until it has a result.
    """

    def __init__(self, bench: Workbench, on_change: Callable[[], object]) -> None:
        self._bench = bench
        self._on_change = on_change
        self.runs: list[ListedRun] | None = None
        self.run: ListedRun | None = None
        self.evaluation: Evaluation | None = None
        self.submitted: EvalOptions | None = None
        self.error = ""
        # Whether the run's last evaluation needs answers that are not cached.
        self.is_outdated = False

    @property
    def is_busy(self) -> bool:
        return EVALUATING in self._bench.background

    def refresh(self) -> None:
        """List the runs, and show the one that the user chose or evaluated, or else the likeliest."""
        bench = self._bench
        wanted = bench.evaluated_run

        def read(_: object) -> list[ListedRun]:
            return [ListedRun.of(run) for run in bench.runs() if not run.is_replacement]

        def preference(run: ListedRun) -> tuple[int, ...]:
            return (
                run.folder != wanted,
                not run.has_weights,
                distance_to(bench.data, run.state),
                run.state.phase is not Phase.FINISHED,
            )

        def choose(runs: list[ListedRun]) -> None:
            if bench.evaluated_run != wanted:  # The user chose meanwhile.
                self.refresh()
                return
            self.runs = runs
            chosen = min(runs, key=preference, default=None)
            if wanted and (self.run is None or self.run.folder != wanted):
                self.submitted = None
                self._show(chosen)
            # What is shown stays while its run goes on training, but not once the run is replaced.
            elif chosen and self.run and chosen.identity == self.run.identity:
                self.run = chosen
            elif not (self.submitted and self.is_busy):
                self._show(chosen)
            bench.changed()

        bench.background.start("list runs", read, choose)

    def choose(self, folder: Path) -> None:
        self._bench.evaluated_run = folder
        self.refresh()

    def _show(self, run: ListedRun | None) -> None:
        self._bench.background.cancel(EVALUATING)
        self.run = run
        self.evaluation = None
        self.is_outdated = False
        if self.submitted is None:
            self.error = ""
        if self._bench.evaluated_run != (run and run.folder):  # The chosen run is gone.
            self._bench.evaluated_run = None
        self._on_change()
        if run and run.latest and self.submitted is None:
            self._run_in_child(_evaluate_from_cache, build(EvalOptions, run.latest))

    @property
    def values(self) -> OptionValues:
        """The options with which to evaluate the run now: those of last time, on its newest weights."""
        if self.run is None:
            return {}
        if self.evaluation:
            values = values_of(self.evaluation.options) | {"output": None, "force": False}
            return values if self.run.latest else values | {"run": str(self.run.folder)}
        return self.run.latest or {"run": str(self.run.folder)}

    @property
    def form_values(self) -> OptionValues:
        """What the user last submitted, if it has no result, and otherwise `values`."""
        return values_of(self.submitted) if self.submitted else self.values

    def start(self, options: EvalOptions) -> None:
        """Evaluate. From here on, a run that finishes does not take the screen."""
        if self.submitted and self.is_busy:
            raise InputError("An evaluation is still running. Wait for it, or close this form and press c.")
        self.submitted = options
        self._bench.evaluated_run = self.run.folder if self.run else None
        self._run_in_child(_evaluate, options)

    def _run_in_child(
        self, work: Callable[[EvalOptions, Progress], EvalResult], options: EvalOptions
    ) -> None:
        def done(result: EvalResult) -> None:
            self.evaluation = Evaluation(options, result)
            self.run = ListedRun.of(Run(result.run))
            if self.submitted:
                self._bench.evaluated_run = self.run.folder
            self.submitted = None
            self._on_change()

        def failed(error: Exception) -> None:
            self.is_outdated = isinstance(error, NotCachedError)
            self.error = "" if self.is_outdated else explain(error)
            self._bench.changed()

        self.error = ""
        self._bench.command = evaluate.command_line(None, options)
        self._bench.background.start_in_child(EVALUATING, work, (options,), done, failed=failed)
        self._bench.changed()

    def cancel(self) -> None:
        self._bench.background.cancel(EVALUATING)
        self._bench.changed()
