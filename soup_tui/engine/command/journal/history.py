"""`data history`: list the steps that made a dataset, and those in its journal."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec
import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import SHEET_VERBS
from soup_tui.engine.core.files import JOURNAL_FOLDER
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.dataset_journal import Action
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.history.changes import general_reason, short_text
from soup_tui.engine.data.history.snapshot import file_provenance
from soup_tui.engine.data.history.store import copy_provenance_beside
from soup_tui.engine.data.opinions import is_hidden, visible_actions

_MAX_REASONS = 3


@dataclass(frozen=True, kw_only=True)
class HistoryOptions:
    last: int = option("How many of the latest steps to show.", 50, short="-n", minimum=1)
    portable: bool = option("Also store it in .soup-tui/ beside the file, to move with its folder.", False)


@dataclass(frozen=True)
class NumberedActions:
    """Journal steps to display, each with the number by which it can be undone."""

    actions: list[tuple[int, Action]]


@dataclass(frozen=True, kw_only=True)
class HistoryResult(Result):
    steps: list[dict[str, object]] = field(repr=False)
    provenance: Provenance = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {
            "steps": self.steps,
            "provenance": msgspec.json.decode(msgspec.json.encode(self.provenance)),
        }


def _reasons(action: Action) -> list[str]:
    """Return the commonest reasons that a step gives for its decisions."""
    counts: Counter[str] = Counter()
    for file_journal in action.file_journals:
        decisions = file_journal.decisions
        ids = decisions["id"][np.isin(decisions["step"], file_journal.history.ids_of(action.step.uid))]
        for _, verb, reason, rows in file_journal.database.count_reasons(ids.tolist()):
            if verb not in SHEET_VERBS:
                counts[general_reason(reason)] += rows
    return [reason for reason, _ in counts.most_common(_MAX_REASONS) if reason]


def _with_reasons(action: Action) -> Action:
    listed = "; ".join(short_text(reason) for reason in _reasons(action) if reason not in action.label)
    return action._replace(step=action.step._replace(label=f"{action.label}: {listed}")) if listed else action


@Operation
def history(data: Dataset, options: HistoryOptions, progress: Progress) -> HistoryResult:
    """A file that soup-tui wrote also shows its sources, and every step since. To undo a step of the
    journal, give its number to `data undo`.
    """
    data.journal.refresh(progress)
    actions = list(enumerate(visible_actions(data.journal), 1))
    shown = actions[-options.last :]
    provenance = file_provenance(data)
    exhibits: list[object] = [provenance] if provenance.steps else []
    if shown:
        explained = [
            (number, action if is_hidden(data.journal, action) else _with_reasons(action))
            for number, action in shown
        ]
        exhibits.append(NumberedActions(explained))
    summary = f"The journal has {count(len(actions), 'step')}."
    if provenance.steps:
        made = f"It was made in {count(len(provenance.steps), 'step')}."
        summary = f"{made} {summary}" if actions else made
    if options.portable and sum(map(copy_provenance_beside, data.files)):
        summary += f" How it was made is now in {JOURNAL_FOLDER}/ beside it."
    return HistoryResult(
        rows=len(data.journal.decided),
        summary=summary,
        exhibits=exhibits,
        provenance=provenance,
        steps=[
            {
                "step": number,
                "label": action.label,
                "author": action.author,
                "time": action.time,
                "undone": action.undone,
            }
            for number, action in shown
        ],
    )
