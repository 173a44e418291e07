"""Keeps other people's opinions of a row from a reviewer until they have given their own."""

from collections.abc import Sequence

from msgspec.structs import replace

from soup_tui.engine.core.answer_sheet import read_sheet
from soup_tui.engine.core.decision import Decision, Verb
from soup_tui.engine.curation.dataset_journal import Action, DatasetJournal
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example
from soup_tui.engine.formats.fields import plain_name

# Every reviewer has to judge the row as it now is, so an edit is no secret.
_SHOWN_TO_ALL = (Verb.EDIT, Verb.SUGGEST)
_HIDDEN_LABEL = "(hidden until your rows are done)"


def is_assigned_and_open(journal: DatasetJournal, position: int) -> bool:
    return bool(among([position], journal.reviews.open_assignments(journal.author))[0])


def without_opinions(decisions: Sequence[Decision], reviewer: str) -> list[Decision]:
    """Leave out what would sway a reviewer: other people's verdicts, answers, tags, notes and keeps."""
    return [each for each in decisions if each.author == reviewer or each.verb in _SHOWN_TO_ALL]


def visible_decisions(journal: DatasetJournal, position: int) -> list[Decision]:
    """Return a row's decisions, without other people's opinions while this user has yet to review it."""
    decisions = [
        each
        for each in journal.decisions(position)
        if each.verb is not Verb.GOLD or each.author == journal.author
    ]
    return (
        without_opinions(decisions, journal.author) if is_assigned_and_open(journal, position) else decisions
    )


def visible_actions(journal: DatasetJournal) -> list[Action]:
    """Return the history. While this user has rows to review, it does not say what other people did."""
    actions = journal.actions()
    return [
        action._replace(step=action.step._replace(label=_HIDDEN_LABEL))
        if is_hidden(journal, action)
        else action
        for action in actions
    ]


def is_hidden(journal: DatasetJournal, action: Action) -> bool:
    return action.author != journal.author and bool(len(journal.reviews.open_assignments(journal.author)))


def without_known_answers(journal: DatasetJournal, row: Row, example: Example) -> Example:
    """Return a row's example without the fields that hold known answers, on any row."""
    _, ids, times = journal.reviews.gold.tolist()
    # The rows of one step share their fields.
    one_per_step = dict(zip(times, ids, strict=True))
    decisions = journal.decisions_with_ids(list(one_per_step.values()))
    names = {name for decision in decisions for name in read_sheet(decision.reason).fields}
    hidden = {plain_name(part) for name in names for part in (name, name.partition(".")[0])}
    if not hidden:
        return example
    extra = {name: value for name, value in example.extra.items() if plain_name(name) not in hidden}
    # A field that is not among the extra ones has been read as the row's label, score or reference.
    if any(plain_name(name) in hidden and name not in example.extra for name in row.record or ()):
        return replace(example, extra=extra, label=None, score=None, reference=None)
    return replace(example, extra=extra)
