"""Builds the entries of new decisions, with the digests that find their rows again in a changed file."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from soup_tui.engine.core.decision import REMOVING_VERBS, Change, Verb
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import decode
from soup_tui.engine.curation.database import Entry, StoredDecision, flag_to_json
from soup_tui.engine.curation.edits import make_edit
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import RecordHasher
from soup_tui.engine.curation.matching import DigestIndex, group_by_example
from soup_tui.engine.curation.patches import apply_patch
from soup_tui.engine.curation.row_states import IntArray, first_positions
from soup_tui.engine.curation.snapshots import new_snapshot

# A change, after its key within its step and its row's position within its file.
PositionedChange = tuple[int, int, Change]


def entries_for(
    file_journal: FileJournal,
    changes: Sequence[PositionedChange],
    apply_earlier_edits: Callable[[int, bytes], bytes],
    progress: Progress,
) -> list[Entry]:
    """Turn changes into entries that have no digests yet.

    `apply_earlier_edits` takes a position in the file and its source record, and gives the curated record.
    """
    edited = [position for _, position, change in changes if change.record is not None]
    sources = _read_sources(file_journal, edited, progress)
    entries = []
    for key, position, change in changes:
        entry = Entry(
            key,
            change.verb,
            change.reason,
            position,
            example=0,
            exact=0,
            trace=0,
            fields=0,
            copy=0,
            copies=None,
            twins=1,
            flag=flag_to_json(change.flag),
        )
        if change.record is not None:
            source = sources[position]
            shown = apply_earlier_edits(position, source)
            line, edit = make_edit(source, shown, change.record, file_journal.matcher.hasher)
            entry = entry._replace(record=line, edit=edit.to_json())
        entries.append(entry)
    return entries


def as_ordinary_edits(
    file_journal: FileJournal, positions: IntArray, progress: Progress
) -> Iterator[StoredDecision]:
    """Yield the edits that the patches of these rows stand for. Their ids and keys are negative."""
    ids = count(-1, -1)
    history = file_journal.history
    parts = [part for step in history.listed() for part in history.ids_of(step.uid)]
    for part, edit in file_journal.bulk_edits(parts, progress).items():
        indexes = np.flatnonzero(np.isin(edit.positions, positions))
        reason = file_journal.database.decision(edit.block_ids[0]).reason
        sources = file_journal.rows.read(edit.positions[indexes], progress)
        changes = [
            (-position - 1, position, Change(0, Verb.EDIT, reason, decode(apply_patch(source, patch))))
            for position, source, patch in zip(
                edit.positions[indexes].tolist(), sources, edit.patches(indexes), strict=True
            )
        ]
        if not changes:
            continue
        entries = entries_for(file_journal, changes, lambda _, source: source, progress)
        for entry in with_digests(file_journal, entries, progress, count_copies=True):
            yield StoredDecision(next(ids), part, file_journal.matcher.version, entry)


def _read_sources(
    file_journal: FileJournal, positions: Sequence[int], progress: Progress
) -> dict[int, bytes]:
    distinct = np.unique(np.array(positions, np.int64))
    return dict(zip(distinct.tolist(), file_journal.rows.read(distinct, progress), strict=True))


def with_digests(
    file_journal: FileJournal, entries: Sequence[Entry], progress: Progress, *, count_copies: bool
) -> list[Entry]:
    """Fill in each entry's digests and, for a drop or an edit, its sketch.

    Counting copies takes a scan of the file, so a decision made at a keystroke leaves that to `settle`.
    """
    hasher = file_journal.matcher.hasher
    positions = np.unique([entry.position for entry in entries])
    needs_sketches = any(entry.verb in REMOVING_VERBS for entry in entries)
    described = file_journal.rows.describe(positions, hasher, progress, with_sketches=needs_sketches)
    described_entries = []
    for entry in entries:
        (example, exact, trace, fields), sketch = described[entry.position]
        sketch = sketch if entry.verb in REMOVING_VERBS else None
        details = sketch, entry.record, entry.edit, entry.flag
        described_entries.append(Entry(*entry[:4], example, exact, trace, fields, 0, None, 1, *details))
    return _with_copy_counts(file_journal, described_entries, progress) if count_copies else described_entries


def _with_copy_counts(file_journal: FileJournal, entries: Sequence[Entry], progress: Progress) -> list[Entry]:
    """Fill in each entry's copy number, and how many copies and twins its row has."""
    matcher = file_journal.matcher
    digests = file_journal.rows.of_available(matcher.hasher, progress)
    examples = {entry.example for entry in entries}
    rows_by_example = DigestIndex(digests.examples, examples)
    rows_by_trace = DigestIndex(digests.traces, {entry.trace for entry in entries} - {0})

    # Copies are numbered in file order, unless decisions from another version gave them other numbers.
    earlier = {}
    if file_journal.has_relocated_decisions:
        earlier = group_by_example(file_journal.database.decisions_on_examples(examples))
    copies = {example: rows_by_example[example] for example in earlier}
    numberings = matcher.number_copies(copies, earlier, matcher.hasher, progress)
    copy_numbers = {
        row: number for numbering in numberings.values() for row, number in numbering.numbers.items()
    }
    repeated = [example for example in examples if len(rows_by_example[example]) > 1]
    for example in repeated:
        if example not in numberings:
            copy_numbers.update((row, number) for number, row in enumerate(rows_by_example[example]))

    twin_keys = {entry.position: (entry.exact, entry.fields) for entry in entries}
    undecided = sorted(
        row for example in repeated for row in rows_by_example[example] if row not in twin_keys
    )
    descriptions = file_journal.rows.describe(np.array(undecided, np.int64), matcher.hasher, progress)
    twin_keys |= {row: (identity.exact, identity.fields) for row, (identity, _) in descriptions.items()}
    twins = Counter(twin_keys.values())
    return [
        entry._replace(
            copy=copy_numbers.get(entry.position, 0),
            copies=len(rows_by_example[entry.example]),
            twins=twins[twin_keys[entry.position]],
            # A trace id that several rows share identifies none of them.
            trace=entry.trace if len(rows_by_trace[entry.trace]) == 1 else 0,
        )
        for entry in entries
    ]


