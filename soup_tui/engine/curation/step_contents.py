"""Shares the decisions of a new step out among the journals of a dataset's files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from soup_tui.engine.core.decision import WHOLE_DATASET, Change, Verb
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.database import Entry, SourceVersion, StoredDecision, entry_without_row
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.new_entries import (
    PositionedChange,
    entries_for,
    with_digests,
)
from soup_tui.engine.storage.source import Source

if TYPE_CHECKING:
    from soup_tui.engine.curation.patch_blocks import PatchBlock

FileEntries = dict[FileJournal, list[tuple[SourceVersion, Entry]]]


class StepContents:
    """Collects what one step will hold, by file."""

    def __init__(self, source: Source, file_journals: Sequence[FileJournal]) -> None:
        self._source = source
        self._all_journals = file_journals
        self._changes: defaultdict[FileJournal, list[PositionedChange]] = defaultdict(list)
        self._entries: FileEntries = defaultdict(list)

    @property
    def file_journals(self) -> list[FileJournal]:
        """The journals that the step is written to."""
        return [*self._changes, *self._entries]

    def _journal_at(self, position: int) -> tuple[FileJournal, int]:
        """Return the journal of a position's file, and the position at which that file starts."""
        file_index = self._source.part_of(position)
        return self._all_journals[file_index], self._source.starts[file_index]

    def add_changes(self, changes: Iterable[Change], keys: Iterable[int] | None = None) -> None:
        """Add changes under these keys, or else numbered from 0."""
        for key, change in enumerate(changes) if keys is None else zip(keys, changes, strict=True):
            if change.flag and change.row == WHOLE_DATASET:
                first = self._all_journals[0]
                self._entries[first].append((first.matcher.version, entry_without_row(key, change)))
                continue
            position = self._source.position(change.row)
            file_journal, start = self._journal_at(position)
            self._changes[file_journal].append((key, position - start, change))

    def add_dismissals(self, dismissed: Iterable[tuple[FileJournal, StoredDecision]], first_key: int) -> None:
        """Dismiss decisions that have lost their rows."""
        for key, (file_journal, stored) in enumerate(dismissed, first_key):
            dismissal = stored.entry._replace(
                key=key, verb=Verb.DISMISS_UNMATCHED, sketch=None, record=None, edit=None
            )
            self._entries[file_journal].append((stored.version, dismissal))

    def add_blocks(self, blocks: "Iterable[tuple[PatchBlock, str]]") -> None:
        """Add blocks of patches, each with its reason. Their keys are negative, unlike those of changes."""
        for number, (block, reason) in enumerate(blocks, 1):
            file_journal, start = self._journal_at(int(block.positions[0]))
            entry = block.as_entry(-number, reason, start)
            self._entries[file_journal].append((file_journal.matcher.version, entry))

    def entries(
        self, edited: Callable[[int, bytes], bytes], progress: Progress, *, count_copies: bool
    ) -> FileEntries:
        """Return the entries. `edited` gives a position's curated record from its source record."""
        entries = {file_journal: list(ready) for file_journal, ready in self._entries.items()}
        for file_journal, changes in self._changes.items():

            def shown(position_in_file: int, source: bytes, index: int = file_journal.index) -> bytes:
                return edited(self._source.starts[index] + position_in_file, source)

            added = entries_for(file_journal, changes, shown, progress)
            added = with_digests(file_journal, added, progress, count_copies=count_copies)
            version = file_journal.matcher.version
            entries.setdefault(file_journal, []).extend((version, entry) for entry in added)
        return entries
