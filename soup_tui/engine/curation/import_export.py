"""Exports and imports decisions as JSONL, to carry them between copies of a dataset.

A line has everything that determines a row's state, so copies that have exchanged their decisions agree,
whatever the order. docs/formats.md describes the lines.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from soup_tui.engine.core.answer_sheet import read_sheet
from soup_tui.engine.core.decision import (
    ASSIGNMENT_VERBS,
    FLAG_VERBS,
    REMOVING_VERBS,
    SHEET_VERBS,
    Flag,
    Step,
    Verb,
)
from soup_tui.engine.core.findings import Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import decode, encode
from soup_tui.engine.curation import schema
from soup_tui.engine.curation.atomic_save import JournalWrite
from soup_tui.engine.curation.database import (
    Entry,
    SourceVersion,
    StoredDecision,
    flag_from_json,
    flag_to_json,
)
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.edits import Edit
from soup_tui.engine.curation.export_redaction import Withholder, restore_withheld_words
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import Reading, digest
from soup_tui.engine.curation.matching import DigestIndex
from soup_tui.engine.curation.new_entries import as_ordinary_edits
from soup_tui.engine.curation.row_states import LOST, IntArray, first_positions
from soup_tui.engine.curation.snapshots import new_snapshot
from soup_tui.engine.formats.builtin import all_formats
from soup_tui.engine.privacy.redaction import redacted

VERSION = 4
Digest = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
# Leaves room for arithmetic within SQLite's and numpy's 64-bit integers.
_MAX_COUNT = 2**62
_MAX_NAME_CHARACTERS = 1000
# A block of patches is exported as the edits that it stands for.
_NEVER_EXPORTED = (Verb.DISMISS_UNMATCHED, Verb.PATCH)
Count = Annotated[int, Meta(ge=0, lt=_MAX_COUNT)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


class Reversal(msgspec.Struct):
    """The latest undo or redo of a line's step."""

    step: Digest
    action: Literal["undo", "redo"]
    time: float


class ExportedFlag(msgspec.Struct, omit_defaults=True):
    """The fields of a Flag, by name."""

    check: Annotated[str, Meta(min_length=1, max_length=_MAX_NAME_CHARACTERS)]
    content: Digest | None = None
    severity: Annotated[int, Meta(ge=0, le=Severity.MAJOR.value)] = 0

    @classmethod
    def of(cls, flag: Flag) -> "ExportedFlag":
        return cls(flag.check, flag.content or None, flag.severity)

    def to_json(self) -> str | None:
        return flag_to_json(Flag(self.check, self.content or "", self.severity))


class Line(msgspec.Struct, kw_only=True, omit_defaults=True):
    """One exported decision. Version 1 has the fields up to `record`, and its `digest` is of the whole
    record.
    """

    version: int
    file: str
    row: int
    digest: Digest
    copy: Count
    verb: Verb
    reason: str
    author: str
    time: float
    label: str
    record: dict[str, Any] | None = None
    step: Digest | None = None
    key: Int64 | None = None
    reversal: Reversal | None = None
    exact: Digest | None = None
    trace: Digest | None = None
    fields: Digest | None = None
    copies: Count | None = None
    twins: Count = 1
    reading: Reading = Reading()
    edit: Edit | None = None
    withheld: bool = False
    between: tuple[Digest | None, Digest | None] | None = None
    flag: ExportedFlag | None = None

    def __post_init__(self) -> None:
        if (self.verb is Verb.EDIT) != (self.record is not None) or self.verb in _NEVER_EXPORTED:
            raise ValueError("its verb or its record is wrong")
        if (self.verb in FLAG_VERBS) != (self.flag is not None):
            raise ValueError("its verb or its flag is wrong")
        if self.verb in SHEET_VERBS:
            read_sheet(self.reason)
        if self.reading.format not in (None, *(known.name for known in all_formats())):
            raise ValueError("it names a format that this release does not know")


class Imported(NamedTuple):
    """The result of an import: how many decisions are new, undone or redone, and the lines whose rows are
    missing.
    """

    added: int
    unplaced: list[Line]


def _to_hex(number: int | None) -> str | None:
    return number.to_bytes(8, signed=True).hex() if number else None


def _from_hex(text: str | None) -> int:
    return int.from_bytes(bytes.fromhex(text or ""), signed=True)


