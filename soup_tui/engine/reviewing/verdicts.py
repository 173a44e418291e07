"""A reviewer's view of a row, and what they can say of it."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from soup_tui.engine.curation.decision import Change, Proposal, State, Verb, Verdict, ranking_of
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.example import Example, Kind
from soup_tui.engine.data.row import Row
from soup_tui.engine.errors import InputError

_PAIR_VERDICTS = (Verdict.AGREE, Verdict.SWAP, Verdict.TIE, Verdict.BOTH_BAD)


def as_in_source(row: Row) -> Example | None:
    """With its edits, but in the file's own order, which is what every verdict refers to."""
    if (example := row.example) is None or State.SWAPPED not in row.state:
        return example
    label = None if example.label is None else not example.label
    return replace(example, chosen=example.rejected, rejected=example.chosen, label=label)


def propose_verdict(row: Row, verdict: str, *, settles: bool = False) -> Proposal:
    """A verdict that `settles` outranks the earlier ones."""
    example = as_in_source(row)
    kind, allowed = example.kind if example else None, list[str]((Verdict.GOOD, Verdict.BAD))
    if kind is Kind.PREFERENCE:
        allowed = list(_PAIR_VERDICTS)
    elif (
        example and kind is Kind.LABELLED
    ):  # Such a row is as useful bad as good, so long as its label is right.
        if verdict in allowed:
            verdict = Verdict.AGREE if (verdict == Verdict.GOOD) == example.label else Verdict.SWAP
        allowed = [Verdict.AGREE, Verdict.SWAP]
    elif example and kind is Kind.CANDIDATES:
        ranking = ranking_of(verdict)
        is_ranking = ranking and len(set(ranking)) == len(ranking) and max(ranking) < len(example.chosen)
        allowed = [Verdict.BAD, verdict if is_ranking else "rank 2>1"]
    if verdict not in allowed:
        raise InputError(f"A verdict on row {row.number:,} is one of: {', '.join(allowed)}.")
    change = Change(row.number, Verb.RULE if settles else Verb.JUDGE, verdict)
    return Proposal(f"{'settle' if settles else 'judge'} row {row.number:,}: {verdict}", [change])


def next_open(data: Dataset, queue: Sequence[int], start: int) -> int | None:
    """The next place in the queue that waits for this reviewer, going round to its start if need be.

    Rows that were dropped outside review are passed over. Those that another reviewer dropped are not.
    """
    ledger = data.curation.ledger
    mine = ledger.verdicts(data.curation.author)[0]
    for first, last in ((start, len(queue)), (0, min(start, len(queue)))):
        size = 16
        while first < last:
            ahead = np.array(queue[first : min(first + size, last)])
            is_closed = among(ahead, mine) | among(ahead, ledger.dropped) & ~among(ahead, ledger.judged)
            if not is_closed.all():
                return first + int(is_closed.argmin())
            first, size = first + size, size * 8
    return None


def among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.append(ascending, -1)[ascending.searchsorted(values)] == values  # type: ignore[no-any-return]


class Agreement(NamedTuple):
    """Of two reviewers, on the rows that both have judged.

    `kappa` is Cohen's, and None where it is undefined.
    """

    first: str
    second: str
    rows: int
    share: float
    kappa: float | None


def reviewers(data: Dataset) -> dict[str, int]:
    data.curation.refresh()
    authors = {step.author for book in data.curation.books for step in book.history.steps.values()}
    return {
        author: rows for author in sorted(authors) if (rows := len(data.curation.ledger.verdicts(author)[0]))
    }


def agreements(data: Dataset) -> list[Agreement]:
    found, verdicts = [], {author: data.curation.ledger.verdicts(author) for author in reviewers(data)}
    for (first, (rows, said)), (second, (other_rows, other_said)) in combinations(verdicts.items(), 2):
        _, here, there = np.intersect1d(rows, other_rows, return_indices=True)
        if len(here):
            mine, theirs = said[here], other_said[there]
            share = float((mine == theirs).mean())
            by_chance = float(
                sum((mine == each).mean() * (theirs == each).mean() for each in np.unique(mine))
            )
            found.append(
                Agreement(
                    first,
                    second,
                    len(here),
                    share,
                    (share - by_chance) / (1 - by_chance) if by_chance < 1 else None,
                )
            )
    return found
