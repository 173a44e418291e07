"""Says what a scorecard shows, and whether it passes the user's gates."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.run_data import HELD_OUT
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.metrics.comparison import Change, MetricComparison
from soup_tui.engine.metrics.formatting import describe_verdict, format_value
from soup_tui.engine.metrics.metric import Metric
from soup_tui.engine.metrics.names import canonical_name


class Threshold(NamedTuple):
    """The worst value that a metric may have. Without a name, it is the main metric's."""

    metric: str | None
    value: float


def parse_threshold(text: str) -> Threshold:
    """Read VALUE or METRIC=VALUE, where the value may be a percentage."""
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{option_name('fail_under')} takes 0.8, 80% or accuracy=0.8, not {text!r}.")
    return Threshold(canonical_name(name) if name else None, value)


def check_thresholds(thresholds: Iterable[Threshold], metrics: Sequence[Metric]) -> None:
    for name, value in thresholds:
        metric = next((each for each in metrics if name in (None, each.name)), None)
        if metric and metric.is_share and not 0 <= value <= 1:
            raise InputError(
                f"{metric.name} is a share, so {option_name('fail_under')} takes 0.8 or 80%, not {value:g}."
            )


def summarize(scorecard: Scorecard) -> str:
    rows = _describe_rows(scorecard)
    return describe_verdict(scorecard.tuned_name, scorecard.base_name, rows, _trusted_metrics(scorecard))


def verdict_change(scorecard: Scorecard) -> Change:
    """Which way the summary goes."""
    return _trusted_metrics(scorecard)[0].change


def _trusted_metrics(scorecard: Scorecard) -> list[MetricComparison]:
    """A verdict does not rest on rows that were trained, if there are any others."""
    unleaked = scorecard.unleaked
    return unleaked.metrics if unleaked and unleaked.metric(scorecard.main.name) else scorecard.metrics


def _describe_rows(scorecard: Scorecard) -> str:
    is_unleaked = _trusted_metrics(scorecard) is not scorecard.metrics
    rows = scorecard.unleaked.rows if is_unleaked and scorecard.unleaked else scorecard.rows
    if scorecard.name == HELD_OUT:
        text = count(rows, "held-out row")
    else:
        text = f"{count(rows, 'row')} of {scorecard.name}"
    if is_unleaked:
        text = f"the {text} that did not leak"
    scored = _trusted_metrics(scorecard)[0].rows
    if scored < rows:
        text = f"{scored:,} of {text}"
    is_all_leaked = all(case.is_leaked for case in scorecard.cases)
    return f"{text}, all of which leaked into training" if is_all_leaked else text


def missed_thresholds(scorecard: Scorecard, thresholds: Iterable[Threshold]) -> list[str]:
    metrics = _trusted_metrics(scorecard)
    failures = []
    for name, threshold in thresholds:
        metric = next((each for each in metrics if name in (None, each.name)), None)
        if metric is None:
            failures.append(f"{name} could not be measured")
        elif metric.tuned < threshold if metric.higher_is_better else metric.tuned > threshold:
            side = "under" if metric.higher_is_better else "over"
            value = format_value(metric, metric.tuned)
            failures.append(f"{metric.name} is {value}, which is {side} {format_value(metric, threshold)}")
    return failures


def regressions(scorecards: Sequence[Scorecard]) -> list[str]:
    return [
        f"{metric.name} got worse" + ("" if scorecard is scorecards[0] else f" on {scorecard.name}")
        for scorecard in scorecards
        for metric in _trusted_metrics(scorecard)
        if metric.change is Change.WORSE
    ]
