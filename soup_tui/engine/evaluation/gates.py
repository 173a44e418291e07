"""The gates of an evaluation. One that cannot be judged on nearly all the rows says no."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.evaluation.verdict import trusted_metrics
from soup_tui.engine.metrics.comparison import Change
from soup_tui.engine.metrics.formatting import format_value
from soup_tui.engine.metrics.metric import Metric
from soup_tui.engine.metrics.names import canonical_name

# The rows that are left need not be like those that were lost.
_MAX_LOST_SHARE = 0.1


class Threshold(NamedTuple):
    """The worst value that a metric may have. Without a name, it is the main metric's."""

    metric: str | None
    value: float


def parse_threshold(given: str | float) -> Threshold:
    """Read VALUE or METRIC=VALUE, where the value may be a percentage."""
    text = str(given)
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{option_name('fail_under')} takes 0.8, 80% or accuracy=0.8, not {text!r}.")
    return Threshold(canonical_name(name) if name else None, value)


def check_thresholds(thresholds: Iterable[Threshold], metrics: Sequence[Metric]) -> None:
    """Raise InputError for a threshold that cannot be what was meant."""
    flag = option_name("fail_under")
    for name, value in thresholds:
        metric = next((each for each in metrics if name in (None, each.name)), None)
        if metric and metric.is_symptom and not name:
            raise InputError(
                f"Only symptoms can be measured on these rows, so {flag} needs a name, "
                f"as in {metric.name}=5%."
            )
        if metric and metric.is_share and not 0 <= value <= 1:
            raise InputError(f"{metric.name} is a share, so {flag} takes 0.8 or 80%, not {value:g}.")


def missed_thresholds(scorecard: Scorecard, thresholds: Sequence[Threshold]) -> list[str]:
    """A threshold is for the tuned model alone, so it does not go by the rows that the baseline answered."""
    failures = _left_out_rows(scorecard) if thresholds else []
    for name, threshold in thresholds:
        metric = next((each for each in trusted_metrics(scorecard) if name in (None, each.name)), None)
        if metric is None:
            failures.append(f"{name} could not be measured")
            continue
        if metric.name not in scorecard.tuned_alone:
            failures += _lost_cases(scorecard, metric.name)
        value = scorecard.tuned_alone.get(metric.name, metric.tuned)
        if value < threshold if metric.higher_is_better else value > threshold:
            side = "under" if metric.higher_is_better else "over"
            limit = format_value(metric, threshold)
            failures.append(f"{metric.name} is {format_value(metric, value)}, which is {side} {limit}")
    return failures


def regressions(scorecard: Scorecard, *, is_guard: bool = False) -> list[str]:
    place = f" on {scorecard.name}" if is_guard else ""
    worse = [each.name for each in trusted_metrics(scorecard) if each.change is Change.WORSE]
    failures = [f"{name} got worse{place}" for name in worse]
    return [*failures, *_left_out_rows(scorecard), *_lost_cases(scorecard, scorecard.main.name)]


def _left_out_rows(scorecard: Scorecard) -> list[str]:
    total = scorecard.rows + scorecard.left_out
    if scorecard.left_out <= _MAX_LOST_SHARE * total:
        return []
    return [f"only {scorecard.rows:,} of {total:,} rows ({scorecard.name}) could be evaluated"]


def _lost_cases(scorecard: Scorecard, name: str) -> list[str]:
    compared = sum(name in case.scores for case in scorecard.cases)
    total = compared + scorecard.lost[name]
    if scorecard.lost[name] <= _MAX_LOST_SHARE * total:
        return []
    return [f"only {compared:,} of {total:,} replies ({scorecard.name}) could be compared in {name}"]
