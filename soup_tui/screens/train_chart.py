"""The Train screen's chart, with a cursor that moves along the selected run's steps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from textual import events

from soup_tui.display.charts import Series, line_chart, x_at, x_per_column
from soup_tui.display.document import Span, Styled, Tone
from soup_tui.display.run_charts import SOURCE_LOSS, TITLES, figure_curves, figures_of, source_curves
from soup_tui.display.runs import steps_label
from soup_tui.engine.training.runs.history import History, Spike
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.look import caption

# A pane of this many lines has room for a second figure, in its lowest third.
_MIN_HEIGHT_FOR_TWO = 30


class ChartedRun(NamedTuple):
    name: str
    steps: int
    history: History
    style: Span


class TrainChart(Canvas):
    """Draws one figure of the selected and the pinned runs. `moved` is called when the cursor moves."""

    def __init__(self, moved: Callable[[], object]) -> None:
        super().__init__("pane")
        self._moved = moved
        self._runs: Sequence[ChartedRun] = ()
        self._history = History()
        self._figure = "loss"
        self.cursor_step: int | None = None

    def show_runs(self, runs: Sequence[ChartedRun], selected: History) -> None:
        self._runs = runs
        self._history = selected
        if selected.training and self._figure not in figures_of(selected):
            self._figure = "loss"
        self._redraw()

    @property
    def cursor(self) -> int | None:
        """The index of the training line under the cursor, if there is a cursor."""
        if self.cursor_step is None or not self._history.training:
            return None
        return self._history.index_at(self.cursor_step)

    def next_figure(self) -> None:
        figures = figures_of(self._history)
        position = figures.index(self._figure) if self._figure in figures else -1
        self._figure = figures[(position + 1) % len(figures)]
        self._redraw()

    def move_to(self, step: int | None) -> None:
        self.cursor_step = step
        self._redraw()
        self._moved()

    def move(self, direction: int, *, by_column: bool) -> None:
        """Move by one logged step, or by one column if that is further. A new cursor starts at the end."""
        training = self._history.training
        index = len(training) - 1
        if self.cursor is not None:
            index = self.cursor + direction
            if by_column:
                stride = int(x_per_column(self._last_step, self.size.width))
                far = self._history.index_at(training[self.cursor].step + direction * stride)
                index = max(index, far) if direction > 0 else min(index, far)
        self.move_to(training[max(min(index, len(training) - 1), 0)].step)

    def go_to_spike(self, direction: int) -> Spike | None:
        """Move to the next or previous spike, round the ends. A new cursor goes to the largest."""
        spikes = self._history.spikes[::direction]
        if not spikes:
            return None
        if self.cursor is None:
            [spike] = self._history.largest_spikes(1)
        else:
            step = self._history.training[self.cursor].step
            spike = next((spike for spike in spikes if (spike.step - step) * direction > 0), spikes[0])
        self.move_to(spike.step)
        return spike

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and self._history.training:
            self.move_to(round(x_at(offset.x, self._last_step, self.size.width)))

    @property
    def _last_step(self) -> int:
        return max((run.steps for run in self._runs), default=0)

    def _series(self, figure: str) -> list[Series]:
        if figure == SOURCE_LOSS:
            return source_curves(self._history).series
        return [series for run in self._runs for series in figure_curves(run.history, figure, run.style)]

    def _redraw(self) -> None:
        title: Styled = [(TITLES[self._figure], Tone.PLAIN)]
        if self.cursor is not None:
            title.append((f" · {steps_label(self._history.steps_of(self.cursor))}", Tone.KEY))
        if self._figure == SOURCE_LOSS:
            legend = source_curves(self._history).legend
        else:
            legend = [(f"{run.style[0]} {run.name}  ", run.style[1]) for run in self._runs]
        if any(series.marker and series.points for series in self._series(self._figure)):
            legend.append(("marks: validation  ", Tone.DIM))
        if self._history.spikes:
            legend.append(("▾ spike", Tone.WARN))
        caption(self, title, legend)
        self.show(self._draw_charts)

    def _draw_charts(self, width: int, height: int) -> list[Styled]:
        cursor = None if self.cursor is None else self._history.training[self.cursor].step
        second = "grad_norm" if self._figure == "loss" else "loss"
        lower_height = height // 3 if height >= _MIN_HEIGHT_FOR_TWO and second in self._history.curves else 0
        spikes = [spike.step for spike in self._history.spikes]
        lines = line_chart(
            self._series(self._figure),
            self._last_step,
            width,
            height - lower_height,
            cursor=cursor,
            flags=spikes,
        )
        if lower_height:
            lines += [[], [(f" {TITLES[second]}", Tone.PLAIN)]]
            lines += line_chart(self._series(second), self._last_step, width, lower_height - 2, cursor=cursor)
        return lines
