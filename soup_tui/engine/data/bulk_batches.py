"""Does a bulk change to one batch of rows, in a worker: as edits for the journal, or as lines for a file."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import NamedTuple

from soup_tui.engine.core.decision import Change, State, Verb
from soup_tui.engine.core.findings import Issue, RowError, Tally
from soup_tui.engine.core.json_spelling import without_nan
from soup_tui.engine.core.records import Record, decode, one_line
from soup_tui.engine.curation.patch_blocks import Patch, PatchBlock, values_digest
from soup_tui.engine.curation.patches import make_patch, rewritten
from soup_tui.engine.data.curated_view import swap_if_possible
from soup_tui.engine.data.output_chunks import Piece, copy_batch
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.formats.flat_copies import refreshed
from soup_tui.engine.formats.reader import Reader

# The checks under which rows are reported: those that cannot take a change, and those that it may harm.
NOT_TRANSFORMED = "not_transformed"
TRANSFORM_WARNING = "transform_warning"
MAX_SHOWN_ROWS = 20
_SWAPPED = State.SWAPPED.value
# The patch of a row that a change has put back as its file has it.
_NO_DIFFERENCE = b"null"


class Outcome(NamedTuple):
    """What a change makes of a row: no records drop it, and None leaves it as it is."""

    row: Row
    records: list[Record] | None
    issues: Sequence[Issue] = ()


def unreadable(row: Row) -> Outcome:
    """Return the outcome of a row that cannot be read. It is never trained on, so it stops nothing."""
    return Outcome(row, None, [Issue(NOT_TRANSFORMED, f"left alone, as {row.issues[0].reason}", False)])


def refused(row: Row, cause: object) -> Outcome:
    """Return the outcome of a row that cannot take a change."""
    return Outcome(row, None, [Issue(NOT_TRANSFORMED, str(cause))])


class BulkChange(NamedTuple):
    """A change to rows. `outcomes` may leave out the rows that it has nothing to say about.

    `description` says what it does, without quoting the text that it removes. If it `may_change_format`, its
    records are read to see what they have become. A user's function may count rows or load a model, so with
    `has_user_function` the change sees every row in order, in this process.
    """

    description: str
    outcomes: Callable[[Batch, list[Row]], Iterable[Outcome]]
    may_change_format: bool = False
    has_user_function: bool = False


class RowDifference(NamedTuple):
    """A row, and the rows that a change makes of it."""

    before: Row
    after: list[Row]


@dataclass
class Effect:
    """What a change does to some rows. `needs_file` says why the journal cannot hold it, if it cannot."""

    considered: int = 0
    edited: int = 0
    dropped: int = 0
    added: int = 0
    issues: Tally = field(default_factory=Tally)
    differences: list[RowDifference] = field(default_factory=list)
    needs_file: str = ""

    @property
    def changed(self) -> int:
        return self.edited + self.dropped

    def merge(self, other: "Effect") -> None:
        self.considered += other.considered
        self.edited += other.edited
        self.dropped += other.dropped
        self.added += other.added
        self.issues.merge(other.issues)
        self.differences += other.differences[: MAX_SHOWN_ROWS - len(self.differences)]
        self.needs_file = self.needs_file or other.needs_file


class Work(NamedTuple):
    """A batch, the indexes in it of the rows to change (None for all), and whether to show some of them."""

    batch: Batch
    indexes: list[int] | None
    wants_differences: bool

    @property
    def done(self) -> float:
        return self.batch.done


class JournalEdits(NamedTuple):
    """A batch's edits as a block of patches, and the decisions that are stored one by one."""

    effect: Effect
    block: PatchBlock | None
    changes: list[Change]


