"""Finds drops and edits that have lost their rows but may still apply. These stop training and export."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.decision import REMOVING_VERBS, Change, Decision, State, Verb
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.curation.changed_rows import find_changed_rows
from soup_tui.engine.curation.database import JournalDatabase, StoredDecision
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.edits import Edit, apply_edits, force_edit
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import Reading
from soup_tui.engine.curation.matching import group_by_row, is_other_call
from soup_tui.engine.curation.row_states import VERB_CODES, state_after


class Unmatched(NamedTuple):
    """A decision that has lost its row, and the number of the row that it may apply to.

    For an edit, `record` is what that row would become.
    """

    row: int
    decision: Decision
    record: Record | None
    file_journal: FileJournal
    stored: StoredDecision

    @property
    def change(self) -> Change:
        """The change that relinking makes. If the row's format cannot hold an edit, the row is dropped
        instead.
        """
        if self.record is not None:
            return Change(self.row, Verb.EDIT, self.decision.reason, self.record)
        return Change(self.row, Verb.DROP, self.decision.reason)


def find_unmatched(journal: DatasetJournal, progress: Progress) -> list[Unmatched]:
    """Return a dataset's unmatched decisions, in row order."""
    found = []
    for file_journal in journal.file_journals:
        if not file_journal.has_relocated_decisions:
            continue
        start = file_journal.rows.start(progress)
        candidates = [*_lost_decisions(file_journal, progress), *_conflicting_edits(file_journal, progress)]
        for stored, position_in_file in candidates:
            position = start + position_in_file
            if journal.states_between(position, position + 1).get(position, 0) & State.DROPPED:
                continue
            record = None
            if stored.entry.verb is Verb.EDIT:
                [source] = file_journal.rows.read(np.array([position_in_file]), progress)
                shown = journal.edited(position, source)
                record = _relinked(shown, stored, file_journal)
                if _already_has_edit(shown, record, stored, file_journal):
                    continue
            step = file_journal.history.parts[stored.step]
            decision = Decision(stored.entry.verb, stored.entry.reason, step.author, step.time)
            found.append(Unmatched(journal.source.number(position), decision, record, file_journal, stored))
    return sorted(found, key=lambda unmatched: unmatched.row)


def _lost_decisions(file_journal: FileJournal, progress: Progress) -> Iterator[tuple[StoredDecision, int]]:
    """Yield the decision that left each lost row dropped or edited, with the position it may apply to."""
    steps = file_journal.history.parts
    decisive = []
    reading = file_journal.matcher.version.reading
    lost = [each for each in file_journal.lost() if not _is_other_view(each.version.reading, reading)]
    for decisions in group_by_row(lost).values():
        if any(decision.entry.verb is Verb.DISMISS_UNMATCHED for decision in decisions):
            continue
        state = state_after(
            (steps[decision.step].author, decision.entry.verb, decision.entry.reason)
            for decision in decisions
        )
        edits = [decision for decision in decisions if decision.entry.verb is Verb.EDIT]
        if State.DROPPED in state:
            drops = [
                decision for decision in decisions if decision.entry.verb in REMOVING_VERBS - {Verb.EDIT}
            ]
            decisive.append(drops[-1])
        elif edits:
            decisive.append(edits[-1])
    return with_changed_rows(file_journal, file_journal.database, decisive, progress)


def with_changed_rows(
    file_journal: FileJournal, database: JournalDatabase, lost: Sequence[StoredDecision], progress: Progress
) -> Iterator[tuple[StoredDecision, int]]:
    """Do `find_changed_rows`, except that a trace never changes into another call.

    Each week's export loses old calls and gains new ones, many of which have almost the same words.
    """
    for decision, position in find_changed_rows(file_journal, database, lost, progress):
        traces = file_journal.rows.of_all(file_journal.matcher.hasher, progress).traces
        if not is_other_call(decision.entry, traces[position]):
            yield decision, position


def _is_other_view(first: Reading, second: Reading) -> bool:
    """Return whether one reading is of OpenAssistant's trees, and the other of their single messages.

    The two share a journal, and each applies only its own decisions.
    """
    pairs = ((first, second), (second, first))
    return any(trees.format == "oasst" and "message_id" in messages.columns for trees, messages in pairs)


def _conflicting_edits(file_journal: FileJournal, progress: Progress) -> Iterator[tuple[StoredDecision, int]]:
    """Yield the edits that found their rows but would undo a later change, such as a new system prompt."""
    decisions = file_journal.in_force()
    is_relevant = np.isin(decisions["verb"], [VERB_CODES[Verb.EDIT], VERB_CODES[Verb.DISMISS_UNMATCHED]])
    decisions = np.sort(
        decisions[is_relevant & (decisions["position"] >= 0)], order=["position", "time", "tie"]
    )
    stored = {decision.id: decision for decision in file_journal.database.stored(decisions["id"].tolist())}
    decisions_by_position: dict[int, list[StoredDecision]] = {}
    for position, decision_id in decisions[["position", "id"]].tolist():
        decisions_by_position.setdefault(position, []).append(stored[decision_id])
    positions = np.array(list(decisions_by_position), np.int64)
    for (position, row_decisions), source in zip(
        decisions_by_position.items(), file_journal.rows.read(positions, progress), strict=True
    ):
        edits = [decision for decision in row_decisions if decision.entry.verb is Verb.EDIT]
        if edits and (conflicts := apply_edits(source, edits, file_journal.matcher.hasher)[1]):
            later = row_decisions[row_decisions.index(conflicts[-1]) :]
            if not any(decision.entry.verb is Verb.DISMISS_UNMATCHED for decision in later):
                yield conflicts[-1], position


def _relinked(shown: bytes, stored: StoredDecision, file_journal: FileJournal) -> Record | None:
    try:
        return force_edit(decode(shown), stored, file_journal.matcher.hasher)
    except RowError:
        return None


def _already_has_edit(
    shown: bytes, relinked: Record | None, stored: StoredDecision, file_journal: FileJournal
) -> bool:
    """Return whether a row has an edit's effect already.

    It may have been redacted again, or be the edit as it was exported, with its replies swapped.
    """
    if relinked is None:
        return False
    record = decode(shown)
    if relinked == record:
        return True
    hasher = file_journal.matcher.hasher
    swapped = None if hasher.reader.mapping or not stored.entry.edit else _swapped(record, file_journal)
    return swapped is not None and hasher.digests(encode(swapped))[0] == Edit.of(stored.entry).result


def _swapped(record: Record, file_journal: FileJournal) -> Record | None:
    try:
        return file_journal.matcher.hasher.reader.swap(record)
    except RowError:
        return None
