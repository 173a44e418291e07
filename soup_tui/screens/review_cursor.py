"""A reviewer's place in the queue: where they resume, which row comes next, and how far they have got."""

from array import array
from enum import StrEnum

import numpy as np

from soup_tui.engine.annotation.queue import are_open, next_open, other_spelling
from soup_tui.engine.core.decision import State
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.opinions import is_assigned_and_open
from soup_tui.screens.workbench import Selection, Workbench

# A skip looks this far for a row that is not someone else's.
_MAX_SKIPPED_ROWS = 100_000
# A selection may have its most important rows first, so two reviewers there stay near each other.
_MAX_STRIDE_IN_SELECTION = 20


class Queue(StrEnum):
    """The queues that have rules of their own. Each is the label of its selection."""

    ASSIGNED = "assigned to you"
    SECOND_OPINION = "second opinions"
    DISAGREEMENTS = "disagreements"
    ANSWERS_DIFFER = "answers that differ"
    MODEL_DIFFERS = "where the model differs"

    def of(self, positions: IntArray) -> Selection:
        return Selection(self.value, array("q", positions.astype(np.int64).tobytes()))


class ReviewCursor:
    """Moves the workbench's cursor for the Review screen. `second_opinion` opens others' rows too."""

    def __init__(self, bench: Workbench, *, second_opinion: bool) -> None:
        self._bench = bench
        self._second_opinion = second_opinion
        # The dataset and the selection in which the reviewer has been taken to their next row.
        self._resumed: tuple[object, object] = (bench.data, bench.selection) if bench.cursor else (None, None)
        # Where the cursor was, and how many assignments were open, when no open row was left.
        self._end: tuple[int, int] | None = None
        self._sorted_key = (0, 0)
        self._sorted_positions = np.empty(0, np.int64)

    def is_in(self, *queues: Queue) -> bool:
        return self._bench.selection is not None and self._bench.selection.label in queues

    @property
    def settles(self) -> bool:
        """Whether a verdict here overrides the earlier ones."""
        return self.is_in(Queue.DISAGREEMENTS, Queue.MODEL_DIFFERS)

    @property
    def is_rereading(self) -> bool:
        """Whether the queue is of reviewed rows, which are gone through in order with all opinions shown."""
        return self.settles or self.is_in(Queue.ANSWERS_DIFFER)

    @property
    def is_finished(self) -> bool:
        return self._end is not None

    @property
    def _open_assignments(self) -> int:
        journal = self._bench.data.journal
        return len(journal.reviews.open_assignments(journal.author))

    @property
    def _wants_second_opinion(self) -> bool:
        return self._second_opinion or self.is_in(Queue.SECOND_OPINION)

    def awaits_reviewer(self, position: int) -> bool:
        """Whether this reviewer has yet to give their own opinion of a row."""
        journal = self._bench.data.journal
        if is_assigned_and_open(journal, position):
            return True
        return not self.is_rereading and not among([position], journal.reviews.completed(journal.author))[0]

    def sync(self) -> None:
        """Resume in a queue that is new, once it is whole and the journal has been read."""
        bench = self._bench
        if self._end and self._end[0] != bench.cursor:
            self._end = None
        is_whole = bench.selection.is_whole if bench.selection else bench.data.index.is_complete
        if not is_whole or "journal" in bench.background:
            return
        data, selection = self._resumed
        has_new_work = self._end is not None and self._open_assignments > self._end[1]
        if has_new_work or (data is not bench.data and bench.selection is None):
            self._select_assigned()
        if has_new_work or data is not bench.data or selection is not bench.selection:
            self._resume()

    def _select_assigned(self) -> None:
        bench = self._bench
        author = bench.data.journal.author
        if known := other_spelling(bench.data.journal, author):
            bench.app.notify(
                f"You are {author}, who counts as another person than {known}. "
                f"If that is you, start with --author {known}.",
                severity="warning",
            )
        if self._open_assignments:
            bench.selection = Queue.ASSIGNED.of(bench.data.journal.reviews.assigned(author))
            bench.cursor = 0

    def _resume(self) -> None:
        bench = self._bench
        journal = bench.data.journal
        start = bench.cursor
        completed, times = journal.reviews.completions(journal.author)
        if start == 0 and len(completed) and bench.selection is None:
            start = int(completed[times.argmax()]) + 1
        self._go_from(0 if self.is_rereading else start)

    def _go_from(self, start: int) -> None:
        bench = self._bench
        self.stay()
        if self.is_rereading:
            following = start if start < len(bench.positions) else None
        else:
            following = next_open(
                bench.data, bench.positions, start, second_opinion=self._wants_second_opinion
            )
        if following is None:
            self._end = bench.cursor, self._open_assignments
        else:
            bench.cursor = following

    def stay(self) -> None:
        """Show the row at the cursor, even if it is not open."""
        self._resumed = self._bench.data, self._bench.selection
        self._end = None

    def advance(self, *, has_collided: bool) -> None:
        """Go to the next open row. Someone who met another reviewer on the last goes away from them."""
        bench = self._bench
        stride = 1
        if has_collided:
            half_of_rest = max(len(bench.positions) - bench.cursor, 2) // 2
            stride = min(half_of_rest, _MAX_STRIDE_IN_SELECTION) if bench.selection else half_of_rest
        self._go_from(bench.cursor + stride)

    def step(self, direction: int) -> None:
        """Go one row on or back, past the rows that are only someone else's unless there are no others."""
        bench = self._bench
        was_finished = self.is_finished
        self.stay()
        if was_finished:
            bench.changed()
            return
        stop = min(max(bench.cursor + direction * _MAX_SKIPPED_ROWS, -1), len(bench.positions))
        indexes = np.arange(bench.cursor + direction, stop, direction)
        positions = np.array(bench.selection.positions, np.int64)[indexes] if bench.selection else indexes
        journal = bench.data.journal
        is_own = are_open(journal, positions, second_opinion=self._wants_second_opinion)
        is_own |= among(positions, journal.reviews.completed(journal.author)) | self.is_rereading
        bench.move(int(indexes[is_own.argmax()]) if len(indexes) else bench.cursor)

    def progress(self) -> str:
        """Return how much of the queue is done, such as "4 of 60 reviewed"."""
        bench = self._bench
        journal = bench.data.journal
        total = len(bench.positions)
        if self.is_in(Queue.DISAGREEMENTS):
            return f"{total - self._count(journal.positions_in(State.DISPUTED)):,} of {total:,} settled"
        if self.is_rereading:
            return f"{min(bench.cursor + 1, total):,} of {total:,}"
        if self.is_in(Queue.ASSIGNED):
            done = total - self._count(journal.reviews.open_assignments(journal.author))
        elif self._wants_second_opinion:
            done = self._count(journal.reviews.completed(journal.author))
        else:
            done = self._count(journal.reviewed)
        return f"{done:,} of {total:,} reviewed"

    def _count(self, positions: IntArray) -> int:
        """Count those of the positions that are in the queue."""
        selection = self._bench.selection
        if selection is None:
            return len(positions)
        key = id(selection), len(selection.positions)
        if key != self._sorted_key:
            self._sorted_key = key
            self._sorted_positions = np.sort(np.array(selection.positions, np.int64))
        return int(among(positions, self._sorted_positions).sum())
