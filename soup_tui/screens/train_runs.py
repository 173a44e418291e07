"""The Train screen's view of the runs: a list, the selected run's progress, the loss curves and the log."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from soup_tui.display.document import GAP, Span, Styled, Tone, line, single_line
from soup_tui.display.run_charts import CURVE_STYLES
from soup_tui.display.runs import (
    PHASE_SIGNS,
    best_fact,
    phase_label,
    progress_facts,
    show_point,
    source_facts,
)
from soup_tui.engine.core.text import count
from soup_tui.engine.training.runs.history import History
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import Phase, RunState
from soup_tui.screens.train_chart import ChartedRun, TrainChart
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_LOG_LINES = 20
_SELECTED_STYLE, *_PINNED_STYLES = CURVE_STYLES
_NO_HISTORY = History()


class RunSnapshot(NamedTuple):
    """A run's files as they were read at one moment, off the UI thread.

    Only a run that is on the chart has its `history` and `log`. A history grows in place, so `lines` is what
    tells one snapshot of it from the next.
    """

    folder: Path
    state: RunState
    history: History = _NO_HISTORY
    lines: int = 0
    log: Sequence[str] = ()

    @property
    def run(self) -> Run:
        return Run(self.folder)


class RunsReader:
    """Reads the user's runs again and again. Of the metrics it reads only the new lines of charted runs."""

    def __init__(self) -> None:
        self._charted: dict[Path, Run] = {}

    def read(self, runs: Sequence[Run], charted: Collection[Path]) -> list[RunSnapshot]:
        snapshots = []
        followed = {}
        for index, listed in enumerate(runs):
            folder = listed.working_folder
            # While no run is selected, the first one is about to be.
            if folder in charted or (index == 0 and not charted):
                run = followed[folder] = self._charted.get(folder, listed)
                history = run.history()
                log = run.log_tail().splitlines()[-_LOG_LINES:]
                snapshots.append(RunSnapshot(folder, run.state(), history, len(history.metrics), log))
            else:
                snapshots.append(RunSnapshot(folder, listed.state()))
        self._charted = followed
        return snapshots


class TrainRuns(Horizontal):
    """The panes for the runs. A pinned run stays on the chart while another is selected."""

    DEFAULT_CSS = """
    TrainRuns {
        #left { width: 40%; max-width: 56; }
        LineList.pane { height: auto; min-height: 3; max-height: 35%; }
        #log.pane { height: 25%; min-height: 4; padding-left: 1; }
    }
    """

    def __init__(self, on_change: Callable[[], object], on_select: Callable[[], object]) -> None:
        super().__init__()
        self._notify_change = on_change
        self._notify_selection = on_select
        self.list = LineList(self._list_line, moved=self._select, classes="pane")
        self.details = TextView(classes="pane")
        self.chart = TrainChart(self._show_cursor)
        self.log_lines = Canvas("pane")
        self.log_lines.id = "log"
        self.runs: list[RunSnapshot] = []
        self._pinned: list[Path] = []
        self._followed: Path | None = None

    def compose(self) -> ComposeResult:
        yield Vertical(self.list, self.details, id="left")
        yield Vertical(self.chart, self.log_lines)

    def on_mount(self) -> None:
        caption(self.list, "runs")
        caption(self.log_lines, "log")

    @property
    def selected(self) -> RunSnapshot | None:
        return self.runs[self.list.cursor] if self.runs else None

    @property
    def charted(self) -> set[Path]:
        """The folders of the selected run and the pinned ones."""
        return {*self._pinned, self.selected.folder} if self.selected else set()

    def _select(self, index: int) -> None:
        self.chart.cursor_step = None
        self._show_selected()
        self._notify_selection()

    def _show_cursor(self) -> None:
        self._notify_change()
        self._show_details(from_top=True)

    def follow(self, folder: Path) -> None:
        """Select the run in this folder as soon as it is listed."""
        self._followed = folder

    def update_runs(self, runs: list[RunSnapshot]) -> None:
        """Show these runs. The cursor stays on its run as others come and go."""
        if runs == self.runs and self._followed is None:
            return
        folders = [snapshot.folder for snapshot in runs]
        wanted = []
        if self._followed in folders:
            wanted.append(self._followed)
            self._followed = None
        previous = self.selected
        if previous:
            # A run that replaces another moves into that one's folder when it finishes.
            wanted += [previous.folder, previous.run.folder]
        cursor = next((folders.index(folder) for folder in wanted if folder in folders), None)
        self.runs = runs
        self.list.update(len(runs), cursor)
        if not (previous and self.selected and previous.folder == self.selected.folder):
            self.chart.cursor_step = None
        self._show_selected()

    def toggle_pin(self) -> None:
        selected = self.selected
        if selected is None:
            return
        if selected.folder in self._pinned:
            self._pinned.remove(selected.folder)
        else:
            self._pinned = [*self._pinned, selected.folder][-len(_PINNED_STYLES) :]
        self.list.refresh()
        self._show_selected()

    def _pin_style(self, snapshot: RunSnapshot) -> Span | None:
        if snapshot.folder not in self._pinned:
            return None
        return _PINNED_STYLES[self._pinned.index(snapshot.folder)]

    def _list_line(self, index: int, width: int) -> Styled:
        snapshot = self.runs[index]
        pin = self._pin_style(snapshot) or (" ", Tone.PLAIN)
        return [phase_label(snapshot.state.phase), (f"{snapshot.state.name} ", Tone.PLAIN), pin]

    def _show_selected(self) -> None:
        self._notify_change()
        selected = self.selected
        if selected is None:
            return
        self._show_chart(selected)
        self._show_details()
        self.log_lines.show(
            lambda width, height: [single_line([(text, Tone.DIM)], width) for text in selected.log[-height:]]
        )

    def _show_details(self, *, from_top: bool = False) -> None:
        selected = self.selected
        if selected is None:
            return
        state = selected.state
        history = selected.history
        blocks = [] if self.chart.cursor is None else [*show_point(history, self.chart.cursor), GAP]
        if history is not _NO_HISTORY:
            blocks += [line(fact, Tone.BOLD) for fact in progress_facts(state, history.latest)]
        if best := best_fact(state):
            blocks.append(line(f"best: {best}"))
        blocks += map(line, source_facts(history))
        if history.spikes:
            blocks.append(line(f"{count(len(history.spikes), 'spike')} in the loss", Tone.WARN))
        if state.phase is not Phase.TRAINING:  # Then the message would only repeat the phase.
            _, tone = PHASE_SIGNS[state.phase]
            # A failure comes first, where a small terminal shows it.
            blocks.insert(0 if state.phase is Phase.FAILED else len(blocks), line(state.message, tone))
        blocks += [line(note, Tone.DIM) for note in state.notes]
        caption(self.details, state.name)
        self.details.show(blocks, keep_place=not from_top)

    def _show_chart(self, selected: RunSnapshot) -> None:
        charted = [(snapshot, style) for snapshot in self.runs if (style := self._pin_style(snapshot))]
        if selected.folder not in self._pinned:
            charted.append((selected, _SELECTED_STYLE))
        runs = [ChartedRun(run.state.name, run.state.steps, run.history, style) for run, style in charted]
        self.chart.show_runs(runs, selected.history)
