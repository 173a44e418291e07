"""What a row's review amounts to for training: its verdict, and the reply that a person corrected."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from soup_tui.engine.core.decision import Decision, State, Verb, Verdict
from soup_tui.engine.core.records import encode
from soup_tui.engine.curation.edits import taken_out
from soup_tui.engine.curation.identity import texts_digest, turn_content
from soup_tui.engine.curation.standing_verdict import DISPUTED, verdict_of
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import is_edit_by_hand
from soup_tui.engine.data.row import Row, decode_or_none
from soup_tui.engine.formats.example import Example, Turns
from soup_tui.engine.formats.message_writing import as_chatml
from soup_tui.engine.privacy.redaction import without

_VOTES: dict[str | None, int] = {Verdict.GOOD: 1, Verdict.BAD: -1}


class Outcome(NamedTuple):
    """A row's standing verdict, who gave verdicts on it, and whether someone dropped it outside review."""

    verdict: str | None
    reviewers: list[str]
    is_dropped: bool

    @property
    def is_withdrawn(self) -> bool:
        """Whether the row gives nothing to train on, whatever its verdicts say."""
        return self.is_dropped or self.verdict == DISPUTED

    def vote_on(self, example: Example | None) -> int:
        """Return 1 if a single reply was judged good, -1 if it was judged bad, and otherwise 0."""
        if self.verdict and example and example.label is not None:
            # The curated row has the label that the verdict gave it.
            return 1 if example.label else -1
        return _VOTES.get(self.verdict, 0)


def outcome_of(decisions: Sequence[Decision]) -> Outcome:
    drops_and_keeps = [decision.verb for decision in decisions if decision.verb in (Verb.DROP, Verb.KEEP)]
    return Outcome(
        verdict_of(decisions),
        sorted({decision.author for decision in decisions if decision.verb in (Verb.JUDGE, Verb.RULE)}),
        drops_and_keeps[-1:] == [Verb.DROP],
    )


class Corrections:
    """Finds the replies that people have corrected by hand.

    A redaction, a cleaning or a transform changes a reply too, but shows no preference.
    """

    def __init__(self, data: Dataset) -> None:
        self._data = data

    @cached_property
    def _times_of_hand_edits(self) -> set[float]:
        actions = self._data.journal.actions()
        return {action.time for action in actions if is_edit_by_hand(action.step)}

    def _is_by_hand(self, edit: Decision) -> bool:
        # Operations always give a reason. An edit that was relinked or imported is in another step.
        return not edit.reason or edit.time in self._times_of_hand_edits

    def _versions(self, row: Row) -> list[Example | None]:
        """Return the row before its edits and after each one, without the personal data that it has lost."""
        journal = self._data.journal
        source, *edited = journal.edits.earlier_records(
            row.position, self._data.index.raw_record(row.position)
        )
        # Patches are listed last, though they come before any ordinary edit.
        ordinary = len(edited) - len(list(journal.patched.on_row(row.position)))
        versions = []
        for raw in (source, *edited[ordinary:], *edited[:ordinary]):
            record = without(decode_or_none(raw), taken_out(raw, row.raw))
            versions.append(row.with_record(record).example if record else None)
        return versions

    def original_reply(self, row: Row) -> Turns | None:
        """Return the reply that a person has replaced with a better one, or None if there is none."""
        if State.EDITED not in row.state or row.example is None:
            return None
        decisions = self._data.journal.decisions(row.position)
        edits = [decision for decision in decisions if decision.verb is Verb.EDIT]
        if len(row.example.prompt_and_replies()[1]) != 1 or not any(map(self._is_by_hand, edits)):
            return None
        original = None
        corrected_at = 0.0
        for edit, (before, after) in zip(edits, pairwise(self._versions(row)), strict=True):
            changes_reply = before and after and _words(_reply(before)) != _words(_reply(after))
            if not before or not after:
                original = None
            elif not self._is_by_hand(edit):
                # The original would bring back whatever this took out of the correction.
                original = None if changes_reply else original
            elif _words(before.prompt_and_replies()[0]) != _words(after.prompt_and_replies()[0]):
                original = None  # It answered another prompt.
            elif changes_reply:
                original = original or _reply(before)
                corrected_at = edit.time
        if not original or _words(original) == _words(_reply(row.example)):
            return None
        # A bad verdict from before the correction is about the original. A later one rejects both.
        later = outcome_of([decision for decision in decisions if decision.time > corrected_at])
        is_bad = outcome_of(decisions).vote_on(row.example) < 0
        return None if is_bad and (later.verdict or row.example.label is False) else original

    def hidden_context(self, row: Row) -> list[str]:
        """Return the personal data that edits have taken out of what came before a row's last turn."""
        if State.EDITED not in row.state:
            return []
        source = self._data.index.raw_record(row.position)
        example = Row(row.position, row.number, source, row.reader).example
        context = encode({"": as_chatml(example.turns[:-1])}).decode(errors="replace") if example else ""
        return sorted(value for value in taken_out(source, row.raw) if value in context)


def _reply(example: Example) -> Turns:
    return example.prompt_and_replies()[1][0]


def _words(turns: Turns) -> int:
    """Return a digest of these turns that ignores white space."""
    return texts_digest(map(turn_content, turns))
