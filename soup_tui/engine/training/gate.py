"""What stops a run before its model loads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from soup_tui.engine.findings import Finding, Severity
from soup_tui.engine.masking.verdicts import mask_findings
from soup_tui.engine.training.config import Spoiler
from soup_tui.engine.training.sources import Loaded

_MOST_LEFT_OUT = 0.5


def findings_of(sources: Sequence[Loaded]) -> list[Finding]:
    findings: list[Finding] = []
    for source in sources:
        own, rows, usable = mask_findings(source.tally), source.tally.rows, source.tally.usable
        if rows - usable > _MOST_LEFT_OUT * rows:
            own.append(
                Finding(
                    "rows_left_out", Severity.MAJOR, f"only {usable:,} of {rows:,} rows can be trained on"
                )
            )
        findings += (
            replace(each, message=f"{source.name}, {each.message}") if sources[1:] else each for each in own
        )
    return findings


def refusal(sources: Sequence[Loaded], findings: Sequence[Finding], allowed: Sequence[str]) -> str:
    """Why the run must not start, if so.

    A few rows that are left out teach nothing wrong, and do not count.
    """
    for source in sources:
        if not source.tally.usable:
            causes = mask_findings(source.tally)
            return f"No row of {source.name} can be trained on{f' ({causes[0].message})' if causes else ''}."
    for each in findings:
        if each.severity is Severity.MAJOR and each.check in get_args(Spoiler) and each.check not in allowed:
            advice = f"{each.advice.capitalize()}, or to" if each.advice else "To"
            return (
                f"This would spoil the run: {each.message}. {advice} train anyway, "
                f"set data.allow: [{each.check}]."
            )
    return ""