def _changed_rows(change: BulkChange, work: Work, effect: Effect) -> dict[int, tuple[Row, list[Record]]]:
    """Return each row that changes with its new records, by position, and count them in `effect`."""
    batch = work.batch
    if work.indexes is None:
        rows = list(batch)
    else:
        raws = batch.raws()
        chosen = [raws[index] for index in work.indexes]
        rows = [row for row in map(batch.row, work.indexes, chosen, batch.plain(chosen)) if not row.dropped]
    effect.considered = len(rows)
    changed = {}
    for row, records, issues in change.outcomes(batch, rows):
        if records and change.may_change_format:
            issues = [*issues, *_check_format(row, records, effect)]
        if issues:
            effect.issues.add(row.number, issues)
        if records is None:
            continue
        changed[row.position] = row, records
        effect.dropped += not records
        effect.edited += bool(records)
        if len(records) > 1:
            effect.added += len(records) - 1
            effect.needs_file = effect.needs_file or f"row {row.number:,} becomes {len(records):,} rows"
        if work.wants_differences and len(effect.differences) < MAX_SHOWN_ROWS:
            effect.differences.append(RowDifference(row, [_as_row(row, record) for record in records]))
    return changed


def _read_error(reader: Reader, record: Record) -> RowError | None:
    try:
        reader.read(record)
    except RowError as error:
        return error
    return None


def _check_format(row: Row, records: list[Record], effect: Effect) -> list[Issue]:
    """Note in `effect` if the dataset can no longer read a row, and warn if no other format can either."""
    if row.reader.format is None or row.example is None:
        return []
    for record in records:
        if error := _read_error(row.reader, record):
            cause = f"row {row.number:,} would no longer read as {row.reader.format.name} ({error})"
            effect.needs_file = effect.needs_file or cause
            if _read_error(Reader(), record):
                return [Issue(TRANSFORM_WARNING, "the new row is in no known format", blocking=False)]
    return []


def _as_row(row: Row, record: Record) -> Row:
    return row.with_record(record, Reader() if _read_error(row.reader, record) else None)


def preview_batch(change: BulkChange, work: Work) -> Effect:
    effect = Effect()
    _changed_rows(change, work, effect)
    return effect


def edit_batch(change: BulkChange, work: Work) -> JournalEdits:
    """Return the decisions that make a change to a batch. Like all edits, they are in the file's order."""
    effect = Effect()
    changed = _changed_rows(change, work, effect)
    if effect.needs_file or not changed:
        return JournalEdits(effect, None, [])
    batch = work.batch
    sources = batch.slice.read() if batch.patches else []
    patches = []
    changes = []
    for position, (row, records) in changed.items():
        if not records:
            changes.append(Change(row.number, Verb.DROP, change.description))
            continue
        record = refreshed(records[0])
        if batch.states.get(position, 0) & _SWAPPED:
            record = swap_if_possible(record, row.reader)
        # An ordinary edit may be a redaction, which the journal also applies to columns that come later.
        if position in batch.records:
            changes.append(Change(row.number, Verb.EDIT, change.description, record))
            continue
        source = decode(sources[position - batch.slice.start]) if position in batch.patches else row.record
        assert source is not None
        content = make_patch(source, record) or _NO_DIFFERENCE
        patches.append(Patch(position, values_digest(source), values_digest(record), content))
    return JournalEdits(effect, PatchBlock.of(patches) if patches else None, changes)


def write_batch(change: BulkChange, work: Work) -> tuple[Effect, Piece]:
    """Return the lines of a batch's curated rows after a change. The others are copied byte for byte."""
    effect = Effect()
    changed = _changed_rows(change, work, effect)
    if len(changed) + len(work.batch.dropped()) < len(work.batch.slice.numbers):
        lines, tally = copy_batch(work.batch, without={row.number for row, _ in changed.values()})
    else:
        lines, tally = [], Tally()
    tally.rows += len(changed)
    tally.passed_over = 0
    for row, records in changed.values():
        for record in records:
            line = rewritten(one_line(row.raw), row.record or {}, refreshed(record))
            lines.append((row.number, without_nan(line)))
    return effect, (sorted(lines, key=itemgetter(0)), tally)
