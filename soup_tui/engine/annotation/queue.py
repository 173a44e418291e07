"""Which rows a reviewer is offered."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.curation.dataset_journal import DatasetJournal
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.select import Query, select

# A queue is searched in growing chunks, as the next open row is usually near but the queue may be huge.
_FIRST_CHUNK_SIZE = 16
_CHUNK_GROWTH = 8


def are_open(
    journal: DatasetJournal, positions: IntArray, *, second_opinion: bool = False
) -> NDArray[np.bool_]:
    """Return whether each row awaits this reviewer.

    It does if it is assigned to them, or if nobody has reviewed it or been assigned it. For a
    `second_opinion`, it is enough that they have not reviewed it themselves.
    """
    reviews = journal.reviews
    is_closed = among(positions, reviews.completed(journal.author))
    if not second_opinion:
        is_closed |= among(positions, reviews.reviewed) | among(positions, reviews.reserved)
    is_closed |= among(positions, reviews.dropped_outside_review)
    return ~is_closed | among(positions, reviews.open_assignments(journal.author))


def next_open(data: Dataset, queue: Sequence[int], start: int, *, second_opinion: bool = False) -> int | None:
    """Return the index of the next row in the queue that awaits this reviewer, wrapping around."""
    for first, stop in ((start, len(queue)), (0, min(start, len(queue)))):
        size = _FIRST_CHUNK_SIZE
        while first < stop:
            chunk = queue[first : min(first + size, stop)]
            positions = np.arange(chunk.start, chunk.stop) if isinstance(chunk, range) else np.array(chunk)
            is_open = are_open(data.journal, positions, second_opinion=second_opinion)
            if is_open.any():
                return first + int(is_open.argmax())
            first += size
            size *= _CHUNK_GROWTH
    return None


def queue_positions(data: Dataset, query: Query, progress: Progress) -> IntArray:
    """Return the rows that match a query, in its order. Those that a verdict has dropped are among them."""
    if query.is_everything:
        positions = np.arange(len(data.index))
    else:
        positions = np.array(select(data, query, progress.without_partials(), with_dropped=True), np.int64)
    return positions[~among(positions, data.journal.reviews.dropped_outside_review)]


def other_spelling(journal: DatasetJournal, name: str) -> str | None:
    """Return a name in the journal that differs from this one, which is new, only in letter case."""
    known = {*journal.authors(), *assignees(journal)}
    if name in known:
        return None
    return next((other for other in sorted(known) if other.casefold() == name.casefold()), None)


def assignees(journal: DatasetJournal) -> list[str]:
    """Return the reviewers who have rows assigned to them, done or not."""
    names = (each.reason for each in journal.decisions_with_ids(journal.reviews.first_assignment_ids()))
    return sorted(name for name in names if len(journal.reviews.assigned(name)))
