"""Gives findings the severity, advice and fix that their checks declare."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from soup_tui.engine.checks.builtin import builtin_checks
from soup_tui.engine.checks.check import Check, Stage
from soup_tui.engine.checks.registry import checks_of
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.findings import Finding, Severity, Tally, dropping
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row


def graded_findings(tally: Tally, stage: Stage) -> list[Finding]:
    """A tally's findings, with the grading and advice of that stage's checks."""
    checks = checks_of(stage)
    major_from = {name: check.grading.major for name, check in checks.items() if check.grading}
    return [
        replace(finding, advice=checks[finding.check].advice) if finding.check in checks else finding
        for finding in tally.findings(major_from)
    ]


def passed_findings(checks: Iterable[Check], findings: Iterable[Finding]) -> list[Finding]:
    """An OK finding for each of the checks that reports its success and is not among the findings."""
    reported = {finding.check for finding in findings}
    return [
        Finding(check.name, Severity.OK, check.passed)
        for check in checks
        if check.passed and check.name not in reported
    ]


def finding_for(check: Check, rows: Sequence[int], reason: str = "") -> Finding:
    """The finding that these rows fail a check. By default the reason is the check's description."""
    reason = reason or check.description
    severity = Severity.MINOR if check.severity is None else check.severity
    finding = Finding.of_rows(check.name, severity, reason, rows, fix_for(check, rows, reason))
    return replace(finding, advice=check.advice)


def fix_for(check: Check, rows: Sequence[int], reason: str) -> Proposal | None:
    """The fix that a check declares, for these rows."""
    if not rows:
        return None
    if check.repair:
        label = check.repair.label
        edits = Each(rows, Verb.EDIT, label)
        return Proposal(f"{label} in {count(len(rows), 'row')}", edits, partial(_repair, check.repair.edit))
    return dropping(rows, reason) if check.drops else None


def with_fixes(data: Dataset, findings: Iterable[Finding]) -> list[Finding]:
    """The findings of a tally, each with its check's own fix if it has one."""
    return [replace(finding, fix=_fix(data, finding)) for finding in findings]


def _fix(data: Dataset, finding: Finding) -> Proposal | None:
    fix = _declared_fix(data, finding) or finding.fix
    # What every row has wrong is a matter of the mapping, the template or the task.
    drops_everything = fix and not fix.repair and len(finding.rows) == len(data) > 1
    return None if drops_everything else fix


def _declared_fix(data: Dataset, finding: Finding) -> Proposal | None:
    check = builtin_checks().get(finding.check)
    if check is None or not finding.rows:
        return None
    # A row that cannot be decoded has no record to edit. The rows of a finding all have the same fault.
    if check.repair and data.row(finding.rows[0]).record is None:
        return None
    return fix_for(check, finding.rows, finding.reason)


def _repair(edit: Callable[[Sample], Record | None], row: Row) -> Record | None:
    return edit(Sample(row))
