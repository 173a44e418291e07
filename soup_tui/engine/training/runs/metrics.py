"""metrics.jsonl, which holds a run's losses, and the speed and time left that follow from it."""

import mmap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from soup_tui.engine.core.staging import staged
from soup_tui.engine.training.runs.state import Phase, RunState

# The figures that a line may have, in the order in which they are shown.
FIGURES = ("loss", "grad_norm", "reward_accuracy", "reward_margin", "lr")
VALIDATION_FIGURES = ("eval_loss", "eval_reward_accuracy", "eval_reward_margin")
# Speed is averaged over this many of the latest lines.
_SPEED_WINDOW = 20


class MetricsLine(msgspec.Struct, omit_defaults=True):
    """A line of metrics.jsonl: either the training steps since the last such line, or a validation.

    `tokens` took `seconds`, and `memory` is the peak so far, in bytes. `grad_norm` is the largest of the
    steps, and the other figures are means. JSON has no NaN or infinity, so such values are left out of the
    figures that `non_finite` names.
    """

    step: int
    time: float
    loss: float | None = None
    eval_loss: float | None = None
    lr: float | None = None
    tokens: int = 0
    seconds: float = 0.0
    memory: int = 0
    grad_norm: float | None = None
    reward_accuracy: float | None = None
    reward_margin: float | None = None
    source_loss: dict[str, float] = {}
    eval_reward_accuracy: float | None = None
    eval_reward_margin: float | None = None
    eval_source_loss: dict[str, float] = {}
    eval_metrics: dict[str, float] = {}
    non_finite: tuple[str, ...] = ()

    @property
    def is_validation(self) -> bool:
        return self.eval_loss is not None or "eval_loss" in self.non_finite

    def figures(self) -> dict[str, float]:
        """The figures that this line has, by name."""
        values = {name: getattr(self, name) for name in (*FIGURES, *VALIDATION_FIGURES)}
        values |= {f"eval_{name}": value for name, value in self.eval_metrics.items()}
        return {name: value for name, value in values.items() if value is not None}


_decode = msgspec.json.Decoder(MetricsLine).decode


def _decode_lines(lines: Iterable[bytes]) -> list[MetricsLine]:
    metrics = []
    for line in lines:
        # A machine that crashes can leave a damaged line, which must not hide the rest of the run.
        with suppress(ValueError):
            metrics.append(_decode(line))
    return metrics


class MetricsReader:
    """Follows a metrics file as it grows, and reads each line once.

    The path is given at each read, as the file moves when a run replaces another.
    """

    def __init__(self) -> None:
        self._last_line = b""
        self._end = 0

    def read_new(self, path: Path) -> tuple[list[MetricsLine], bool]:
        """Return the lines since the last call, and whether they start from the beginning.

        They do so again after a resumed run has taken back the steps past its checkpoint.
        """
        try:
            with path.open("rb") as file:
                # A line has its time, so no rewritten file has the same line in the same place.
                file.seek(self._end - len(self._last_line))
                if file.read(len(self._last_line)) != self._last_line:
                    self._rewind()
                    file.seek(0)
                content = file.read()
        except FileNotFoundError:
            self._rewind()
            return [], True
        is_from_start = self._end == 0
        # What follows the last line break is still being written.
        lines = content.split(b"\n")[:-1]
        if lines:
            self._last_line = lines[-1] + b"\n"
            self._end += content.rindex(b"\n") + 1
        return _decode_lines(lines), is_from_start

    def skip_to_end(self, path: Path) -> None:
        """Pass over the lines that there are now, without reading them."""
        with _mapped(path) as content:
            self._end = content.rfind(b"\n") + 1
            self._last_line = content[_line_start(content, self._end - 1) : self._end]

    def _rewind(self) -> None:
        self._last_line = b""
        self._end = 0


def latest(metrics: Sequence[MetricsLine]) -> list[MetricsLine]:
    """The lines that say how a run stands: the last few, and its last validation."""
    recent = list(metrics[-_SPEED_WINDOW:])
    validation = next((metric for metric in reversed(metrics) if metric.is_validation), None)
    return recent if validation is None or validation in recent else [validation, *recent]


def read_latest(path: Path) -> list[MetricsLine]:
    """The lines that `latest` would choose, found from the end of the file without parsing the others."""
    with _mapped(path) as content:
        start = end = content.rfind(b"\n") + 1
        for _ in range(_SPEED_WINDOW):
            start = _line_start(content, start - 1)
        lines = content[start:end].splitlines()
        validation = content.rfind(b'"eval_loss"', 0, end)
        if 0 <= validation < start:
            lines.insert(0, content[_line_start(content, validation) : content.find(b"\n", validation)])
    return _decode_lines(lines)


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    """A file's content, of which only the parts that are used are read. A missing file is empty."""
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (FileNotFoundError, ValueError):  # An empty file cannot be mapped.
        yield b""
        return
    with content:
        yield content


def _line_start(content: mmap.mmap | bytes, offset: int) -> int:
    return content.rfind(b"\n", 0, max(offset, 0)) + 1


def write_metrics(path: Path, metrics: Sequence[MetricsLine]) -> None:
    with staged(path) as file:
        file.write(msgspec.json.Encoder().encode_lines(metrics))


def append_metric(path: Path, metric: MetricsLine) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.encode(metric) + b"\n")


def seconds_left(state: RunState, metrics: Sequence[MetricsLine]) -> float | None:
    recent = [metric for metric in metrics[-_SPEED_WINDOW:] if metric.loss is not None]
    if state.phase is not Phase.TRAINING or not recent:
        return None
    first, last = recent[0], recent[-1]
    if last.step <= first.step:
        return None
    seconds_per_step = (last.time - first.time) / (last.step - first.step)
    return seconds_per_step * (state.steps - last.step)


def tokens_per_second(metrics: Sequence[MetricsLine]) -> float | None:
    recent = [metric for metric in metrics[-_SPEED_WINDOW:] if metric.seconds]
    if not recent:
        return None
    return sum(metric.tokens for metric in recent) / sum(metric.seconds for metric in recent)