def exported(
    journal: DatasetJournal, progress: Progress, steps: Collection[str] | None = None
) -> Iterator[Line]:
    """Yield the decisions of the steps with these uids, or of all steps, including undone ones.

    The lines contain nothing that an edit removed from a row.
    """
    journal.refresh(progress)
    journal.settle(progress)
    withholder = Withholder(journal, progress)
    for file_journal in journal.file_journals:
        yield from _export_file(file_journal, withholder, steps, progress)


def _export_file(
    file_journal: FileJournal, withholder: Withholder, steps: Collection[str] | None, progress: Progress
) -> Iterator[Line]:
    history = file_journal.history
    wanted_uids = {step.uid for step in history.listed() if steps is None or step.uid in steps}
    positions = first_positions(file_journal.decisions)
    committed = [
        decision
        for decision in file_journal.database.stored()
        if decision.id in positions and decision.step in history.ids_of(history.parts[decision.step].uid)
    ]
    committed = [decision for decision in committed if decision.entry.verb is not Verb.PATCH]
    parts = [part for uid in wanted_uids for part in history.ids_of(uid)]
    # Every edit of an exported row is needed, since a later one shows which words must be withheld.
    edited = [edit.positions for edit in file_journal.bulk_edits(parts, progress).values()]
    edited.append(file_journal.decisions["position"][np.isin(file_journal.decisions["step"], parts)])
    for decision in as_ordinary_edits(file_journal, np.concatenate(edited), progress):
        committed.append(decision)
        positions[decision.id] = decision.entry.position
    if not committed:
        return
    records = withholder.records(file_journal, committed, positions)
    examples = file_journal.rows.of_available(file_journal.matcher.hasher, progress).examples
    for decision in committed:
        entry = decision.entry
        step = history.parts[decision.step]
        position = positions[decision.id]
        is_unexportable_edit = entry.record and decision.id not in records
        if step.uid not in wanted_uids or entry.verb is Verb.DISMISS_UNMATCHED or is_unexportable_edit:
            continue
        record, is_withheld = records.get(decision.id, (None, False))
        reversal = None
        if latest := history.reversals.get(step.uid):
            reversal = Reversal(latest.uid, "undo" if history.is_undone(step.uid) else "redo", latest.time)
        yield Line(
            version=VERSION,
            file=file_journal.part.origin.name,
            row=file_journal.part.number(position) if position >= 0 else 0,
            digest=entry.example.to_bytes(8, signed=True).hex(),
            copy=max(entry.copy, 0),
            verb=entry.verb,
            reason=_exported_reason(entry, withholder),
            author=step.author,
            time=step.time,
            label=redacted(withholder.text(step.label)),
            record=record,
            step=step.uid,
            key=entry.key,
            reversal=reversal,
            exact=_to_hex(entry.exact),
            trace=_to_hex(entry.trace),
            fields=_to_hex(entry.fields),
            copies=entry.copies,
            twins=entry.twins,
            reading=decision.version.reading,
            edit=msgspec.structs.replace(Edit.of(entry), source=0) if entry.edit else None,
            withheld=is_withheld,
            between=_neighbours(examples, position) if entry.verb in REMOVING_VERBS else None,
            flag=ExportedFlag.of(flag_from_json(entry.flag)) if entry.flag else None,
        )


def _exported_reason(entry: Entry, withholder: Withholder) -> str:
    if entry.verb in SHEET_VERBS:
        return read_sheet(entry.reason).with_texts(withholder.text).to_json()
    # A reviewer's name must stay the same as the author of their decisions.
    return entry.reason if entry.verb in ASSIGNMENT_VERBS else withholder.text(entry.reason)


def _neighbours(examples: IntArray, position: int) -> tuple[str | None, str | None] | None:
    """Return the digests of the rows before and after a position.

    They show another copy of the dataset where the row was, without revealing its words as a sketch would.
    """
    if not 0 <= position < len(examples):
        return None
    previous = int(examples[position - 1]) if position else None
    following = int(examples[position + 1]) if position + 1 < len(examples) else None
    return _to_hex(previous), _to_hex(following)


def as_json(line: Line) -> bytes:
    return encode(msgspec.to_builtins(line)) + b"\n"


