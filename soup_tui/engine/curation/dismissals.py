"""Reads from a journal the flags that were dismissed as not a problem, and not restored since."""

from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.decision import FLAG_VERBS, WHOLE_DATASET, Flag, Step, Verb
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.curation.database import flag_from_json
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.row_states import NO_ROW, VERB_CODES


class Dismissal(NamedTuple):
    """A saved dismissal. `row` is a row number, or WHOLE_DATASET."""

    row: int
    flag: Flag
    reason: str
    step: Step


def saved_dismissals(journal: DatasetJournal) -> list[Dismissal]:
    """Return the dismissals whose rows are in the dataset, oldest first. A row may have changed since."""
    journal.refresh()
    dismissals: dict[tuple[int, str], list[Dismissal]] = {}
    for verb, each in sorted(_flag_decisions(journal), key=lambda decision: decision[1].step.order):
        key = each.row, each.flag.check
        if verb is Verb.RESTORE_FLAG:
            dismissals.pop(key, None)
        else:
            # An earlier one applies again if the edit that came between the two is undone.
            dismissals.setdefault(key, []).append(each)
    return [each for of_flag in dismissals.values() for each in of_flag]


def _flag_decisions(journal: DatasetJournal) -> list[tuple[Verb, Dismissal]]:
    found = []
    verb_codes = [VERB_CODES[verb] for verb in FLAG_VERBS]
    for file_journal in journal.file_journals:
        decisions = file_journal.in_force()
        is_placed = (decisions["position"] >= 0) | (decisions["position"] == NO_ROW)
        decisions = decisions[is_placed & np.isin(decisions["verb"], verb_codes)]
        if not len(decisions):
            continue
        start = file_journal.rows.start(SILENT)
        journal.source.reach(start + max(int(decisions["position"].max()), 0) + 1)
        stored = {each.id: each for each in file_journal.database.stored(decisions["id"].tolist())}
        for decision_id, position in decisions[["id", "position"]].tolist():
            _, part, _, entry = stored[decision_id]
            assert entry.flag
            row = WHOLE_DATASET if position == NO_ROW else journal.source.number(start + position)
            step = file_journal.history.parts[part]
            found.append((entry.verb, Dismissal(row, flag_from_json(entry.flag), entry.reason, step)))
    return found
