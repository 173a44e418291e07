"""Snapshots: the example digest of every row in one version of a file.

They show later which rows are new, and whether another file is a copy of this one.
"""

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.database import SourceVersion
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.row_states import IntArray


def new_snapshot(file_journal: FileJournal, progress: Progress) -> list[tuple[SourceVersion, IntArray]]:
    """Return a list of the current version's snapshot, which is empty if the journal has it already."""
    matcher = file_journal.matcher
    examples = file_journal.rows.of_available(matcher.hasher, progress).examples
    if file_journal.database.snapshot_rows(matcher.version) >= len(examples):
        return []
    return [(matcher.version, examples)]


def forget_old_snapshots(file_journal: FileJournal) -> None:
    """Delete every snapshot except the latest, the last one to contain each row that is now lost, and those
    that bulk edits were made on.
    """
    database = file_journal.database
    older_ids = database.snapshot_ids()[1:]
    if not older_ids:
        return
    lost = np.array([decision.entry.example for decision in file_journal.lost()], np.int64)
    patched_ids = database.versions_with_patches()
    unneeded = []
    for version_id in older_ids:
        is_in_snapshot = np.isin(lost, database.snapshot(version_id)) if len(lost) else np.zeros(0, np.bool_)
        if not is_in_snapshot.any() and version_id not in patched_ids:
            unneeded.append(version_id)
        lost = lost[~is_in_snapshot]
    if unneeded:
        database.forget_snapshots(unneeded)