def take_in(
    journal: DatasetJournal, lines: Sequence[Line], progress: Progress, *, as_latest: bool = False
) -> Imported:
    """Import the decisions that are new, under their original authors, into all the files or into none.

    With `as_latest` they are timed after every existing step, so that they override those.
    """
    journal.check_writable(())
    journal.refresh(progress)
    steps, decisions = _as_steps_and_decisions(lines)
    if as_latest:
        time = journal.next_time()
        for step in sorted(steps.values(), key=lambda step: step.order):
            steps[step.id] = step._replace(time=time)
            time = math.nextafter(time, math.inf)
    file_names = {file_journal.part.origin.name for file_journal in journal.file_journals}
    plan = _ImportPlan(lines, steps, decisions, file_names, progress)
    for file_journal in journal.file_journals:
        plan.add_file(file_journal)
    journal.check_writable([write.file_journal for write in plan.writes])
    journal.save(plan.writes, progress)
    for file_journal, parts in plan.adoptions:
        file_journal.adopt(parts)
    journal.refresh(progress)
    journal.settle(progress)
    return Imported(plan.added, [lines[index] for index in sorted(plan.unmatched_lines)])


class _ImportPlan:
    """Shares imported decisions out among a dataset's files. A decision's id is the index of its line."""

    def __init__(
        self,
        lines: Sequence[Line],
        steps: dict[int, Step],
        decisions: Sequence[StoredDecision],
        file_names: set[str],
        progress: Progress,
    ) -> None:
        self._lines = lines
        self._steps = steps
        self._decisions = decisions
        self._file_names = file_names
        self._progress = progress
        self._unassigned = dict(enumerate(decisions))
        self.writes: list[JournalWrite] = []
        # The step parts that had followed from another file, and that the import makes this file's.
        self.adoptions: list[tuple[FileJournal, set[int]]] = []
        self.unmatched_lines = set(range(len(lines)))
        self.added = 0

    def add_file(self, file_journal: FileJournal) -> None:
        """Assign to a file the decisions that belong to it, and plan what to write to its journal."""
        name = file_journal.part.origin.name
        # A line that names none of the files is tried on each, so a renamed file is found by its rows.
        candidates = [
            decision
            for index, decision in self._unassigned.items()
            if self._lines[index].file == name or self._lines[index].file not in self._file_names
        ]
        matches = file_journal.matcher.locate(candidates, self._steps, self._progress) if candidates else {}
        found = {decision.id for decision in candidates if matches[decision.id] != [LOST]}
        # A decision whose row is missing is stored too, to be exported again or in case the row arrives.
        assigned = [
            decision
            for decision in candidates
            if decision.id in found or self._lines[decision.id].file == name or len(self._file_names) == 1
        ]
        lost = [decision for decision in assigned if decision.id not in found]
        replacements = _find_by_neighbours(file_journal, lost, self._lines, self._progress)
        positions = {decision_id: matches[decision_id][0] for decision_id in found} | replacements
        assigned = _complete_from_rows(file_journal, assigned, self._lines, positions, self._progress)

        uids = {self._steps[decision.step].uid for decision in assigned}
        steps = (step for step in self._steps.values() if (step.target or step.uid) in uids)
        new_steps, existing_parts = file_journal.missing(steps, assigned)
        parts = file_journal.history.parts
        followed = {part for part in existing_parts if part and parts[part].followed}
        new_keys = {(step.uid, entry.key) for step, entries in new_steps for _, entry in entries}
        changed_uids = {step.target for step, _ in new_steps} | {parts[part].uid for part in followed}
        for decision in assigned:
            uid = self._steps[decision.step].uid
            if decision.id in found and (uid in changed_uids or (uid, decision.entry.key) in new_keys):
                self.added += 1
            del self._unassigned[decision.id]
        self.unmatched_lines -= found

        if followed:
            self.adoptions.append((file_journal, followed))
        if new_steps:
            replaced = {position: self._decisions[index] for index, position in replacements.items()}
            snapshots = [
                *_snapshot_as_exported(file_journal, replaced, self._progress),
                *new_snapshot(file_journal, self._progress),
            ]
            self.writes.append(JournalWrite(file_journal, new_steps, snapshots))


