"""Joins the decisions of a dataset's files, under positions and ids that count across all of them."""

from collections.abc import Iterator, Sequence

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.patched_rows import PlacedEdit
from soup_tui.engine.curation.row_states import DECISION_DTYPE, DecisionArray, IntArray


def joined_decisions(
    file_journals: Sequence[FileJournal], only: Sequence[IntArray] | None, progress: Progress
) -> tuple[IntArray, DecisionArray]:
    """Return the decisions in force on all rows, or `only` on these of each file, after those positions."""
    rows = [np.empty(0, np.int64)]
    in_force = [np.empty(0, DECISION_DTYPE)]
    for file_journal in file_journals:
        positions = None if only is None else only[file_journal.index]
        if not len(file_journal.decisions) or (positions is not None and not len(positions)):
            continue
        decisions = file_journal.in_force(positions)
        start = file_journal.rows.start(progress)
        decisions = decisions[decisions["position"] >= 0]
        decisions["position"] += start
        # This makes ids unique across files. `split_id` reverses it.
        decisions["id"] = decisions["id"] * len(file_journals) + file_journal.index
        in_force.append(decisions)
        if positions is not None:
            rows.append(positions + start)
    return np.unique(np.concatenate(rows)), np.concatenate(in_force)


def joined_bulk_edits(file_journals: Sequence[FileJournal], progress: Progress) -> Iterator[PlacedEdit]:
    for file_journal in file_journals:
        for part, edit in file_journal.bulk_edits_in_force(progress).items():
            edit_id = edit.block_ids[0] * len(file_journals) + file_journal.index
            step = file_journal.history.parts[part]
            yield PlacedEdit(edit, step, edit_id, file_journal.rows.start(progress))


def split_id(file_journals: Sequence[FileJournal], decision_id: int) -> tuple[FileJournal, int]:
    """Return the journal that has a decision, and the decision's id in that journal."""
    id_in_file, file_index = divmod(decision_id, len(file_journals))
    return file_journals[file_index], id_in_file
