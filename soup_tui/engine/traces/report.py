"""The report of a trace command: which records were used or skipped, and what personal data was written."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.findings import Finding, Issue, Severity, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data import data_loss
from soup_tui.engine.data.output import WriteOptions, Written
from soup_tui.engine.formats.api.responses import FAILED, NOT_CHAT
from soup_tui.engine.privacy.hits import KINDS
from soup_tui.engine.traces.parsing import ParsedCall

_MAX_REASONS = 24


@dataclass(frozen=True, kw_only=True)
class TraceOptions(WriteOptions):
    score: str | None = option("The score that holds the thumbs, if its name does not tell.", None)
    redact: bool = option("Write a placeholder for each piece of personal data.", False)


@dataclass(frozen=True, kw_only=True)
class TracesResult(Written):
    """The result of `ingest` and `from-traces`.

    `rows` counts the records read. Findings about skipped records give row numbers of the input, and findings
    about personal data give those of the output.
    """

    source: str
    usable: int
    skipped: int
    joined: int | None
    skipped_by_reason: dict[str, int] = field(repr=False)
    pii: dict[str, int] = field(repr=False)

    @property
    def exit_code(self) -> int:
        return SoupError.exit_code if self.passed and not self.written else super().exit_code

    def to_json(self) -> Record:
        return super().to_json() | {"skipped_by_reason": self.skipped_by_reason, "pii": self.pii}


@dataclass(frozen=True, kw_only=True)
class AppendResult(TracesResult):
    """The result of `ingest --append`. Its three counts add up to the rows that the output has now."""

    added: int
    updated: int
    unchanged: int

    @property
    def exit_code(self) -> int:
        is_up_to_date = self.passed and (self.usable or self.joined)
        return 0 if is_up_to_date else super().exit_code


class TraceReport:
    """Counts records and rows while a command runs, and builds its result."""

    def __init__(self, options: TraceOptions, *, is_appending: bool = False) -> None:
        self._is_appending = is_appending
        self._is_redacted = options.redact
        self._allows_loss = options.allow_loss
        self._unreadable = Tally()
        self.usable = 0
        self.written = 0
        self._rows_with_pii = 0
        self.skipped = Counter[str]()
        # Row numbers, by skip reason and by kind of personal data.
        self._numbers = defaultdict[str, "array[int]"](lambda: array("q"))

    def skip(self, item: ParsedCall) -> None:
        number = item.number
        reason = item.skip_reason
        if item.failed_check:
            self._unreadable.leave_out(number, [Issue(item.failed_check, reason)], is_unreadable=True)
        if reason not in self.skipped and len(self.skipped) >= _MAX_REASONS:
            reason = "other reasons"
        self.skipped[reason] += 1
        if self._numbers[reason][-1:].tolist() != [number]:
            self._numbers[reason].append(number)

    @property
    def refusal(self) -> str:
        """The message that refuses to write because some records are unreadable, or an empty string."""
        return "" if self._allows_loss else data_loss.refusal(self._unreadable)

    def count_written(self, pii_kinds: frozenset[str]) -> None:
        """Count one output row, which holds these kinds of personal data."""
        self.written += 1
        if pii_kinds:
            self._rows_with_pii += 1
        for kind in pii_kinds:
            self._numbers[kind].append(self.written)

    def _pii_rows(self) -> dict[str, "array[int]"]:
        return {kind: self._numbers[kind] for kind in KINDS if kind in self._numbers}

    def _findings(self) -> list[Finding]:
        findings = []
        severity = Severity.OK if self._is_redacted else Severity.MAJOR
        verb = "had" if self._is_redacted else "with"
        for kind, rows in self._pii_rows().items():
            message = f"{count(len(rows), 'row')} of the output {verb} {KINDS[kind]}"
            findings.append(Finding(f"pii_{kind}", severity, message, rows))
        for reason, records in self.skipped.most_common():
            severity = Severity.OK if reason in (NOT_CHAT, FAILED) else Severity.MINOR
            message = f"{count(records, 'record')}: {reason}"
            findings.append(Finding("skipped", severity, message, self._numbers[reason]))
        return findings

    def _pii_summary(self) -> str:
        if not self._rows_with_pii:
            where = " in what is new" if self._is_appending else ""
            return f"No personal data was found{where}, but people's names are not detected."
        rows = count(self._rows_with_pii, "new or updated row" if self._is_appending else "row")
        if self._is_redacted:
            return f"Redacted personal data in {rows}."
        return f"There is personal data in {rows}; {option_name('redact', True)} removes it."

    def result(
        self, written: Written | None, sources: set[str], summary: str, joined: int, others: list[Finding]
    ) -> TracesResult:
        """Build the result. `summary` opens its summary, and `others` are the command's own findings."""
        is_refused = bool(self.refusal and (self.usable or joined))
        if written and not written.passed:
            summary += f" {written.summary}"
        elif written:
            summary += f" {written.summary} {self._pii_summary()}"
        elif is_refused:
            summary += f" {self.refusal}"
        else:
            summary += " Nothing was written."
        return TracesResult(
            rows=self.usable + self.skipped.total() + joined,
            summary=summary,
            findings=[*self._findings(), *others, *(written.findings if written else ())],
            passed=written.passed if written else not is_refused,
            written=written.written if written else 0,
            output=written.output if written else None,
            source=", ".join(sorted(sources)) or "unknown",
            joined=joined or None,
            usable=self.usable,
            skipped=self.skipped.total(),
            skipped_by_reason=dict(self.skipped.most_common()),
            pii={kind: len(rows) for kind, rows in self._pii_rows().items()},
        )
