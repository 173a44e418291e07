"""Gives the curated record of an edited row, whether its edit is stored whole or as a patch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.patched_rows import PatchedRows
from soup_tui.engine.curation.row_states import IntArray, RowStates
from soup_tui.engine.storage.slices import Slice

# Gives the journal that has a decision, and the decision's id in that journal.
SplitId = Callable[[int], tuple[FileJournal, int]]


class SliceEdits(NamedTuple):
    """The edits of a slice's rows, by position. The patches are left for a worker to apply."""

    records: dict[int, bytes]
    patches: dict[int, bytes]


class EditedRows(NamedTuple):
    """The edits that are in force at one moment."""

    row_states: RowStates
    patched: PatchedRows
    split_id: SplitId

    def in_slice(self, rows: Slice) -> SliceEdits:
        edits, patches = self._latest(rows.start, rows.start + len(rows.numbers))
        if not edits:
            return SliceEdits({}, patches)
        sources = rows.read()
        records = self._with_edits(edits, {position: sources[position - rows.start] for position in edits})
        return SliceEdits(records, patches)

    def record(self, position: int, source: bytes) -> bytes:
        """Return the source record of a position with its edits applied."""
        edits, patches = self._latest(position, position + 1)
        if patches:
            return _with_patch(source, patches[position])
        return self._with_edits(edits, {position: source})[position] if edits else source

    def earlier_records(self, position: int, source: bytes) -> Iterator[bytes]:
        """Yield the source record of a position, and then the record after each of its edits."""
        yield source
        edit_ids = self.row_states.edits_in(position, position + 1).get(position, [])
        for applied in range(1, len(edit_ids) + 1):
            yield self._with_edits({position: edit_ids[:applied]}, {position: source})[position]
        for placed in self.patched.on_row(position):
            [patch] = placed.edit.patches(placed.indexes_in(position, position + 1))
            yield _with_patch(source, patch)

    def latest_id(self, position: int) -> int | None:
        """Return what `latest_ids` has for one position, or None if it is not edited."""
        ids = [placed.id for placed in self.patched.on_row(position)]
        ids += self.row_states.edits_in(position, position + 1).get(position, [])
        return ids[-1] if ids else None

    def latest_ids(self) -> IntArray:
        """A matrix with a row for each edited position, in order: the position, and its latest edit's id."""
        ordinary = self.row_states.latest_edits()
        if not self.patched:
            return ordinary
        ids = np.full(max(self.patched.positions.max(initial=0), ordinary[:, 0].max(initial=0)) + 1, -1)
        for placed in self.patched.edits:
            ids[placed.positions] = placed.id
        # A transform gives an ordinary edit to a row that has one, so that is the latest.
        ids[ordinary[:, 0]] = ordinary[:, 1]
        positions = np.flatnonzero(ids >= 0)
        return np.stack([positions, ids[positions]], axis=1)

    def _latest(self, start: int, stop: int) -> tuple[dict[int, list[int]], dict[int, bytes]]:
        """Return, for each edited position in a range, either the ids of its edits or its patch."""
        edits = self.row_states.edits_in(start, stop)
        if not self.patched:
            return edits, {}
        patches = self.patched.latest_in(start, stop)
        for position in edits.keys() & patches.keys():
            if self.row_states.order_of_latest_edit(position) < patches[position].order:
                del edits[position]
        return edits, {
            position: patch.content for position, patch in patches.items() if position not in edits
        }

    def _with_edits(
        self, edits: Mapping[int, Sequence[int]], sources: Mapping[int, bytes]
    ) -> dict[int, bytes]:
        """Apply edits, given by id, to the source records of positions that are all in one file."""
        from soup_tui.engine.curation.edits import apply_edits

        file_journal, _ = self.split_id(next(iter(edits.values()))[0])
        ids_in_file = {
            position: [self.split_id(edit_id)[1] for edit_id in ids] for position, ids in edits.items()
        }
        stored = file_journal.database.stored(chain.from_iterable(ids_in_file.values()))
        edits_by_id = {edit.id: edit for edit in stored}
        records = {}
        for position, ids in ids_in_file.items():
            row_edits = [edits_by_id[edit_id] for edit_id in ids]
            records[position], _ = apply_edits(sources[position], row_edits, file_journal.matcher.hasher)
        return records


def _with_patch(source: bytes, patch: bytes) -> bytes:
    from soup_tui.engine.curation.patches import apply_patch

    return apply_patch(source, patch)
