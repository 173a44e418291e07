"""Loss curves."""

from collections.abc import Sequence

from textual_plot import HiResMode, PlotWidget

from soup_tui.engine.training.run import Metric

_MOST_POINTS = 400


class LossChart(PlotWidget, can_focus=False):
    """Training loss is a line, and validation loss is marked ◆."""

    DEFAULT_CSS = """
    LossChart > .plot--axis { color: $foreground 25%; }
    LossChart > .plot--tick { color: $foreground 60%; text-style: none; }
    """

    def __init__(self) -> None:
        super().__init__(allow_pan_and_zoom=False)

    def on_mount(self) -> None:
        self.margin_top, self.margin_bottom, self.margin_left = 0, 1, 6

    def show(self, metrics: Sequence[Metric], steps: int) -> None:
        self.clear()
        colours = self.app.theme_variables
        trained = [(each.step, each.loss) for each in metrics if each.loss is not None]
        validated = [(each.step, each.eval_loss) for each in metrics if each.eval_loss is not None]
        if trained:
            x, y = zip(*_smoothed(trained), strict=True)
            self.plot(x, y, colours["primary"], hires_mode=HiResMode.BRAILLE)
            self.scatter(x[-1:], y[-1:], marker="•", marker_style=colours["primary"])
        if validated:
            x, y = zip(*validated, strict=True)
            self.scatter(x, y, marker="◆", marker_style=colours["secondary"])
        self.set_xlimits(0, max(steps, 1))
        self.set_xticks(range(0, steps + 1, max(round(steps / 4), 1)))


def _smoothed(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Means over equal stretches, since a terminal has far fewer columns than a run has steps."""
    size = -(-len(points) // _MOST_POINTS)
    stretches = (points[start : start + size] for start in range(0, len(points), size))
    return [(each[-1][0], sum(loss for _, loss in each) / len(each)) for each in stretches]
