"""Keeps other people's opinions of a row from a reviewer until they have given their own."""

from collections.abc import Sequence

from soup_tui.engine.core.decision import Decision, Verb
from soup_tui.engine.curation.dataset_journal import Action, DatasetJournal
from soup_tui.engine.curation.review_index import among

# Every reviewer has to judge the row as it now is, so an edit is no secret.
_SHOWN_TO_ALL = (Verb.EDIT, Verb.SUGGEST)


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
    if not len(journal.reviews.open_assignments(journal.author)):
        return actions
    return [
        action
        if action.author == journal.author
        else action._replace(step=action.step._replace(label="(hidden until your rows are done)"))
        for action in actions
    ]
