"""Pairs better with worse replies. Two replies are paired only if their whole context is the same.

`data from-traces` and `data review-export` share this. The replies wait in a temporary SQLite database.
"""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.reply_checkpoint import digest

_DIGEST_DIGITS = 32


class RatedReply(NamedTuple):
    """A reply in the row at `position`. A user's `thumb` and the reviewers' `verdict` are 1, -1 or 0.

    `context` has the output's columns for all that came before the reply: `prompt`, and perhaps `tools`.
    `hidden` tells apart contexts that only redaction has made the same. If someone corrected the reply,
    `original` is what it was, and the thumb and the verdict are about that. `details` are the caller's own.
    """

    position: int
    context: Record
    reply: list[Record]
    hidden: object = None
    thumb: int = 0
    verdict: int = 0
    original: list[Record] | None = None
    details: Any = None

    @property
    def vote(self) -> int:
        """The verdict or, without one, the thumb."""
        return self.verdict or self.thumb

    def corrected_pair(self) -> "tuple[RatedReply, RatedReply]":
        """Return the correction, which counts as a good reply, and its original."""
        assert self.original is not None
        uncorrected = self._replace(reply=self.original, original=None)
        return self._replace(thumb=0, verdict=1, original=None), uncorrected


class StoredReply(NamedTuple):
    """What pairing needs to know of a reply. `text` is its digest, and `original` is another's `rowid`."""

    rowid: int
    text: str
    thumb: int
    verdict: int
    original: int | None
    details: Any


# Given the replies to one context, yields the rowids of each pair's chosen and rejected reply.
PairUp = Callable[[list[StoredReply]], Iterable[tuple[int, int]]]


def comparable_messages(messages: list[Record]) -> list[Any]:
    """Reduce messages to what is compared for equality, leaving out the random ids of tool calls."""
    return [
        [
            message["role"],
            message["content"],
            message.get("name"),
            [call["function"] for call in message.get("tool_calls", ())],
        ]
        for message in messages
    ]


def by_votes(replies: list[StoredReply]) -> Iterator[tuple[int, int]]:
    """Pair good with bad replies, in the fewest pairs that include every one of them.

    The votes on one text are added up. If any is a verdict, the thumbs on that text do not count.
    """
    judged = {reply.text for reply in replies if reply.verdict}
    net_votes = Counter[str]()
    first_rowid: dict[tuple[str, int], int] = {}
    for reply in replies:
        vote = reply.verdict if reply.text in judged else reply.thumb
        net_votes[reply.text] += vote
        first_rowid.setdefault((reply.text, vote), reply.rowid)
    good = [first_rowid[text, 1] for text, total in net_votes.items() if total > 0]
    bad = [first_rowid[text, -1] for text, total in net_votes.items() if total < 0]
    return islice(zip(cycle(good), cycle(bad), strict=False), max(len(good), len(bad)))


class ReplyPairs:
    """Collects rated replies, and then pairs them."""

    def __init__(self) -> None:
        self._store = sqlite3.connect("")
        self._store.execute("CREATE TABLE replies (context, text, thumb, verdict, original, details)")
        self._store.execute("CREATE TABLE bodies (rated)")

    def add(self, rated: RatedReply) -> None:
        prompt = comparable_messages(rated.context["prompt"])
        context = digest([rated.context | {"prompt": prompt}, rated.hidden])[:_DIGEST_DIGITS]
        if rated.original is None:
            self._insert(context, rated)
            return
        correction, original = rated.corrected_pair()
        # An original is worse than its correction, but may well be as good as other replies, or better.
        if original.vote > 0:
            original = original._replace(thumb=0, verdict=0)
        self._insert(context, correction, self._insert(context, original))

    def _insert(self, context: str, rated: RatedReply, original: int | None = None) -> int | None:
        text = digest(comparable_messages(rated.reply))[:_DIGEST_DIGITS]
        values = context, text, rated.thumb, rated.verdict, original, pickle.dumps(rated.details)
        self._store.execute("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?)", values)
        return self._store.execute("INSERT INTO bodies VALUES (?)", (pickle.dumps(rated),)).lastrowid

    def _load(self, rowid: int) -> RatedReply:
        [(body,)] = self._store.execute("SELECT rated FROM bodies WHERE rowid = ?", (rowid,))
        rated: RatedReply = pickle.loads(body)
        return rated

    def pairs(self, pair_up: PairUp | None = by_votes) -> Iterator[tuple[RatedReply, RatedReply]]:
        """Yield each correction with its original, and the pairs of `pair_up`, as chosen and rejected.

        The same two texts are paired only once in a context.
        """
        by_context = self._store.execute(
            "SELECT min(rowid) OVER (PARTITION BY context) AS first, "
            "rowid, text, thumb, verdict, original, details FROM replies ORDER BY first, rowid"
        )
        for _, group in groupby(by_context, itemgetter(0)):
            replies = [StoredReply._make((*columns, pickle.loads(details))) for _, *columns, details in group]
            texts = {reply.rowid: reply.text for reply in replies}
            corrections = [(reply.rowid, reply.original) for reply in replies if reply.original]
            seen = set()
            for chosen, rejected in [*corrections, *(pair_up(replies) if pair_up else ())]:
                if (texts[chosen], texts[rejected]) not in seen:
                    seen.add((texts[chosen], texts[rejected]))
                    yield self._load(chosen), self._load(rejected)

    def close(self) -> None:
        self._store.close()
