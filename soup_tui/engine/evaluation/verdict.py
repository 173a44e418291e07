"""Says what a scorecard shows."""

from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.run_data import HELD_OUT
from soup_tui.engine.evaluation.scorecard import Scorecard
from soup_tui.engine.metrics.comparison import Change, MetricComparison
from soup_tui.engine.metrics.formatting import describe_verdict


def summarize(scorecard: Scorecard) -> str:
    rows = _describe_rows(scorecard)
    return describe_verdict(scorecard.tuned_name, scorecard.base_name, rows, trusted_metrics(scorecard))


def verdict_change(scorecard: Scorecard) -> Change:
    """Which way the summary goes."""
    return trusted_metrics(scorecard)[0].change


def trusted_metrics(scorecard: Scorecard) -> list[MetricComparison]:
    """A verdict does not rest on rows that were trained, if there are any others."""
    unleaked = scorecard.unleaked
    return unleaked.metrics if unleaked and unleaked.metric(scorecard.main.name) else scorecard.metrics


def _describe_rows(scorecard: Scorecard) -> str:
    is_unleaked = trusted_metrics(scorecard) is not scorecard.metrics
    rows = scorecard.unleaked.rows if is_unleaked and scorecard.unleaked else scorecard.rows
    if scorecard.name == HELD_OUT:
        text = count(rows, "held-out row")
    else:
        text = f"{count(rows, 'row')} of {scorecard.name}"
    if is_unleaked:
        text = f"the {text} that did not leak"
    scored = trusted_metrics(scorecard)[0].rows
    if scored < rows:
        text = f"{scored:,} of {text}"
    is_all_leaked = all(case.is_leaked for case in scorecard.cases)
    return f"{text}, all of which leaked into training" if is_all_leaked else text
