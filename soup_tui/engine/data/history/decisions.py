"""Describes the decisions in force on a dataset as steps of its provenance."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.answer_sheet import read_sheet
from soup_tui.engine.core.decision import ASSIGNMENT_VERBS, FLAG_VERBS, MATCHED_PREFIX, Step, Verb
from soup_tui.engine.core.progress import SILENT
from soup_tui.engine.core.provenance import DataStep
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.file_journal import FileJournal
from soup_tui.engine.curation.row_states import VERB_CODES, DecisionArray, IntArray
from soup_tui.engine.data.history.changes import as_settings, summarized
from soup_tui.engine.storage.origins import fingerprint

_Counts = Counter[tuple[Verb, str]]
_VERDICTS = (Verb.JUDGE, Verb.RULE, Verb.ACCEPT)
_REWRITES = (Verb.EDIT, Verb.SWAP)
_WITHOUT_EFFECT = (
    Verb.DISMISS_UNMATCHED,
    Verb.ANSWER,
    Verb.GOLD,
    Verb.SUGGEST,
    *ASSIGNMENT_VERBS,
    *FLAG_VERBS,
)
_FILTER_ON_PLACE = re.compile(
    r"""\b_?(?:row|file)"? ?(?:[<>=!%]|(?:not )?(?:in ?\(|between \d|i?like '))""", re.IGNORECASE
)
_BY_HAND = "decide"
# These repeat what the step's changes say.
_IMPLIED_OPTIONS = ("apply", "verb", "reason")
# Logins that are ordinary words, and name nobody.
_GENERIC_AUTHORS = ("root", "user", "admin", "test", "data", "model", "system", "assistant", "soup-tui")


@dataclass
class _Group:
    """One journal step, or several in a row that were made by hand on the same files."""

    steps: list[Step] = field(default_factory=list)
    counts: _Counts = field(default_factory=Counter)
    dropped_by_file: Counter[int] = field(default_factory=Counter)

    def continues_with(self, step: Step, files: Collection[int]) -> bool:
        return not step.repeat and not self.steps[-1].repeat and set(files) == set(self.dropped_by_file)


class DecisionStep(NamedTuple):
    """A step without its inputs and rows, and how many rows it dropped of each file that it touched."""

    step: DataStep
    dropped_by_file: Counter[int]


def decision_steps(journal: DatasetJournal) -> list[DecisionStep]:
    """Return the journal's steps that have an effect, oldest first."""
    actions = journal.actions()
    counts: defaultdict[str, _Counts] = defaultdict(Counter)
    dropped: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for file_journal in journal.file_journals:
        for uid, verb, reason, rows in _effects(file_journal, journal.dropped):
            counts[uid][verb, reason] += rows
            dropped[uid][file_journal.index] += rows if verb is Verb.DROP else 0
    groups: list[_Group] = []
    with_effect = (action.step for action in actions if action.step.uid in counts)
    for step in (_with_filter(each, counts[each.uid]) for each in with_effect):
        if not groups or not groups[-1].continues_with(step, dropped[step.uid]):
            groups.append(_Group())
        groups[-1].steps.append(step)
        groups[-1].counts.update(counts[step.uid])
        groups[-1].dropped_by_file.update(dropped[step.uid])
    authors = [author for author in journal.authors() if author.lower() not in _GENERIC_AUTHORS]
    return [DecisionStep(_as_data_step(group, authors), group.dropped_by_file) for group in groups]


def _with_filter(step: Step, counts: _Counts) -> Step:
    """Give a step back its filter on row numbers or file names, which the journal has only as a reason."""
    (_, reason), *others = counts
    where = reason.removeprefix(MATCHED_PREFIX)
    if step.repeat or others or where == reason or not _FILTER_ON_PLACE.search(where):
        return step
    return step._replace(repeat=json.dumps([_BY_HAND, {"where": where}]))


def _effects(file_journal: FileJournal, dropped: IntArray) -> Iterator[tuple[str, Verb, str, int]]:
    """Yield how many rows each step has decided on, by verb and reason.

    A dropped row counts once, for the decision that dropped it, so that the drops add up to the missing rows.
    """
    if not len(file_journal.decisions):
        return
    decisions = file_journal.in_force()
    decisions = decisions[(decisions["position"] >= 0) & ~_has_verb(decisions, *_WITHOUT_EFFECT)]
    decisions = decisions[np.lexsort((decisions["tie"], decisions["time"]))]
    is_dropped = np.isin(decisions["position"] + file_journal.rows.start(SILENT), dropped)
    is_drop = _has_verb(decisions, Verb.DROP)
    # The first drop of a row, or else the last verdict on it.
    verdicts = decisions[is_dropped & _has_verb(decisions, *_VERDICTS) & (decisions["verdict"] != 0)]
    causes = np.concatenate([decisions[is_dropped & is_drop], verdicts[::-1]])
    causes = causes[np.unique(causes["position"], return_index=True)[1]]

    parts = file_journal.history.parts
    for part, verb, reason, rows in file_journal.database.count_reasons(causes["id"].tolist()):
        yield parts[part].uid, Verb.DROP, _drop_reason(verb, reason), rows
    # Restoring a row only takes back its drop.
    is_restoration = _has_verb(decisions, Verb.KEEP) & np.isin(
        decisions["position"], decisions["position"][is_drop]
    )
    others = decisions[~is_dropped & ~is_drop & ~is_restoration]
    for part, verb, reason, rows in file_journal.database.count_reasons(others["id"].tolist()):
        # A decision that followed its row from another file counts only if it changes this one.
        if not parts[part].followed or verb in _REWRITES:
            yield parts[part].uid, verb, _public_reason(verb, reason), rows
    for part, edit in file_journal.bulk_edits_in_force(SILENT).items():
        if rows := int((~np.isin(edit.positions + file_journal.rows.start(SILENT), dropped)).sum()):
            yield parts[part].uid, Verb.EDIT, file_journal.database.decision(edit.block_ids[0]).reason, rows


def _drop_reason(verb: Verb, reason: str) -> str:
    if verb is Verb.ACCEPT:
        suggestion = read_sheet(reason)
        return f"judged {suggestion.verdict} by the model {suggestion.model}"
    return f"judged {reason}" if verb in _VERDICTS else reason


def _public_reason(verb: Verb, reason: str) -> str:
    if verb is Verb.ACCEPT:
        return read_sheet(reason).model
    return "" if verb is Verb.NOTE else reason


def _has_verb(decisions: DecisionArray, *verbs: Verb) -> NDArray[np.bool_]:
    return np.isin(decisions["verb"], [VERB_CODES[verb] for verb in verbs])


def _as_data_step(group: _Group, authors: list[str]) -> DataStep:
    last = group.steps[-1]
    operation, values = json.loads(last.repeat) if last.repeat else (_BY_HAND, {})
    counts = group.counts
    if authors:
        any_author = re.compile(rf"(?<![\w@.])(?:{'|'.join(map(re.escape, authors))})(?![\w@]|\.\w)", re.I)
        counts = Counter()
        for (verb, reason), rows in group.counts.items():
            counts[verb, any_author.sub("[NAME]", reason)] += rows
    changes = summarized(counts)
    return DataStep(
        id=fingerprint([step.uid for step in group.steps], changes),
        operation=operation.replace("_", "-"),
        time=last.time,
        settings=as_settings({name: value for name, value in values.items() if name not in _IMPLIED_OPTIONS}),
        changes=changes,
    )
