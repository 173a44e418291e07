"""Gives the rows of a transformed file the tags, notes, verdicts and answers of the rows they were made from.

Decisions follow a row by its content, which a transform changes, so they cannot follow by themselves.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from soup_tui.engine.core.answer_sheet import read_sheet
from soup_tui.engine.core.decision import SHEET_VERBS, Change, State, Step, Verb, is_swap
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.atomic_save import JournalWrite
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.curation.new_entries import PositionedChange
from soup_tui.engine.curation.row_states import VERB_CODES, IntArray
from soup_tui.engine.curation.snapshots import new_snapshot
from soup_tui.engine.curation.step_contents import StepContents
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.storage.open_options import OpenOptions

# Drops, edits and swaps are already in the new rows.
# A suggestion was about the text as it was.
_CARRIED_VERBS = (
    Verb.KEEP,
    Verb.TAG,
    Verb.NOTE,
    Verb.JUDGE,
    Verb.RULE,
    Verb.ANSWER,
    Verb.FINISH,
    Verb.GOLD,
    Verb.ACCEPT,
)


def carry_decisions(data: Dataset, output: Path, source_numbers: IntArray, progress: Progress) -> None:
    """Copy decisions to the journal of `output`, whose rows came from those with these ascending numbers."""
    carried = _decisions_to_carry(data, source_numbers, progress)
    if not carried:
        return
    target = Dataset([str(output)], OpenOptions(workspace=data.options.workspace, author=data.options.author))
    target.load(progress)
    target.journal.search_thoroughly(progress)
    [file_journal] = target.journal.file_journals
    new_steps = []
    for step, decisions in carried.items():
        missing = list(_not_yet_followed(file_journal, step, decisions))
        contents = StepContents(target.journal.source, [file_journal])
        contents.add_changes(
            (change._replace(row=target.index.number(position)) for _, position, change in missing),
            [key for key, _, _ in missing],
        )
        for entries in contents.entries(target.journal.edited, progress, count_copies=True).values():
            new_steps.append((step, entries))
    if new_steps:
        snapshots = new_snapshot(file_journal, progress)
        target.journal.save([JournalWrite(file_journal, new_steps, snapshots)], progress)


def _not_yet_followed(
    file_journal: FileJournal, step: Step, decisions: list[PositionedChange]
) -> Iterator[PositionedChange]:
    """Leave out the decisions that have followed an unchanged row, and give the others distinct keys."""
    followed = file_journal.decisions[
        np.isin(file_journal.decisions["step"], file_journal.history.ids_of(step.uid))
    ]
    decided = set(followed["position"].tolist())
    used_keys = {key for _, key, _ in file_journal.database.keys_of([step.uid])}
    for key, position, change in decisions:
        if position not in decided:
            yield digest(f"{key} {position}".encode()) if key in used_keys else key, position, change
            used_keys.add(key)


def _after_swap(reason: str) -> str:
    """Return stored answers about a pair as they apply to a file in which it has been swapped."""
    sheet = read_sheet(reason)
    return replace(sheet, verdict="", answers=tuple(answer.swapped() for answer in sheet.answers)).to_json()


def _decisions_to_carry(
    data: Dataset, source_numbers: IntArray, progress: Progress
) -> dict[Step, list[PositionedChange]]:
    """Return, for each step, its decisions with their keys and the positions of their new rows."""
    carried: dict[Step, list[PositionedChange]] = defaultdict(list)
    swapped = set(data.journal.positions_in(State.SWAPPED).tolist())
    for file_journal in data.journal.file_journals:
        in_force = file_journal.in_force()
        wanted = [VERB_CODES[verb] for verb in _CARRIED_VERBS]
        places = [
            (decision_id, position)
            for decision_id, position, verb in in_force[["id", "position", "verb"]].tolist()
            if verb in wanted and position >= 0
        ]
        stored = {each.id: each for each in file_journal.database.stored(dict(places))}
        origin = file_journal.part.origin
        for decision_id, position_in_file in places:
            entry = stored[decision_id].entry
            position = file_journal.rows.start(progress) + position_in_file
            reason = entry.reason
            if entry.verb in SHEET_VERBS and position in swapped:
                reason = _after_swap(reason)
            elif is_swap(entry.verb, reason):
                continue
            step = file_journal.history.parts[stored[decision_id].step]
            step = step._replace(followed=step.followed or str(origin.home or origin.name), pending=None)
            number = data.index.number(position)
            first, stop = source_numbers.searchsorted((number, number + 1)).tolist()
            change = Change(number, entry.verb, reason)
            carried[step] += [(entry.key, new_position, change) for new_position in range(first, stop)]
    return carried
