"""Makes the decisions that dismiss and restore flags, and tells whether one still applies to its row.

A dismissal is of a row as it was seen. Otherwise a key that is pasted into a dismissed row would pass a gate.
"""

from collections.abc import Sequence

from soup_tui.engine.checks.check import Check, Rule, Stage
from soup_tui.engine.checks.registry import checks_by_any_name
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.thresholds import RuleContext
from soup_tui.engine.core.decision import WHOLE_DATASET, Change, Flag, Proposal, State, Verb
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.core.records import original_text
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.dismissals import Dismissal
from soup_tui.engine.curation.identity import conversation_texts, exact_digest, table_row_digest, texts_digest
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.privacy.redaction import values_in


def can_be_dismissed(check: Check) -> bool:
    """Whether a check flags the data. The others say that some work failed, or that decisions are open."""
    return check.stage not in (Stage.NOTICE, Stage.JOURNAL) and not check.stops_stage


def caveat(check: Check) -> str:
    """What dismissing a check's flags does not change, if there is anything."""
    if check.stage in (Stage.READING, Stage.DOCTOR):
        return "any row that cannot be trained on is still left out of training"
    return ""


def dismissable_check(name: str) -> Check:
    checks = checks_by_any_name()
    if name not in checks:
        raise InputError(f"There is no check {name}{suggestion(name, checks)}")
    if not can_be_dismissed(checks[name]):
        raise InputError(f"{name} cannot be dismissed, as it is no flag on the data. Deal with its cause.")
    return checks[name]


def propose_dismissal(
    data: Dataset,
    check: Check,
    rows: Sequence[int],
    *,
    severity: Severity = Severity.MINOR,
    note: str = "",
    progress: Progress = SILENT,
) -> Proposal:
    """Propose to dismiss a check's flags on these rows or, with none, its finding of that severity."""
    data.journal.refresh(progress)
    flags = {}
    for done, number in enumerate(rows):
        progress.update("reading", done, len(rows))
        flags[number] = Flag(check.name, _content(check, _row(data, number)))
    if not rows:
        # Health shows an advisory finding as OK, and other commands as MINOR.
        flags[WHOLE_DATASET] = Flag(check.name, severity=int(max(severity, Severity.MINOR)))
    reason = f"{check.name}: {note}" if note else check.name
    changes = [Change(row, Verb.DISMISS_FLAG, reason, flag=flag) for row, flag in flags.items()]
    return Proposal(f"dismiss {_describe(check, rows)}", changes)


def propose_again(data: Dataset, dismissals: Sequence[Dismissal]) -> Proposal:
    """Propose another dataset's dismissals for this one, whose row numbers they have been given."""
    checks = checks_by_any_name()
    changes = []
    for row, flag, reason, _ in dismissals:
        content = "" if row == WHOLE_DATASET else _content(checks[flag.check], _row(data, row))
        changes.append(Change(row, Verb.DISMISS_FLAG, reason, flag=flag._replace(content=content)))
    return Proposal(f"dismiss {count(len(changes), 'flag')}", changes)


def propose_restoring(check: Check, rows: Sequence[int]) -> Proposal:
    """Propose to take back the dismissals on these rows, among which may be WHOLE_DATASET."""
    changes = [Change(row, Verb.RESTORE_FLAG, check.name, flag=Flag(check.name)) for row in rows]
    return Proposal(f"restore {_describe(check, [row for row in rows if row != WHOLE_DATASET])}", changes)


def _describe(check: Check, rows: Sequence[int]) -> str:
    if not rows:
        return check.name
    return (
        f"{check.name} in row {rows[0]:,}" if len(rows) == 1 else f"{check.name} in {count(len(rows), 'row')}"
    )


def still_applies(data: Dataset, check: Check, dismissal: Dismissal) -> bool:
    """Whether a row is as it was dismissed, or has been edited without giving its rule anything new.

    So redacting a row's phone number does not bring back the flag on its email address.
    """
    if dismissal.row == WHOLE_DATASET:
        return True
    row = _row(data, dismissal.row)
    if row.dropped:
        return False
    if _content(check, row) == dismissal.flag.content:
        return True
    if not isinstance(check, Rule) or not row.state & (State.EDITED | State.SWAPPED):
        return False
    for record in data.journal.edits.earlier_records(row.position, data.index.raw_record(row.position)):
        earlier = Row(row.position, row.number, record, row.reader, folder=row.folder)
        if _content(check, earlier) == dismissal.flag.content:
            marks = _marks(check, row)
            return bool(marks) and marks <= _marks(check, earlier)
    return False


def _row(data: Dataset, number: int) -> Row:
    return data.row_at(data.index.position(number))


def _marks(rule: Rule, row: Row) -> set[str]:
    found = rule.find(Sample(row), RuleContext())
    return set() if isinstance(found, bool) else set(found)


def _content(check: Check, row: Row) -> str:
    """A digest of what a check can see in a row, which is the same in every format and file type."""
    if row.example:
        # The text is hashed as well, so that an exported digest cannot be used to guess a short value.
        texts = [str(exact_digest(row.example)), *conversation_texts(row.example)]
    elif row.record is not None:
        texts = [str(table_row_digest(row.record))]
    else:
        texts = [original_text(row.raw)]
    if isinstance(check, Rule) and check.pii_kind:
        # Personal data counts in every column, whether it is trained or not.
        texts += sorted(values_in(row.record, [check.pii_kind]))
    return texts_digest(texts).to_bytes(8, signed=True).hex()