def settle(file_journal: FileJournal, progress: Progress) -> bool:
    """Complete the entries of quick decisions and of version 1 decisions whose rows are in the file.

    Return whether there were any.
    """
    unsettled = file_journal.database.unsettled() if len(file_journal.decisions) else []
    known = file_journal.decisions[
        np.isin(file_journal.decisions["id"], [decision.id for decision in unsettled])
    ]
    positions = first_positions(known[known["position"] >= 0])
    completable = [
        decision
        for decision in unsettled
        if decision.id in positions
        and (decision.entry.exact is None or decision.version.stamp == file_journal.part.stamp)
    ]
    if not completable:
        return False
    entries = [decision.entry._replace(position=positions[decision.id]) for decision in completable]
    entries = with_digests(
        file_journal,
        _with_edit_details(file_journal, completable, entries, progress),
        progress,
        count_copies=True,
    )
    file_journal.database.append((), new_snapshot(file_journal, progress))
    file_journal.database.settle(
        file_journal.matcher.version,
        dict(zip((decision.id for decision in completable), entries, strict=True)),
    )
    return True


def _with_edit_details(
    file_journal: FileJournal, stored: Sequence[StoredDecision], entries: Sequence[Entry], progress: Progress
) -> list[Entry]:
    """Work out from the file what each version 1 edit changes, since only its new record was stored."""
    positions = [entry.position for entry in entries if entry.record and not entry.edit]
    sources = _read_sources(file_journal, positions, progress)
    shown = dict(sources)
    completed = []
    for decision, entry in zip(stored, entries, strict=True):
        if entry.record and not entry.edit:
            source = sources[entry.position]
            record = decode(entry.record)
            if RecordHasher().digests(source)[0] != decision.entry.example:
                # The file has gained columns since.
                record = decode(source) | record
            line, edit = make_edit(source, shown[entry.position], record, file_journal.matcher.hasher)
            entry = entry._replace(record=line, edit=edit.to_json())
            shown[entry.position] = line
        completed.append(entry)
    return completed
