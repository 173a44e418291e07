"""Evidence for reports and logs, which others may read.

Personal data is redacted, even if it is dismissed.
"""

from dataclasses import replace

from soup_tui.engine.checks.registry import builtin_rules
from soup_tui.engine.core.evidence import Evidence
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.privacy.hits import placeholder
from soup_tui.engine.privacy.redaction import redact, redacted, values_in, without
from soup_tui.engine.quality.evidence import excerpts

_ROWS_PER_FINDING = 3
_CONTEXT_CHARACTERS = 100
_MAX_UNREADABLE_BYTES = 100_000


def with_evidence(data: Dataset, finding: Finding) -> Finding:
    """The finding, with the evidence of its first few rows."""
    rows = map(data.row, finding.rows[:_ROWS_PER_FINDING])
    return replace(finding, evidence=[_redacted_evidence(finding, row) for row in rows])


def _redacted_evidence(finding: Finding, row: Row) -> Evidence:
    """The row is redacted before it is quoted, since half of a value would no longer be recognised."""
    public = _redacted_row(row)
    rule = builtin_rules().get(finding.check)
    if rule and rule.pii_kind:
        marks = [placeholder(rule.pii_kind)]
    else:
        marks = list(finding.marks(public)) if finding.marks else []
    explanation = finding.explain(public) if finding.explain else ""
    # An explanation may also quote another row, or have been written beforehand.
    explanation = redacted(str(without(explanation, values_in(row.record))))
    return Evidence(row.number, excerpts(public, marks, _CONTEXT_CHARACTERS), explanation)


def _redacted_row(row: Row) -> Row:
    if row.record is None:
        text = redacted(row.raw[:_MAX_UNREADABLE_BYTES].decode(errors="replace"))
        row = Row(row.position, row.number, text.encode(), row.reader)
    record = redact(row.record)
    return row.edited(record) if record else row
