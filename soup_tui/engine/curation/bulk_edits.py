"""Reads the edits that a journal stores as blocks of patches, and finds their rows in a changed file.

They stay apart from the other decisions, as one array of positions for each step, so that a million edited
rows cost little to open.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.core.decision import REMOVING_VERBS, Step, Verb
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, decode
from soup_tui.engine.curation.identity import without_columns
from soup_tui.engine.curation.patch_blocks import (
    all_values_digest,
    digests_in,
    patches_in,
    positions_in,
    values_digest,
)
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.storage.slices import Slice

if TYPE_CHECKING:
    from soup_tui.engine.curation.file_journal import FileJournal

_CACHED_BLOCKS = 16


class BulkEdit:
    """The patches that one step made to one file. `positions` are those that their rows have now.

    Each position has a slot, which is the index of its patch among all of the step's.
    """

    def __init__(self, file_journal: "FileJournal", block_ids: Sequence[int], progress: Progress) -> None:
        self.block_ids = block_ids
        self._file_journal = file_journal
        version_ids, sketches = zip(*file_journal.database.block_outlines(block_ids), strict=True)
        self.version_id: int = version_ids[0]
        self.version = file_journal.database.versions()[self.version_id]
        by_block = list(map(positions_in, sketches))
        self._first_slots = np.cumsum([0, *map(len, by_block)])
        self.old_positions = np.concatenate(by_block)
        self.positions = self.old_positions
        self._slots: IntArray | None = None
        # The slots of the rows that the file now has neither as they were nor as they were edited.
        self.lost = np.empty(0, np.int64)
        self.is_relocated = self.version.stamp != file_journal.part.stamp
        # After a shuffle, any few rows need many blocks.
        self._block = lru_cache(None if self.is_relocated else _CACHED_BLOCKS)(self._read_block)
        if self.is_relocated:
            self._relocate(progress)

    def _body(self, block: int) -> tuple[bytes, int]:
        [stored] = self._file_journal.database.stored([self.block_ids[block]])
        return stored.entry.record or b"", int(self._first_slots[block + 1] - self._first_slots[block])

    def _read_block(self, block: int) -> list[bytes]:
        return patches_in(*self._body(block))

    def patches(self, indexes: IntArray) -> list[bytes]:
        """Return the patches of the rows at these indexes into `positions`."""
        slots = indexes if self._slots is None else self._slots[indexes]
        blocks = self._first_slots.searchsorted(slots, "right") - 1
        places = zip(blocks.tolist(), (slots - self._first_slots[blocks]).tolist(), strict=True)
        return [self._block(block)[index] for block, index in places]

    def digests(self) -> IntArray:
        """Return a matrix whose two rows are the `before` and the `after` digest of each slot."""
        by_block = [digests_in(*self._body(block)) for block in range(len(self.block_ids))]
        return np.concatenate(by_block, axis=1)

    def _relocate(self, progress: Progress) -> None:
        """Give each row the patch of a row that had the same values. Columns added since do not count."""
        before, after = self.digests()
        added = self.version.reading.added_in(self._file_journal.matcher.version.reading)
        for digest in (values_digest, all_values_digest):
            without_added, whole = self._file_journal.rows.cached_scan(
                partial(_values_digests, digest, added), [digest.__name__, sorted(added)], progress
            )
            # Version 4 of the journal included a trace's feedback in its digests.
            if np.isin(before, without_added).any() or np.isin(after, whole).any():
                break
        distinct, first_slots = np.unique(before, return_index=True)
        self.lost = np.flatnonzero(~np.isin(before, without_added) & ~np.isin(after, whole))
        self.positions = np.flatnonzero(np.isin(without_added, distinct))
        self._slots = first_slots[distinct.searchsorted(without_added[self.positions])]


def steps_with_changed_rows(file_journal: "FileJournal", progress: Progress) -> Iterator[tuple[Step, int]]:
    """Yield each bulk edit's step with the number of its rows that were not found and may have changed.

    A row does not count if a later step decided on it, or if it was clearly deleted.
    """
    parts = file_journal.history.parts
    edits = file_journal.bulk_edits_in_force(progress)
    if not any(len(edit.lost) for edit in edits.values()):
        return
    ordinary = file_journal.database.stored(file_journal.in_force()["id"].tolist())
    # Such a row is missing from an export, or has another text there.
    decided = [each.entry.example for each in ordinary if each.entry.verb in {*REMOVING_VERBS, Verb.SWAP}]
    current = file_journal.rows.of_all(file_journal.matcher.hasher, progress).examples
    patched_later = np.empty(0, np.int64)
    for part in sorted(edits, key=lambda part: parts[part].order, reverse=True):
        edit = edits[part]
        before = edit.digests()[0]
        lost = edit.lost[~np.isin(before[edit.lost], patched_later)]
        patched_later = np.union1d(patched_later, before)
        snapshot = file_journal.database.snapshot(edit.version_id)
        if len(snapshot) > edit.old_positions[-1]:
            examples = snapshot[edit.old_positions[lost]]
            may_have_changed = ~np.isin(examples, decided)
            if np.isin(current, snapshot).all():
                # No example is new, but a row may differ in its system prompt or in another column.
                may_have_changed &= np.isin(examples, np.delete(current, edit.positions))
            lost = lost[may_have_changed]
        if len(lost):
            yield parts[part], len(lost)


def _values_digests(digest: Callable[[Record], int], added: frozenset[str], rows: Slice) -> IntArray:
    """Return a matrix with each row's digest without the added columns, and its digest with them."""

    def digests() -> Iterator[tuple[int, int]]:
        for raw in rows.read():
            try:
                record = decode(raw)
            except RowError:
                yield 0, 0
                continue
            whole = digest(record)
            yield digest(without_columns(record, added)) if added else whole, whole

    return np.array(list(digests()), np.int64).reshape(-1, 2).T