def _as_steps_and_decisions(lines: Sequence[Line]) -> tuple[dict[int, Step], list[StoredDecision]]:
    """Convert lines to steps by their ids, and to decisions whose ids are the indexes of their lines."""
    steps: dict[str, Step] = {}
    decisions = []
    for line_index, line in enumerate(lines):
        uid = line.step or schema.step_uid(line.author, line.time)
        example = _from_hex(line.digest)
        step = steps.setdefault(
            uid, Step(len(steps), uid, "decide", None, line.label, line.author, line.time, 0.0)
        )
        if reversal := line.reversal:
            steps.setdefault(
                reversal.step,
                Step(
                    len(steps),
                    reversal.step,
                    reversal.action,
                    uid,
                    line.label,
                    line.author,
                    reversal.time,
                    0.0,
                ),
            )
        entry = Entry(
            key=schema.decision_key(example, line.copy, line.verb) if line.key is None else line.key,
            verb=line.verb,
            reason=line.reason,
            position=min(max(line.row - 1, LOST), _MAX_COUNT),
            example=example,
            exact=_from_hex(line.exact) if line.exact else None,
            trace=_from_hex(line.trace),
            fields=_from_hex(line.fields),
            copy=line.copy,
            copies=line.copies,
            twins=line.twins,
            record=None if line.record is None else encode(line.record),
            edit=line.edit.to_json() if line.edit else None,
            flag=line.flag.to_json() if line.flag else None,
        )
        decisions.append(StoredDecision(line_index, step.id, SourceVersion("", line.reading), entry))
    return {step.id: step for step in steps.values()}, decisions


def _find_by_neighbours(
    file_journal: FileJournal, lost: Sequence[StoredDecision], lines: Sequence[Line], progress: Progress
) -> dict[int, int]:
    """Return, by decision id, the position of a different row that is between its lost row's neighbours."""
    between = {
        decision.id: tuple(map(_from_hex, pair)) for decision in lost if (pair := lines[decision.id].between)
    }
    if not between:
        return {}
    # A 0 stands for each end of the file, as it does in a line.
    examples = np.pad(file_journal.rows.of_all(file_journal.matcher.hasher, progress).examples, 1)
    digest_index = DigestIndex(examples[:-2], (previous for previous, _ in between.values()))
    return {
        decision_id: position
        for decision_id, (previous, following) in between.items()
        for position in digest_index[previous]
        if examples[position + 2] == following
    }


def _snapshot_as_exported(
    file_journal: FileJournal, replaced: dict[int, StoredDecision], progress: Progress
) -> list[tuple[SourceVersion, IntArray]]:
    """Reconstruct a snapshot that has the decided rows where their replacements are now.

    Compared with it, the replacements count as changed rows, so their decisions are reported as unmatched.
    """
    if not replaced:
        return []
    examples = file_journal.rows.of_all(file_journal.matcher.hasher, progress).examples.copy()
    examples[list(replaced)] = [decision.entry.example for decision in replaced.values()]
    return [
        (
            SourceVersion(f"imported {digest(examples.tobytes())}", file_journal.matcher.version.reading),
            examples,
        )
    ]


def _complete_from_rows(
    file_journal: FileJournal,
    decisions: Sequence[StoredDecision],
    lines: Sequence[Line],
    positions: dict[int, int],
    progress: Progress,
) -> list[StoredDecision]:
    """Fill in what only this copy's rows can give: each sketch, and any withheld words.

    An edit whose withheld words cannot be restored is left out.
    """
    hasher = file_journal.matcher.hasher
    removing = [decision.id for decision in decisions if decision.entry.verb in REMOVING_VERBS]
    matched = [positions[decision_id] for decision_id in removing if positions.get(decision_id, LOST) >= 0]
    rows = np.unique(np.array(matched, np.int64))
    described = file_journal.rows.describe(rows, hasher, progress, with_sketches=True)
    completed = []
    for decision in decisions:
        entry = decision.entry
        position = positions.get(decision.id, LOST)
        if position in described and entry.verb in REMOVING_VERBS:
            entry = entry._replace(sketch=described[position].sketch)
        if lines[decision.id].withheld:
            if position not in described or described[position].identity.exact != entry.exact:
                continue
            [source] = file_journal.rows.read(np.array([position]), progress)
            entry = entry._replace(
                record=encode(restore_withheld_words(decode(entry.record or b""), source, hasher))
            )
        completed.append(decision._replace(entry=entry))
    return completed
