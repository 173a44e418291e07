"""A comparison's figures in words, alike in a summary, a table and a screen."""

from collections.abc import Sequence

from soup_tui.engine.metrics.comparison import Change, MetricComparison


def format_value(metric: MetricComparison, value: float) -> str:
    return f"{value:.1%}" if metric.is_share else f"{value:,.{_decimals(metric)}f}"


def format_difference(metric: MetricComparison, difference: float) -> str:
    """A share's difference is in percentage points."""
    return f"{difference * 100:+.1f}" if metric.is_share else f"{difference:+,.{_decimals(metric)}f}"


def format_interval(metric: MetricComparison) -> str:
    if metric.low is None or metric.high is None:
        return "too few rows"
    return f"{format_difference(metric, metric.low)} to {format_difference(metric, metric.high)}"


def describe(metric: MetricComparison) -> str:
    """Such as "accuracy 12.0% → 41.0% (+29.0, 95% interval +22.1 to +35.7)"."""
    values = f"{format_value(metric, metric.base)} → {format_value(metric, metric.tuned)}"
    interval = (
        "too few rows for an interval" if metric.low is None else f"95% interval {format_interval(metric)}"
    )
    return f"{metric.name} {values} ({format_difference(metric, metric.difference)}, {interval})"


def _decimals(metric: MetricComparison) -> int:
    return 1 if max(abs(metric.base), abs(metric.tuned)) >= 10 else 3


def describe_verdict(tuned: str, base: str, rows: str, metrics: Sequence[MetricComparison]) -> str:
    """The first metric decides. The others are named where they clearly say something else."""
    main, *others = metrics
    if main.change is Change.UNCLEAR:
        text = f"There is no clear difference between {tuned} and {base}"
    else:
        text = f"{tuned} is {main.change} than {base}"
    text += f" on {rows}: {describe(main)}."
    for change in (Change.BETTER, Change.WORSE):
        names = [metric.name for metric in others if metric.change is change]
        if names and change is not main.change:
            text += f" It is {change} in {', '.join(names)}."
    return text
