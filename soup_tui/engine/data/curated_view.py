"""Applies a journal's edits and swaps to source rows, and prepares new edits to be applied in that way.

A row's curated record is its source record with its edits and then, if it is swapped, with its replies
exchanged. So an edit is always stored in the source file's order.
"""

from collections.abc import Callable
from contextlib import suppress

from soup_tui.engine.core.decision import REPEAT, Proposal, State, Verb
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.data.row import Batch, Row, decode_or_none
from soup_tui.engine.formats.flat_copies import refreshed
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.storage.slices import Slice

# A plain integer, because flag arithmetic on an enum is slow in a loop over rows.
_SWAPPED = State.SWAPPED.value


def curated_batch(rows: Slice, reader: Reader, journal: DatasetJournal) -> Batch:
    """Return a slice of source rows with their states, and the records of the edited or swapped ones."""
    states = journal.states_between(rows.start, rows.start + len(rows.numbers))
    records, patches = journal.edits.in_slice(rows)
    swapped = [position for position, state in states.items() if state & _SWAPPED]
    if swapped:
        raws = rows.read()
        for position in swapped:
            raw = records.get(position) or raws[position - rows.start]
            if position in patches:
                raw = journal.edited(position, raw)
            record = decode_or_none(raw)
            if record is not None:
                records[position] = respelled(raw, swap_if_possible(record, reader))
    return Batch(rows, reader, states, records, patches)


def prepare_for_saving(
    proposal: Proposal, row_by_number: Callable[[int], Row], progress: Progress
) -> Proposal:
    """Return a proposal with its repairs computed, and each edit in the source file's order."""
    changes = []
    for done, change in enumerate(proposal.changes):
        if change.verb is not Verb.EDIT:
            changes.append(change)
            continue
        progress.update("repairing", done, len(proposal.changes))
        row = row_by_number(change.row)
        record = proposal.repair(row) if proposal.repair else change.record
        if record is None:
            continue
        record = refreshed(record)
        if State.SWAPPED in row.state:
            record = swap_if_possible(record, row.reader)
        changes.append(change._replace(record=record))
    return Proposal(proposal.label, changes, repeat=proposal.repeat or REPEAT.get())


def swap_if_possible(record: Record, reader: Reader) -> Record:
    with suppress(RowError):
        return reader.swap(record) or record
    return record
