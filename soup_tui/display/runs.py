"""A run's state in words."""

from soup_tui.display.charts import Series
from soup_tui.display.document import Span, Tone
from soup_tui.engine.training.run import Metric, Phase, RunState, seconds_left

PHASES: dict[Phase, Span] = {
    Phase.PREPARING: ("◌", Tone.ACCENT),
    Phase.TRAINING: ("●", Tone.ACCENT),
    Phase.FINISHED: ("✓", Tone.GOOD),
    Phase.STOPPED: ("■", Tone.WARN),
    Phase.FAILED: ("✗", Tone.BAD),
}


def standing(state: RunState, metrics: list[Metric]) -> str:
    """Step, losses and time left, as far as they are known."""
    losses = [metric.loss for metric in metrics if metric.loss is not None]
    validations = [metric.eval_loss for metric in metrics if metric.eval_loss is not None]
    parts = [f"step {metrics[-1].step if metrics else 0:,}/{state.steps:,}"] if state.steps else []
    parts += [f"loss {losses[-1]:.3f}"] if losses else []
    parts += [f"validation {validations[-1]:.3f}"] if validations else []
    if left := seconds_left(state, metrics):
        parts.append(f"{_duration(left)} left")
    return " · ".join(parts)


def loss_curves(metrics: list[Metric]) -> list[Series]:
    return [
        Series([(each.step, each.loss) for each in metrics if each.loss is not None], Tone.KEY),
        Series(
            [(each.step, each.eval_loss) for each in metrics if each.eval_loss is not None], Tone.USER, "◆"
        ),
    ]


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h {minutes:02}m" if hours else f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
