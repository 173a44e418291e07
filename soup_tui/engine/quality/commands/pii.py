"""`data pii`: finds personal data and secrets, and redacts them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypedDict

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.registry import builtin_rules
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Each, Proposal, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Finding, Tally, worst_first
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, leaves, map_texts
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import Written, write
from soup_tui.engine.data.output_chunks import as_piece, copy_row
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.privacy.detection import KINDS, find_pii
from soup_tui.engine.privacy.redaction import values_in, without
from soup_tui.engine.quality.measuring import MeasureOptions, check_measure_options, write_with_fields
from soup_tui.engine.quality.rule_scan import rule_finding
from soup_tui.engine.storage.file_types import Line

KindsByRow = dict[int, set[str]]


@dataclass(frozen=True, kw_only=True)
class PiiOptions(MeasureOptions):
    kinds: tuple[Literal["email", "phone", "ssn", "card", "iban", "ip_address", "api_key"], ...] = option(
        "Look for these kinds only.", ()
    )
    redact: bool = option(
        "Write every row with placeholders such as [EMAIL], rather than only the flagged rows.", False
    )
    apply: bool = option(
        "Redact in the journal, as one undo step. The source file keeps the data.", False, purpose="apply"
    )

    def __post_init__(self) -> None:
        if self.redact and not (self.output or self.apply):
            raise InputError(
                f"{option_name('redact')} needs somewhere to put the result. "
                f"Give {option_name('output')} or {option_name('apply', True)}."
            )


class PiiSpan(TypedDict):
    """Where a value is within a row. It never holds the value itself."""

    field: str
    kind: str
    start: int
    end: int


class RowSpan(PiiSpan):
    row: int


@dataclass(frozen=True, kw_only=True)
class PiiResult(Result):
    flagged: int
    found: dict[str, int]
    output: str | None
    spans: list[RowSpan] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"spans": self.spans}


def _is_searched(options: PiiOptions, path: str) -> bool:
    return not options.field or f"{plain_name(path)}.".startswith(f"{plain_name(options.field)}.")


def _kinds_to_skip(data: Dataset, options: PiiOptions) -> KindsByRow:
    """The kinds whose flags the user has dismissed, by row number."""
    kinds = {rule.name: rule.pii_kind for rule in builtin_rules().values() if rule.pii_kind}
    searched = [name for name, kind in kinds.items() if not options.kinds or kind in options.kinds]
    skipped: KindsByRow = {}
    for name, rows in Dismissals(data).rows_to_skip(searched).items():
        for row in rows:
            skipped.setdefault(row, set()).add(kinds[name])
    return skipped


def _kinds_in(options: PiiOptions, skipped: KindsByRow, row: Row) -> list[str]:
    return [kind for kind in options.kinds or KINDS if kind not in skipped.get(row.number, ())]


def _spans(options: PiiOptions, skipped: KindsByRow, row: Row) -> list[PiiSpan]:
    return [
        PiiSpan(field=path, kind=hit.kind, start=hit.start, end=hit.end)
        for path, text in leaves(row.record)
        if _is_searched(options, path)
        for hit in find_pii(text)
        if hit.kind in _kinds_in(options, skipped, row)
    ]


def _search_batch(options: PiiOptions, skipped: KindsByRow, batch: Batch) -> tuple[list[RowSpan], Tally]:
    """The spans in a batch, and a tally whose issues are the rows that could not be searched."""
    spans: list[RowSpan] = []
    tally = Tally()
    for row in batch:
        if row.record is None:
            issue = row.issues[0]
            tally.add(row.number, [issue._replace(reason=f"not searched, as {issue.reason}")])
        else:
            tally.add(row.number, [])
            spans += [{"row": row.number, **span} for span in _spans(options, skipped, row)]
    return spans, tally


def _redact(options: PiiOptions, skipped: KindsByRow, row: Row) -> Record:
    """The record with placeholders. With a field, only that is searched and changed."""
    values: dict[str, str] = {}
    for path, text in leaves(row.record):
        if _is_searched(options, path):
            values |= values_in(text, _kinds_in(options, skipped, row))
    if not options.field:
        return dict(without(row.record, values))
    # `map_texts` visits the texts in the same order as `leaves`.
    texts = (
        without(text, values) if _is_searched(options, path) else text for path, text in leaves(row.record)
    )
    return dict(map_texts(row.record, lambda _: next(texts)))


def _write(
    data: Dataset, options: PiiOptions, skipped: KindsByRow, flagged: set[int], progress: Progress
) -> Written:
    """Write every row redacted or, if no redaction was asked for, the flagged rows with their spans."""
    if not options.output or not (options.redact or options.apply):
        return write_with_fields(
            data, options, {"_pii": partial(_spans, options, skipped)}, progress, flagged
        )

    def lines_of(row: Row, tally: Tally) -> list[Line]:
        if row.number in flagged:
            row = row.edited(_redact(options, skipped, row))
        return copy_row(row, tally)

    pieces = (as_piece(lines_of, batch) for batch in data.batches(progress))
    note_changes(Each(list(flagged), Verb.EDIT, "redacted"))
    written = write(data, {options.output: pieces}, options)
    return replace(written, summary=f" {written.summary}")


def _findings(spans: list[RowSpan]) -> list[Finding]:
    findings = []
    for rule in builtin_rules().values():
        rows = sorted({span["row"] for span in spans if span["kind"] == rule.pii_kind})
        if rows:
            findings.append(rule_finding(rule, rows, RuleContext()))
    return worst_first(findings)


@Operation
def pii(data: Dataset, options: PiiOptions, progress: Progress) -> PiiResult:
    """The output has the flagged rows with their spans under _pii or, when redacting, every row."""
    check_measure_options(data, options)
    spans: list[RowSpan] = []
    tally = Tally()
    skipped = _kinds_to_skip(data, options)
    search = partial(_search_batch, options, skipped)
    for batch_spans, batch_tally in data.map(search, "searching", progress, cost=3):
        spans += batch_spans
        tally.merge(batch_tally)
    flagged = {span["row"] for span in spans}
    written = _write(data, options, skipped, flagged, progress)
    proposal = Proposal(
        f"redact {count(len(flagged), 'row')}",
        Each(sorted(flagged), Verb.EDIT, "redacted"),
        partial(_redact, options, skipped),
    )
    summary = (
        f"{len(flagged):,} of {count(tally.rows, 'row')} hold personal data or secrets.{written.summary}"
    )
    if options.apply and flagged and written.passed:
        data.apply(proposal, progress)
        summary += " They are redacted in the journal."
    return PiiResult(
        rows=tally.rows,
        summary=summary,
        findings=[*_findings(spans), *(written.findings or tally.findings())],
        proposal=proposal,
        passed=written.passed,
        flagged=len(flagged),
        found=dict(Counter(span["kind"] for span in spans).most_common()),
        output=written.output,
        spans=spans,
    )
