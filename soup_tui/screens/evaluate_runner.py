"""Chooses the run that the Evaluate screen shows, and evaluates it in the background."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from soup_tui.display.document import GAP, Block, Document, Tone, line
from soup_tui.engine.core.errors import explain
from soup_tui.engine.core.options import OptionValues, build, values_of
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.commands.evaluate import EvalOptions, EvalResult, evaluate
from soup_tui.engine.evaluation.latest import latest_options
from soup_tui.engine.training.runs.registry import list_runs
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState
from soup_tui.screens.background import report
from soup_tui.screens.workbench import Workbench

_TASK = "evaluating"
_MAX_RUNS = 50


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


class EvaluateRunner:
    """`on_change` is called whenever `evaluation` is another, or None."""

    def __init__(self, bench: Workbench, on_change: Callable[[], object]) -> None:
        self._bench = bench
        self._on_change = on_change
        self.runs: list[ListedRun] | None = None
        self.run: ListedRun | None = None
        self.evaluation: Evaluation | None = None
        self._error = ""

    @property
    def is_busy(self) -> bool:
        return _TASK in self._bench.background

    def refresh(self) -> None:
        """List the runs, and show the one that the user chose, or else the newest that has finished."""
        wanted = self._bench.evaluated_run

        def read(_: object) -> list[ListedRun]:
            runs = [run for run in list_runs()[:_MAX_RUNS] if not run.is_replacement]
            if wanted and Run(wanted).state_file.exists() and all(run.folder != wanted for run in runs):
                runs.append(Run(wanted))
            return list(map(ListedRun.of, runs))

        def choose(runs: list[ListedRun]) -> None:
            self.runs = runs
            chosen = min(
                runs,
                key=lambda run: (
                    run.folder != wanted,
                    run.state.phase is not Phase.FINISHED,
                    not run.has_weights,
                ),
                default=None,
            )
            # What is shown stays while its run goes on training, but not once the run is replaced.
            if chosen and self.run and chosen.identity == self.run.identity:
                self.run = chosen
                self._bench.changed()
            else:
                self._show(chosen)

        self._bench.background.start("list runs", read, choose)

    def choose(self, run: ListedRun) -> None:
        self._bench.evaluated_run = run.folder
        self.refresh()

    def _show(self, run: ListedRun | None) -> None:
        self._bench.background.cancel(_TASK)
        self.run = run
        self.evaluation = None
        self._error = ""
        self._on_change()
        if run and run.latest:
            self.start(build(EvalOptions, run.latest))

    @property
    def values(self) -> OptionValues:
        """The options with which to evaluate the run now: those of last time, on its newest weights."""
        if self.run is None:
            return {}
        if self.evaluation:
            values = values_of(self.evaluation.options) | {"output": None, "force": False}
            return values if self.run.latest else values | {"run": str(self.run.folder)}
        return self.run.latest or {"run": str(self.run.folder)}

    def start(self, options: EvalOptions) -> None:
        shown_folder = self.run.folder if self.run else None

        def done(result: EvalResult) -> None:
            self.evaluation = Evaluation(options, result)
            self.run = ListedRun.of(Run(result.run))
            if self.run.folder != shown_folder:  # The form named another run.
                self._bench.evaluated_run = self.run.folder
            self._on_change()

        def failed(error: Exception) -> None:
            self._error = explain(error)
            if self.evaluation:
                report(self._bench.app, error)
            self._bench.changed()

        self._error = ""
        self._bench.command = evaluate.command_line(None, options)
        self._bench.background.start_in_child(_TASK, evaluate.run, (None, options), done, failed=failed)
        self._bench.changed()

    def cancel(self) -> None:
        self._bench.background.cancel(_TASK)
        self._bench.changed()

    def notice(self) -> Document:
        """What there is in place of an evaluation, and what to do next."""
        if self.is_busy:
            status = self._bench.background.status
            stage = f"{status.stage} {status.fraction:.0%}" if status and status.fraction else "starting"
            return [
                line(f"Evaluating: {stage}", Tone.BOLD),
                GAP,
                line("You can use the other screens meanwhile. Replies are cached as they arrive.", Tone.DIM),
                GAP,
                _step("c", "cancel; the next evaluation goes on from here"),
            ]
        if self.runs is None:
            return [line("Looking for your runs…", Tone.DIM)]
        headline = [line(self._error, Tone.BAD)] if self._error else []
        if self.run is None:
            return [
                *(headline or [line("There is no run to evaluate yet.", Tone.BOLD)]),
                GAP,
                line("This screen says whether a tuned model beats its base, and which rows are to blame."),
                GAP,
                _step("6", "train a model, and then come back"),
                _step("S", "evaluate a run from elsewhere, by its folder"),
            ]
        state = self.run.state
        if not self.run.has_weights:
            waiting = line(f"{state.name} has saved no weights yet.", Tone.BOLD)
            return [waiting, GAP, _step("6", "see how it is doing"), _step("r", "choose another run")]
        rows = state.workload.validation_rows
        start = _step("s", f"compare it with its base model on its {count(rows, 'held-out row')}")
        return [
            *(headline or [line(f"{state.name} has not been evaluated yet.", Tone.BOLD)]),
            GAP,
            start
            if rows
            else line("It held out no rows, so it needs a dataset to be evaluated on.", Tone.WARN),
            _step("S", "choose the dataset, the metrics, a judge, or a model to compare with"),
            _step("r", "choose another run"),
        ]


def _step(key: str, text: str) -> Block:
    return Block([(text, Tone.PLAIN)], [(f"{key}  ", Tone.KEY)])
