"""The charts of a run's figures: its loss, gradient norm, rewards and learning rate."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

from soup_tui.display.charts import Series
from soup_tui.display.document import Span, Styled, Tone
from soup_tui.engine.training.runs.history import History

SOURCE_LOSS = "source_loss"
# The title of each chart, by the name of its figure in metrics.jsonl.
TITLES = {
    "loss": "loss",
    SOURCE_LOSS: "loss by source",
    "grad_norm": "gradient norm",
    "reward_accuracy": "reward accuracy",
    "reward_margin": "reward margin",
    "lr": "learning rate",
}
# For each run or source on a chart: the marker of its validation figures, and the tone of its curve.
CURVE_STYLES: Sequence[Span] = (
    ("◆", Tone.KEY),
    ("▲", Tone.USER),
    ("■", Tone.GOOD),
    ("●", Tone.ACCENT),
    ("✚", Tone.BAD),
)


class Curves(NamedTuple):
    series: list[Series]
    legend: Styled


def figures_of(history: History) -> list[str]:
    """The figures that a run has a chart of. The loss is always first."""
    has_sources = len(source_labels(history)) > 1
    return [
        name
        for name in TITLES
        if name == "loss" or name in history.curves or (name == SOURCE_LOSS and has_sources)
    ]


def source_labels(history: History) -> list[str]:
    return sorted({*history.source_curves, *history.eval_source_curves})


def figure_curves(history: History, figure: str, style: Span = CURVE_STYLES[0]) -> list[Series]:
    """A figure in training as a line, and in validation as markers."""
    marker, tone = style
    training = history.curves.get(figure, [])
    validation = history.curves.get(f"eval_{figure}", [])
    return [Series(training, tone), Series(validation, tone, marker)]


def source_curves(history: History) -> Curves:
    """The loss of each source."""
    curves = Curves([], [])
    for label, (marker, tone) in zip(source_labels(history), cycle(CURVE_STYLES)):
        curves.series.append(Series(history.source_curves.get(label, []), tone))
        curves.series.append(Series(history.eval_source_curves.get(label, []), tone, marker))
        curves.legend.append((f"{marker} {label}  ", tone))
    return curves
