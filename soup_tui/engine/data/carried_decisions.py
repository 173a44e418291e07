"""Gives the rows of a transformed file the tags, notes and verdicts of the rows that they were made from.

Decisions follow a row by its content, which a transform changes, so they cannot follow by themselves.
"""

from collections import defaultdict
from pathlib import Path

from soup_tui.engine.core.decision import Change, Step, Verb, is_swap
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.atomic_save import JournalWrite
from soup_tui.engine.curation.identity import digest
from soup_tui.engine.curation.row_states import VERB_CODES, IntArray
from soup_tui.engine.curation.snapshots import new_snapshot
from soup_tui.engine.curation.step_contents import StepContents
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.storage.open_options import OpenOptions

# Drops, edits and swaps are already in the new rows.
_CARRIED_VERBS = (Verb.KEEP, Verb.TAG, Verb.NOTE, Verb.JUDGE, Verb.RULE)


def carry_decisions(data: Dataset, output: Path, source_numbers: IntArray, progress: Progress) -> None:
    """Copy decisions to the journal of `output`, whose rows came from those with these ascending numbers."""
    carried = _decisions_to_carry(data, source_numbers, progress)
    if not carried:
        return
    target = Dataset([str(output)], OpenOptions(workspace=data.options.workspace, author=data.options.author))
    target.load(progress)
    [file_journal] = target.journal.file_journals
    new_steps = []
    for step, decisions in carried.items():
        # The decisions on rows that did not change may have followed them already.
        present = {key for _, key, _ in file_journal.database.keys_of([step.uid])}
        missing = [(key, position, change) for key, position, change in decisions if key not in present]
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


def _decisions_to_carry(
    data: Dataset, source_numbers: IntArray, progress: Progress
) -> dict[Step, list[tuple[int, int, Change]]]:
    """Return, for each step, its decisions with their keys and the positions of their new rows."""
    carried = defaultdict(list)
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
            if is_swap(entry.verb, entry.reason):
                continue
            step = file_journal.history.parts[stored[decision_id].step]
            step = step._replace(followed=step.followed or str(origin.home or origin.name), pending=None)
            number = data.index.number(position)
            first, stop = source_numbers.searchsorted((number, number + 1)).tolist()
            for piece, new_position in enumerate(range(first, stop)):
                key = digest(f"{entry.key} {piece}".encode()) if piece else entry.key
                carried[step].append((key, new_position, Change(0, entry.verb, entry.reason)))
    return carried
