"""Refuses an undo or a redo that would not do what it says.

An edit stores its row as its author left it, with every earlier edit in it. So undoing an earlier edit alone
would change nothing, and redoing a later one alone would bring the earlier one back.
"""

from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.text import count

if TYPE_CHECKING:
    from soup_tui.engine.curation.dataset_journal import Action, DatasetJournal


def require_reversible(journal: "DatasetJournal", action: "Action") -> None:
    """Raise if another of the author's steps edits the same rows, and must be undone or redone first."""
    for number, other in reversed(list(enumerate(journal.actions(), 1))):
        if other.author != action.author:
            continue
        is_on_top = other.step.order > action.step.order and not other.undone
        if not is_on_top and not (action.undone and _was_undone_beneath(other, action)):
            continue
        if rows := _shared_rows(action, other):
            relation, verb = ("has since", "Undo") if is_on_top else ("had already", "Redo")
            raise InputError(
                f"Step {number} ({other.label}) {relation} edited {count(rows, 'row')} of this step. "
                f"{verb} step {number} first."
            )


def _was_undone_beneath(earlier: "Action", later: "Action") -> bool:
    """Return whether a step was in force when a later one was made, and has been undone since."""
    if not earlier.undone or earlier.step.order >= later.step.order:
        return False
    return earlier.file_journals[0].history.reversals[earlier.step.uid].order > later.step.order


def _shared_rows(first: "Action", second: "Action") -> int:
    shared_files = (each for each in first.file_journals if each in second.file_journals)
    return sum(
        int(np.isin(theirs, each.edited_by(first.step)).sum())
        for each in shared_files
        if len(theirs := each.edited_by(second.step))
    )
