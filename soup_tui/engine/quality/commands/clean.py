"""`data clean`: repairs junk in rows, and drops those that are empty or beyond repair."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.checks.check import Rule
from soup_tui.engine.checks.dismissals import Dismissals, RowsByCheck
from soup_tui.engine.checks.registry import builtin_rules
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.recording import note_changes
from soup_tui.engine.data.output import WriteOptions, Written, beside, check_target, output_option, write
from soup_tui.engine.data.output_chunks import Piece, copy_row
from soup_tui.engine.data.row import Batch, Edited, Row
from soup_tui.engine.formats.example import Kind, Role
from soup_tui.engine.storage import file_types
from soup_tui.engine.storage.file_types import Line

_KINDS_THAT_NEED_A_REPLY = (Kind.CHAT, Kind.COMPLETION, Kind.LABELLED, Kind.PREFERENCE, Kind.TEXT)


@dataclass(frozen=True, kw_only=True)
class _CleaningOptions:
    output: Path | None = output_option("NAME_cleaned beside the input")
    apply: bool = option(
        "Make the changes in the journal, as one undo step, rather than in a new file.",
        False,
        purpose="apply",
    )
    dry_run: bool = option("Count and show the changes, and make none.", False, purpose="dry_run")
    min_tokens: int = option("Drop a row with a reply of fewer characters than this.", 1, minimum=0)
    prune_echo: bool = option("Drop a row whose reply only repeats its prompt.", False)
    strip_boilerplate: bool = option('Remove stock phrases such as "Sure!" and "I hope this helps".', False)
    repair_code: bool = option("Close a code fence that is left open, unless the code is cut off.", False)
    repair_json: bool = option("Remove code fences and trailing commas from tool calls.", False)
    drop_invalid_json: bool = option("Drop a row whose tool call is still not valid JSON.", False)
    show: int = option("Show this many of the edits as diffs.", 3, minimum=0)


@dataclass(frozen=True, kw_only=True)
class CleanOptions(WriteOptions, _CleaningOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class CleanResult(Result):
    clean: int
    modified: int
    dropped: int
    output_rows: int
    output: str | None
    by_rule: dict[str, int] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"scanned": self.rows, "by_rule": self.by_rule}


def _rules_for(options: CleanOptions) -> list[Rule]:
    return [
        rule
        for rule in builtin_rules().values()
        if rule.in_clean and (not rule.clean_option or getattr(options, rule.clean_option))
    ]


class Cleaner:
    """Applies the rules that the options turn on, except to the rows that are `dismissed` for a check."""

    def __init__(self, options: CleanOptions, dismissed: RowsByCheck | None = None) -> None:
        rules = _rules_for(options)
        self._dismissed = dismissed or {}
        self._repairs = [(rule, rule.repair.edit) for rule in rules if rule.repair]
        self._drop_rules = [rule for rule in rules if rule.drops]
        self._min_characters = options.min_tokens
        self._context = RuleContext()

    def clean(self, row: Row) -> tuple[Row | None, list[Issue]]:
        """The cleaned row and the issues that were repaired, or None and the issue that drops it.

        Whether to drop a row is decided after its repairs.
        """
        sample = Sample(row)
        repaired = []
        for rule, edit in self._repairs:
            record = edit(sample) if self._fails(rule, sample) else None
            if record is not None:
                sample = Sample(sample.row.edited(record))
                repaired.append(Issue(rule.name, rule.description, blocking=False))
        if self._lacks_a_reply(sample) and row.number not in self._dismissed.get("empty_reply", ()):
            return None, [Issue("empty_reply", "a reply is missing or too short", blocking=False)]
        for rule in self._drop_rules:
            if self._fails(rule, sample):
                return None, [Issue(rule.name, rule.description, blocking=False)]
        return sample.row, repaired

    def _fails(self, rule: Rule, sample: Sample) -> bool:
        found = rule.find(sample, self._context)
        return bool(found) and sample.row.number not in self._dismissed.get(rule.name, ())

    def _lacks_a_reply(self, sample: Sample) -> bool:
        """Whether a reply is missing or too short. Of a pair, only the chosen side counts."""
        example = sample.example
        if not example or example.kind not in _KINDS_THAT_NEED_A_REPLY:
            return False
        turns = example.chosen if example.kind is Kind.PREFERENCE else example.turns
        replies = [turn for turn in turns if turn.role is Role.ASSISTANT]
        return not replies or any(
            len(turn.text.strip()) < self._min_characters and not turn.calls for turn in replies
        )


class _CleanedBatch(NamedTuple):
    """The lines to write with the tally of writing them, and the tally and changes of cleaning."""

    lines: list[Line]
    writing: Tally
    cleaning: Tally
    changes: list[Change]


def _clean_batch(options: CleanOptions, dismissed: RowsByCheck, batch: Batch) -> _CleanedBatch:
    cleaner = Cleaner(options, dismissed)
    lines, writing, cleaning, changes = result = _CleanedBatch([], Tally(), Tally(), [])
    for row in batch:
        cleaned, issues = cleaner.clean(row)
        action = "dropped" if cleaned is None else "edited"
        cleaning.add(row.number, [issue._replace(reason=f"{action}, as {issue.reason}") for issue in issues])
        if cleaned is None:
            writing.passed_over += 1
            changes.append(Change(row.number, Verb.DROP, issues[0].reason))
            continue
        if issues:
            checks = ", ".join(issue.check for issue in issues)
            changes.append(Change(row.number, Verb.EDIT, checks, cleaned.record))
        lines.extend(copy_row(cleaned, writing))
    return result


class _Totals:
    """What the batches add up to. It keeps every change only if they are to be applied."""

    def __init__(self, options: CleanOptions) -> None:
        self._options = options
        self.writing = Tally()
        self.cleaning = Tally()
        self.output_rows = 0
        self.edited = 0
        self.dropped = 0
        self.changes: list[Change] = []
        self.shown_edits: list[Change] = []

    def add(self, batch: _CleanedBatch) -> Piece:
        """Count a batch, and return its piece of the output."""
        edits = [change for change in batch.changes if change.verb is Verb.EDIT]
        note_changes(batch.changes)
        self.writing.merge(batch.writing)
        self.cleaning.merge(batch.cleaning)
        self.output_rows += len(batch.lines)
        self.edited += len(edits)
        self.dropped += len(batch.changes) - len(edits)
        self.shown_edits += edits[: self._options.show - len(self.shown_edits)]
        if self._options.apply:
            self.changes += batch.changes
        return batch.lines, batch.writing


def _output_path(data: Dataset, options: CleanOptions) -> Path | None:
    """Where to write, if anywhere. The default has the input's file type, if that can be written."""
    if options.dry_run:
        return None
    if options.output or options.apply:
        return options.output
    path = beside(data, "_cleaned")
    file_type = file_types.for_name(data.name)
    return path.with_suffix(file_type.suffixes[0]) if file_type and file_type.write else path


