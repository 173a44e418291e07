"""What checks report: an Issue about one row, and a Finding about all the rows that share it."""

from array import array
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.evidence import Evidence
from soup_tui.engine.core.notebook_output import as_html
from soup_tui.engine.core.text import count

# A reason can quote a row, so a check's further reasons are pooled to keep a report short.
_REASONS_PER_CHECK = 12
# The check that is reported when an output cannot hold part of a row.
LOSS = "loss"


class Severity(IntEnum):
    OK = 0
    MINOR = 1
    MAJOR = 2


class Issue(NamedTuple):
    """Something wrong with one row. A blocking issue keeps the row out of training."""

    check: str
    reason: str
    blocking: bool = True


class RowError(InputError):
    """Raised while reading or rendering a row, and caught before the next one."""

    def __init__(self, check: str, reason: str) -> None:
        super().__init__(check, reason)
        self.issue = Issue(check, reason)

    def __str__(self) -> str:
        return self.issue.reason


class EmbeddedJsonError(RowError):
    """A field that should hold a string of JSON, such as a tool call's arguments, does not parse."""


@dataclass(frozen=True)
class Finding:
    """A check's result.

    `rows` holds row numbers. `fix` changes rows, and `advice` names a setting to change. `marks` takes one
    of the rows and returns its offending pieces of text, and `explain` one sentence on why that row fails, or
    "". `reason` is the message without its count of rows. `evidence` is ready to print, for the first few
    rows.
    """

    check: str
    severity: Severity
    message: str
    rows: Sequence[int] = field(default=(), repr=False)
    fix: Proposal | None = field(default=None, repr=False)
    advice: str = field(default="", repr=False)
    marks: Callable[[Any], Sequence[str]] | None = field(default=None, repr=False, compare=False)
    reason: str = field(default="", repr=False)
    explain: Callable[[Any], str] | None = field(default=None, repr=False, compare=False)
    evidence: Sequence[Evidence] = field(default=(), repr=False, compare=False)

    _repr_html_ = as_html

    @classmethod
    def of_rows(
        cls, check: str, severity: Severity, reason: str, rows: Sequence[int], fix: Proposal | None = None
    ) -> "Finding":
        """A finding whose message is the number of rows and their reason."""
        return cls(check, severity, f"{count(len(rows), 'row')}: {reason}", rows, fix, reason=reason)

    @property
    def key(self) -> tuple[str, str, int]:
        """A value that two reports of the same problem share, whatever their severity and fix."""
        return self.check, self.reason or self.message, len(self.rows)

    def without(self, dismissed: Container[int]) -> "Finding":
        """The finding about the rows that remain when these are dismissed. Its fix leaves them alone."""
        rows = [row for row in self.rows if row not in dismissed]
        prefix = f"{count(len(self.rows), 'row')}: "
        if self.message.startswith(prefix):
            message = f"{count(len(rows), 'row')}: {self.message.removeprefix(prefix)}"
        else:
            message = f"{self.message} ({len(self.rows) - len(rows):,} dismissed)"
        fix = self.fix and self.fix.without(dismissed)
        return replace(self, message=message, rows=rows, fix=fix if fix and fix.changes else None)

    def to_json(self) -> dict[str, Any]:
        fields = {
            "check": self.check,
            "severity": self.severity.name,
            "message": self.message,
            "rows": list(self.rows),
        }
        if self.fix:
            fields["fix"] = self.fix.label
        if self.advice:
            fields["advice"] = self.advice
        if self.evidence:
            fields["evidence"] = [each.to_json() for each in self.evidence]
        return fields


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Sort by severity, then by the number of rows, then by the first row."""
    return sorted(findings, key=lambda finding: (-finding.severity, -len(finding.rows), *finding.rows[:1]))


class Tally:
    """Collects the issues of many rows. Each batch fills one, and they are merged in order."""

    def __init__(self) -> None:
        self.rows = 0
        self.usable = 0
        # These three are for rows that are being written. `passed_over` counts those that were not wanted,
        # `left_out` has those that were wanted and not written, and `unreadable` those of them that failed
        # to decode.
        self.passed_over = 0
        self.left_out: set[int] = set()
        self.unreadable: set[int] = set()
        self._rows_by_issue: dict[Issue, array[int]] = {}
        self._reason_counts: Counter[str] = Counter()

    def add(self, number: int, issues: Sequence[Issue]) -> None:
        self.rows += 1
        self.usable += not any(issue.blocking for issue in issues)
        for issue in dict.fromkeys(issues):
            self._rows_of(issue).append(number)

    def leave_out(self, number: int, issues: Sequence[Issue], *, is_unreadable: bool = False) -> None:
        self.add(number, [issue._replace(reason=f"left out, as {issue.reason}") for issue in issues])
        self.left_out.add(number)
        if is_unreadable:
            self.unreadable.add(number)

    def merge(self, other: "Tally") -> None:
        self.rows += other.rows
        self.passed_over += other.passed_over
        self.left_out |= other.left_out
        self.unreadable |= other.unreadable
        self.usable += other.usable
        for issue, numbers in other._rows_by_issue.items():
            self._rows_of(issue).extend(numbers)

    def to_json(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "usable": self.usable,
            "issues": [[*key, rows.tolist()] for key, rows in self._rows_by_issue.items()],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Tally":
        tally = cls()
        tally.rows = stored["rows"]
        tally.usable = stored["usable"]
        for *issue, rows in stored["issues"]:
            tally._rows_of(Issue(*issue)).extend(rows)
        return tally

    def _rows_of(self, issue: Issue) -> "array[int]":
        if issue not in self._rows_by_issue:
            self._reason_counts[issue.check] += 1
            if self._reason_counts[issue.check] > _REASONS_PER_CHECK:
                issue = issue._replace(reason="the same check fails for other reasons")
        return self._rows_by_issue.setdefault(issue, array("q"))

    def findings(self, major_from: Mapping[str, float] | None = None) -> list[Finding]:
        """One finding for each distinct issue.

        A blocking issue is MAJOR and any other MINOR. A check in `major_from` is instead MAJOR when it
        fails that share of the rows.
        """
        failures: Counter[str] = Counter()
        for issue, numbers in self._rows_by_issue.items():
            failures[issue.check] += len(numbers)
        findings = []
        for issue, numbers in self._rows_by_issue.items():
            share = (major_from or {}).get(issue.check)
            is_major = issue.blocking if share is None else failures[issue.check] >= share * self.rows
            severity = Severity.MAJOR if is_major else Severity.MINOR
            rows = sorted(set(numbers))
            fix = dropping(rows, issue.reason) if issue.blocking else None
            findings.append(Finding.of_rows(issue.check, severity, issue.reason, rows, fix))
        return worst_first(findings)


def dropping(rows: Sequence[int], reason: str) -> Proposal:
    """The proposal to drop these rows."""
    return Proposal(f"drop {count(len(rows), 'row')}", Each(rows, Verb.DROP, reason))
