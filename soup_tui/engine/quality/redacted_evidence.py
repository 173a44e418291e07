"""Evidence for reports and logs, which others may read.

Personal data is redacted, even if it is dismissed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from soup_tui.engine.checks.registry import builtin_rules
from soup_tui.engine.core.evidence import Evidence
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.privacy.hits import placeholder
from soup_tui.engine.privacy.redaction import Found, redacted, values_in, without
from soup_tui.engine.quality.evidence import excerpts

_ROWS_PER_FINDING = 3
_CONTEXT_CHARACTERS = 100
_MAX_UNREADABLE_BYTES = 100_000


def with_evidence(data: Dataset, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, each with the evidence of its first few rows."""
    # One bad row often has many findings, and redacting a long one is slow.
    redacted_row = cache(lambda number: _redacted(data.row(number)))
    shown = []
    for finding in findings:
        rows = map(redacted_row, finding.rows[:_ROWS_PER_FINDING])
        shown.append(replace(finding, evidence=[_evidence(finding, row, values) for row, values in rows]))
    return shown


def _evidence(finding: Finding, public: Row, values: Found) -> Evidence:
    rule = builtin_rules().get(finding.check)
    if rule and rule.pii_kind:
        marks = [placeholder(rule.pii_kind)]
    else:
        marks = list(finding.marks(public)) if finding.marks else []
    explanation = finding.explain(public) if finding.explain else ""
    # An explanation may also quote another row, or have been written beforehand.
    explanation = redacted(str(without(explanation, values)))
    return Evidence(public.number, excerpts(public, marks, _CONTEXT_CHARACTERS), explanation)


def _redacted(row: Row) -> tuple[Row, Found]:
    """The row with placeholders, and the values that they replace.

    It is redacted before it is quoted, since half of a value would no longer be recognised.
    """
    if row.record is None:
        text = redacted(row.raw[:_MAX_UNREADABLE_BYTES].decode(errors="replace"))
        row = Row(row.position, row.number, text.encode(), row.reader)
    values = values_in(row.record)
    return (row.edited(without(row.record, values)) if values else row), values
