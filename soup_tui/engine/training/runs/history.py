"""A run's metrics as curves, with the spikes in its loss."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from soup_tui.engine.training.runs.metrics import MetricsLine, MetricsReader, latest

# The usual loss is the median of this many before it. They are few, so that it follows a falling curve.
_LEVEL_WINDOW = 7
# The noise is the median change between neighbouring losses, over this many. A trend hardly adds to it.
_NOISE_WINDOW = 32
_MIN_LOSSES_BEFORE = 5
# A spike is above the usual loss by this many times the noise.
_MIN_RISE_OF_NOISE = 6
# On a very smooth curve a small rise would be that much, so it must also be this share of the usual loss.
_MIN_RISE = 0.25
# And this share of the run's first loss, as a preference loss ends up near zero.
_MIN_RISE_OF_FIRST_LOSS = 0.05

Curve = list[tuple[int, float]]


class Spike(NamedTuple):
    """A logged loss that is far above the `usual` one, which is the median of those just before it.

    `steps` are those that it is the mean of. `loss` is None if it was not finite.
    """

    steps: range
    loss: float | None
    usual: float

    @property
    def step(self) -> int:
        return self.steps[-1]

    @property
    def rise(self) -> float:
        return math.inf if self.loss is None else self.loss - self.usual

    def to_json(self) -> dict[str, object]:
        return {"step": self.step, "first_step": self.steps[0], "loss": self.loss, "usual_loss": self.usual}


class History:
    """The lines of metrics.jsonl, sorted into curves as they arrive, so that no line is looked at twice.

    `curves` are by the name of their figure, and the two kinds of source curves by the source's label.
    """

    def __init__(self) -> None:
        self.metrics: list[MetricsLine] = []
        self.training: list[MetricsLine] = []
        self.latest: list[MetricsLine] = []
        self.curves: dict[str, Curve] = {}
        self.source_curves: dict[str, Curve] = {}
        self.eval_source_curves: dict[str, Curve] = {}
        self.spikes: list[Spike] = []
        self._losses: deque[float] = deque(maxlen=_LEVEL_WINDOW)
        self._changes: deque[float] = deque(maxlen=_NOISE_WINDOW)

    def extend(self, metrics: list[MetricsLine]) -> None:
        for metric in metrics:
            self.metrics.append(metric)
            _add_points(self.curves, metric.step, metric.figures().items())
            _add_points(self.source_curves, metric.step, metric.source_loss.items())
            _add_points(self.eval_source_curves, metric.step, metric.eval_source_loss.items())
            if not metric.is_validation:
                self.training.append(metric)
                self._look_for_spike(metric)
        self.latest = latest([*self.latest, *metrics])

    def index_at(self, step: int) -> int:
        """The index in `training` of the line that covers this step, or else of the last."""
        return min(bisect_left(self.training, step, key=lambda metric: metric.step), len(self.training) - 1)

    def steps_of(self, index: int) -> range:
        """The steps that a line of `training` covers: several, if `logging_steps` is above 1."""
        last = self.training[index].step
        previous = self.training[index - 1].step if index else 0
        return range(min(previous + 1, last), last + 1)

    def largest_spikes(self, limit: int) -> list[Spike]:
        return sorted(self.spikes, key=lambda spike: -spike.rise)[:limit]

    def _look_for_spike(self, metric: MetricsLine) -> None:
        usual = median(self._losses) if self._losses else 0.0
        loss = metric.loss
        if loss is None or self._is_spike(loss - usual, usual):
            self.spikes.append(Spike(self.steps_of(len(self.training) - 1), loss, usual))
        if loss is not None:
            if self._losses:
                self._changes.append(abs(loss - self._losses[-1]))
            self._losses.append(loss)

    def _is_spike(self, rise: float, usual: float) -> bool:
        if len(self._losses) < _MIN_LOSSES_BEFORE:
            return False
        _, first_loss = self.curves["loss"][0]
        is_large = rise > max(_MIN_RISE * abs(usual), _MIN_RISE_OF_FIRST_LOSS * abs(first_loss))
        return is_large and rise > _MIN_RISE_OF_NOISE * median(self._changes)


class HistoryReader:
    """Keeps a History up to date with a metrics file."""

    def __init__(self) -> None:
        self._reader = MetricsReader()
        self._history = History()

    def read(self, path: Path) -> History:
        metrics, is_from_start = self._reader.read_new(path)
        if is_from_start and self._history.metrics:
            self._history = History()
        self._history.extend(metrics)
        return self._history


def _add_points(curves: dict[str, Curve], step: int, values: Iterable[tuple[str, float]]) -> None:
    for name, value in values:
        curves.setdefault(name, []).append((step, value))