@Operation
def clean(data: Dataset, options: CleanOptions, progress: Progress) -> CleanResult:
    """Cleaning twice gives the same as cleaning once."""
    output = _output_path(data, options)
    if output:
        check_target(data, output, options)
    totals = _Totals(options)
    dismissed = Dismissals(data).rows_to_skip(["empty_reply", *(rule.name for rule in _rules_for(options))])

    def pieces() -> Iterator[Piece]:
        for batch in data.map(partial(_clean_batch, options, dismissed), "cleaning", progress, cost=3):
            yield totals.add(batch)

    if output:
        written = write(data, {output: pieces()}, options)
    else:
        for _ in pieces():
            pass
        written = Written(rows=0, summary="", findings=totals.writing.findings(), written=0, output=None)
    # The rows are read before the journal changes them.
    diffs = [Edited(data.row(edit.row), edit.record) for edit in totals.shown_edits if edit.record]

    edited = count(totals.edited, "row")
    if options.dry_run:
        summary = f"Would edit {edited} and drop {totals.dropped:,}. Nothing was written."
    else:
        summary = f"Edited {edited} and dropped {totals.dropped:,}. {written.summary}".rstrip()
        if totals.changes and written.passed:
            data.apply(Proposal(f"clean {count(len(totals.changes), 'row')}", totals.changes), progress)
            summary += " The changes are in the journal."
    findings = totals.cleaning.findings()
    return CleanResult(
        rows=totals.cleaning.rows,
        summary=summary,
        findings=[*findings, *written.findings],
        exhibits=diffs,
        passed=written.passed,
        clean=totals.output_rows - totals.edited,
        modified=totals.edited,
        dropped=totals.cleaning.rows - totals.output_rows,
        output_rows=totals.output_rows,
        output=written.output,
        by_rule={finding.check: len(finding.rows) for finding in findings},
    )
