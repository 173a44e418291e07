"""The dedup threshold, under a histogram of similarities."""

from collections.abc import Callable, Sequence

from textual import events

from soup_tui.display.charts import sparkline
from soup_tui.display.document import Styled, Tone
from soup_tui.widgets.canvas import Canvas

_MARGIN = len(" 0.50 ")


class Slider(Canvas):
    """`moved` is given the step that was clicked."""

    DEFAULT_CSS = "Slider { height: 2; }"

    def __init__(self, moved: Callable[[int], object]) -> None:
        super().__init__()
        self._moved, self._steps, self._cells = moved, 0, 1

    def set(self, heights: Sequence[float], step: int, above: str, beside: str) -> None:
        def draw(width: int, _: int) -> list[Styled]:
            self._steps, self._cells = len(heights), max(min((width - 30) // len(heights), 2), 1)
            bars, at = "".join(bar * self._cells for bar in sparkline(heights)), step * self._cells
            track = [("─" * at, Tone.DIM), ("●".ljust(len(bars) - at, "━"), Tone.KEY)]
            return [
                [(" " * _MARGIN + bars[:at], Tone.DIM), (bars[at:], Tone.KEY), (f"   {above}", Tone.DIM)],
                [(" 0.50 ", Tone.DIM), *track, (" 1 ", Tone.DIM), (beside, Tone.BOLD)],
            ]

        self.show(draw)

    def on_click(self, event: events.Click) -> None:
        if 0 <= (step := (event.x - _MARGIN) // self._cells) < self._steps:
            self._moved(step)
