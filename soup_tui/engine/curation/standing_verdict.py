"""The one rule for which of a row's verdicts stands."""

from collections.abc import Hashable, Iterable
from typing import Final

from soup_tui.engine.core.decision import VERDICT_VERBS, Decision, Verb, comparable_verdict, verdict_in

DISPUTED: Final = "disputed"


class Verdicts:
    """Collects a row's verdicts, oldest first. Authors and verdicts may be texts, or codes for them.

    Reviewers must agree, or the row is disputed until a ruling. A known answer overrules them. A model's
    accepted suggestion counts only while no person has given a verdict.
    """

    def __init__(self) -> None:
        self._by_reviewer: dict[Hashable, Hashable] = {}
        self._known: Hashable = None
        self._accepted: Hashable = None

    def add(self, verb: Verb, author: Hashable, verdict: Hashable) -> None:
        if verb is Verb.ACCEPT:
            self._accepted = verdict
        elif verb is Verb.GOLD:
            self._known = verdict
        elif verb is Verb.RULE:
            self._by_reviewer = {author: verdict}
            self._known = None
        else:
            self._by_reviewer[author] = verdict

    @property
    def standing(self) -> Hashable:
        """The verdict that stands, DISPUTED, or None if there is none."""
        given = set(self._by_reviewer.values())
        if not given:
            return self._accepted or None
        if self._known:
            return self._known
        return given.pop() if len(given) == 1 else DISPUTED


def verdict_of(decisions: Iterable[Decision]) -> str | None:
    """Return the verdict that stands on a row, DISPUTED if its reviewers disagree, or None."""
    verdicts = Verdicts()
    # Rankings agree if they have the same winner, and the latest of them is reported whole.
    in_full: dict[Hashable, str] = {DISPUTED: DISPUTED}
    for verb, reason, author, _ in decisions:
        if verb in VERDICT_VERBS and (verdict := verdict_in(verb, reason)):
            verdicts.add(verb, author, comparable_verdict(verdict))
            in_full[comparable_verdict(verdict)] = verdict
    return in_full.get(verdicts.standing)
