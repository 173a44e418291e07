"""Tells whether a decided row has changed or was deleted, by looking for a new row in its place."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.database import JournalDatabase, StoredDecision
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import RecordHasher
from soup_tui.engine.curation.matching import DigestIndex
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.curation.sketch_search import NO_MATCH, search_by_sketch


def find_changed_rows(
    file_journal: FileJournal, database: JournalDatabase, lost: Sequence[StoredDecision], progress: Progress
) -> Iterator[tuple[StoredDecision, int]]:
    """Yield each lost decision that may still apply, with the position of the row that it may apply to.

    `database` has the snapshots of the earlier versions. Only rows that those did not have are candidates,
    so the copy that was kept of a deleted duplicate never is one.
    """
    matcher = file_journal.matcher
    if header := file_journal.part.header:
        # A journal that counted the file's header as a row has a drop on it, which applies to no row.
        header_digests = {hasher.digests(header)[0] for hasher in (matcher.hasher, RecordHasher())}
        lost = [decision for decision in lost if decision.entry.example not in header_digests]
    versions = database.versions()
    remaining = [decision for decision in lost if decision.entry.exact is not None]
    snapshot_ids = database.snapshot_ids() if remaining else []
    for version_id in snapshot_ids:
        before = database.snapshot(version_id)
        is_in_snapshot = np.isin([decision.entry.example for decision in remaining], before)
        in_snapshot = list(compress(remaining, is_in_snapshot.tolist()))
        remaining = list(compress(remaining, (~is_in_snapshot).tolist()))
        if not in_snapshot:
            continue
        current = file_journal.rows.of_all(matcher.hasher, progress).examples
        old_hasher = matcher.hasher_for(versions[version_id].reading)
        if old_hasher != matcher.hasher:
            as_read_before = file_journal.rows.of_all(old_hasher, progress).examples
            current = np.where(np.isin(current, before), current, as_read_before)
        yield from _among_new_rows(file_journal, in_snapshot, before, current, progress)

    # The app was closed before it had taken a snapshot for these, so any row may be new.
    unsettled = [decision for decision in remaining if decision.entry.copies is None]
    if unsettled:
        current = file_journal.rows.of_all(matcher.hasher, progress).examples
        yield from _among_new_rows(file_journal, unsettled, np.empty(0, np.int64), current, progress)

    from_version_1 = [decision for decision in lost if decision.entry.exact is None]
    yield from _of_version_1(file_journal, database, from_version_1, progress)


def _of_version_1(
    file_journal: FileJournal, database: JournalDatabase, lost: Sequence[StoredDecision], progress: Progress
) -> Iterator[tuple[StoredDecision, int]]:
    """Yield version 1 decisions with their old positions, but only if no decision has found its row.

    They store nothing about their text, so that is the only sign that the rows changed and were not deleted.
    """
    if lost and database is file_journal.database and not (file_journal.decisions["position"] >= 0).any():
        rows = len(file_journal.rows.of_all(file_journal.matcher.hasher, progress).examples)
        yield from (
            (decision, min(decision.entry.position, rows - 1))
            for decision in lost
            if rows and decision.entry.position >= 0
        )


def _among_new_rows(
    file_journal: FileJournal,
    lost: Sequence[StoredDecision],
    before: IntArray,
    current: IntArray,
    progress: Progress,
) -> Iterator[tuple[StoredDecision, int]]:
    """Yield each decision with a new row that took its row's position or has most of its words.

    `before` and `current` are the example digests of the two versions of the file.
    """
    is_new = ~np.isin(current, before)
    if not is_new.any():
        return
    old_positions = _old_positions(lost, before)
    in_place = _rewritten_in_place(old_positions, before, current, is_new)
    for index in np.flatnonzero(in_place != NO_MATCH).tolist():
        yield lost[index], int(in_place[index])
    others = np.flatnonzero(in_place == NO_MATCH)
    if not len(others):
        return
    entries = [lost[index].entry for index in others.tolist()]
    found = search_by_sketch(file_journal, entries, old_positions[others], is_new, progress)
    copies = DigestIndex(current, current[found[found != NO_MATCH]].tolist())
    for index, entry, position in zip(others.tolist(), entries, found.tolist(), strict=True):
        if position == NO_MATCH:
            continue
        # Copies change in the same way, so a decision keeps its copy number. A missing copy was deleted.
        rows = copies[int(current[position])]
        if (entry.copies or 1) == 1 or (position == old_positions[index] and len(current) == len(before)):
            yield lost[index], position
        elif entry.copy < len(rows):
            yield lost[index], rows[entry.copy]


def _old_positions(lost: Sequence[StoredDecision], before: IntArray) -> IntArray:
    """Return the position that each decision's row had in the `before` snapshot."""
    examples, positions = np.array(
        [(decision.entry.example, decision.entry.position) for decision in lost], np.int64
    ).T
    if not len(before):
        return np.asarray(positions)
    is_unmoved = (
        (positions >= 0)
        & (before[np.clip(positions, 0, len(before) - 1)] == examples)
        & (positions < len(before))
    )
    return np.where(is_unmoved, positions, _first_positions(before, examples))


def _rewritten_in_place(
    old_positions: IntArray, before: IntArray, current: IntArray, is_new: NDArray[np.bool_]
) -> IntArray:
    """Return the new row that replaced each lost row, or NO_MATCH.

    A row counts as replaced if the nearest unchanged rows before and after it are still as far apart.
    """
    survivors = np.flatnonzero(np.isin(before, current))
    if not len(survivors):
        return np.full(len(old_positions), NO_MATCH)
    next_index = survivors.searchsorted(old_positions)
    # After the last survivor, a row that was deleted and one that was appended look like one that changed.
    has_next = next_index < len(survivors)
    old_next = survivors[np.minimum(next_index, len(survivors) - 1)]
    old_previous = np.where(next_index > 0, survivors[next_index - 1], -1)
    new_next = _first_positions(current, before[old_next])
    new_previous = np.where(next_index > 0, _first_positions(current, before[survivors[next_index - 1]]), -1)
    positions = np.clip(new_previous + old_positions - old_previous, 0, len(current) - 1)
    is_rewritten = has_next & (new_next - new_previous == old_next - old_previous) & is_new[positions]
    return np.where(is_rewritten, positions, NO_MATCH)


def _first_positions(digests: IntArray, wanted: IntArray) -> IntArray:
    """Return the first position of each wanted digest."""
    distinct, first = np.unique(digests, return_index=True)
    return first[np.minimum(distinct.searchsorted(wanted), len(first) - 1)]
