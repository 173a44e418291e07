"""Rates the replies in traces by one signal: users' feedback, and what reviewers made of them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from soup_tui.engine.annotation.reply_pairs import PairUp, RatedReply, StoredReply, by_votes
from soup_tui.engine.annotation.review_outcomes import Corrections, outcome_of
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.formats.message_writing import as_chatml
from soup_tui.engine.traces.events import EDITED_OUTPUT
from soup_tui.engine.traces.thumbs import DOWN, UP

VERDICT = "verdict"
REGENERATION = "regeneration"
USER_EDIT = "user_edit"
SIGNALS = (UP, VERDICT, REGENERATION, USER_EDIT)
_REVIEWER_EDIT = "reviewer_edit"


class CallDetails(NamedTuple):
    """What is kept of a reply's call. `replaces` is the id of the reply that it regenerated.

    `correction` says whose edit the reply is, if it is one.
    """

    id: str | None
    time: str
    user: str | None
    replaces: str | None
    correction: str | None


def _by_regeneration(replies: list[StoredReply]) -> Iterator[tuple[int, int]]:
    """Pair each user's last reply with their earlier ones, unless thumbs or verdicts say otherwise."""
    by_user = defaultdict[str | None, list[StoredReply]](list)
    for reply in replies:
        by_user[reply.details.user].append(reply)
    for user_replies in by_user.values():
        replaced_ids = {reply.details.replaces for reply in user_replies} - {None}
        last = max(
            user_replies,
            key=lambda reply: (reply.details.id not in replaced_ids, reply.details.time, reply.rowid),
        )
        for reply in user_replies:
            time = reply.details.time
            is_earlier = reply.details.id in replaced_ids or not time or time < last.details.time
            votes_agree = (last.verdict or last.thumb) >= 0 and (reply.verdict or reply.thumb) <= 0
            if is_earlier and votes_agree and reply.text != last.text:
                yield last.rowid, reply.rowid


PAIR_UP: dict[str, PairUp | None] = {
    UP: by_votes,
    VERDICT: by_votes,
    REGENERATION: _by_regeneration,
    USER_EDIT: None,
}


class TraceRater:
    """Rates the rows that were parsed from `data`."""

    def __init__(self, data: Dataset, signal: str) -> None:
        self._data = data
        self._signal = signal
        self._corrections = Corrections(data)
        data.journal.refresh()
        self._reviewed = set(
            np.union1d(data.journal.judged, data.journal.positions_in(State.EDITED)).tolist()
        )

    def judged_bad(self) -> IntArray:
        """Return the positions that are out of the curated view only because reviewers found them bad."""
        journal = self._data.journal
        positions = np.intersect1d(journal.judged, journal.dropped).tolist()
        outcomes = ((position, outcome_of(journal.decisions(position))) for position in positions)
        return np.array([position for position, outcome in outcomes if not outcome.is_withdrawn], np.int64)

    def rate(self, number: int, row: Record) -> RatedReply | None:
        """Return the reply of the row that was made from record `number`, or None if it lacks the signal."""
        rated = self._rate(number, row)
        if rated and rated.position in self._reviewed:
            hidden = self._corrections.hidden_context(self._data.row_at(rated.position))
            return rated._replace(hidden=[rated.hidden, hidden]) if hidden else rated
        return rated

    def _rate(self, number: int, row: Record) -> RatedReply | None:
        metadata = row["metadata"]
        user = metadata.get("session") or metadata.get("user")
        replaces = metadata.get("regenerated_from")
        rated = RatedReply(
            position=self._data.index.position(number),
            context={"prompt": row["messages"][:-1]} | ({"tools": row["tools"]} if "tools" in row else {}),
            reply=row["messages"][-1:],
            hidden=metadata.get("context"),
            thumb=0 if self._signal == VERDICT else {UP: 1, DOWN: -1}.get(row["signal"], 0),
            details=CallDetails(
                row["trace_id"], row["time"] or "", user and str(user), replaces and str(replaces), None
            ),
        )
        if rated.position in self._reviewed:
            rated = self._with_review(rated)
        if self._signal == REGENERATION:
            reply = rated.corrected_pair()[0] if rated.original else rated
            return (
                None
                if "choice" in metadata
                else reply._replace(details=reply.details._replace(correction=None))
            )
        if self._signal == USER_EDIT:
            return rated if rated.original else _with_users_edit(rated, row)
        return rated if rated.vote or rated.original else None

    def _with_review(self, rated: RatedReply) -> RatedReply:
        row = self._data.row_at(rated.position)
        rated = rated._replace(
            verdict=outcome_of(self._data.journal.decisions(row.position)).vote_on(row.example)
        )
        original = self._corrections.original_reply(row)
        # A call's reply is only its last turn. If earlier ones were edited, the original had another context.
        if not original or not row.example or original[:-1] != row.example.prompt_and_replies()[1][0][:-1]:
            return rated
        return rated._replace(
            original=as_chatml(original[-1:]), details=rated.details._replace(correction=_REVIEWER_EDIT)
        )

    def signal_of(self, chosen: RatedReply, rejected: RatedReply) -> str:
        """Return what shows that one reply is better than the other."""
        if chosen.position == rejected.position and chosen.details.correction:
            return str(chosen.details.correction)
        return VERDICT if self._signal == UP and (chosen.verdict or rejected.verdict) else self._signal


def _with_users_edit(rated: RatedReply, row: Record) -> RatedReply | None:
    edited = row.get(EDITED_OUTPUT, "")
    if edited.strip() in ("", row["output"].strip()):
        return None
    return rated._replace(
        reply=[{"role": "assistant", "content": edited}],
        original=rated.reply,
        details=rated.details._replace(correction=USER_EDIT),
    )
