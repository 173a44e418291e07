"""The review queue that learns from the verdicts as they come in, and reorders the rows ahead."""

import weakref
from array import array
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.core.options import build
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.selection.active.ranking import ReviewOrder, is_open
from soup_tui.screens.background import report
from soup_tui.screens.workbench import Selection, Workbench

if TYPE_CHECKING:
    from soup_tui.engine.selection.active.learner_process import LearnerProcess

# The label of the queue's selection, and the name of its background work.
LEARNING = "learning queue"
_NOTE_SECONDS = 8


class LearningQueue:
    """Keeps the rows after the cursor in the order of a classifier, which is refitted after each verdict."""

    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        self._process: LearnerProcess | None = None
        self._selection: Selection | None = None
        self._has_unseen_verdicts = False

    def start(self, **options: object) -> None:
        """Prepare the queue in the background, and then select it. The keywords are `LearningOptions`."""
        from soup_tui.engine.selection.active.learner_process import LearnerProcess
        from soup_tui.engine.selection.active.options import LearningOptions

        bench = self._bench
        learning = build(LearningOptions, options)
        self.close()
        process = self._process = LearnerProcess()
        # A queue that is replaced, or whose screen goes, must not leave its process behind.
        weakref.finalize(self, process.close)
        data = bench.data
        selection_before = bench.selection

        def prepare(progress: Progress) -> ReviewOrder:
            try:
                progress.update(f"preparing the {LEARNING}", 0, 1)
                return process.prepare(data, learning, progress)
            except Exception:
                # A cancelled worker gets no callback in which to do this.
                process.close()
                raise

        def select(order: ReviewOrder) -> None:
            if bench.selection is not selection_before:  # The user has chosen other rows meanwhile.
                self.close()
                return
            # The row on screen stays there, or a key that was meant for it could judge another.
            on_screen = np.array([bench.row.position] if bench.row else [], np.int64)
            positions = np.concatenate([on_screen, order.positions[~np.isin(order.positions, on_screen)]])
            positions = positions[is_open(data, positions)]
            self._selection = Selection(LEARNING, array("q", positions.tobytes()))
            bench.select(self._selection)
            bench.app.notify(" ".join(order.notes), timeout=_NOTE_SECONDS)
            if self._has_unseen_verdicts:
                self.after_verdict()

        bench.background.start(LEARNING, prepare, select)

    def after_verdict(self) -> None:
        """Have the rows ahead reordered soon. The verdicts given during one fit share the next."""
        bench = self._bench
        process = self._process
        if not process:
            return
        if LEARNING in bench.background:
            self._has_unseen_verdicts = True
        elif not self._selection or bench.selection is not self._selection:
            self.close()
        else:
            self._has_unseen_verdicts = False
            bench.background.start(LEARNING, lambda _: process.refit(), self._refitted, failed=self._failed)

    def close(self) -> None:
        """Stop learning, and end the learner's process. The rows stay in their order."""
        self._bench.background.cancel(LEARNING)
        if self._process:
            self._process.close()
        self._process = None
        self._selection = None

    def _refitted(self, order: ReviewOrder) -> None:
        if self._selection and self._bench.selection is self._selection:
            self._reorder(self._selection, order)
        if self._has_unseen_verdicts:
            self.after_verdict()

    def _failed(self, error: Exception) -> None:
        # Once is enough, as every later verdict would fail in the same way.
        self.close()
        report(self._bench.app, error)

    def _reorder(self, queue: Selection, order: ReviewOrder) -> None:
        """Sort the open rows after the cursor, and take out those that others have judged meanwhile."""
        bench = self._bench
        journal = bench.data.journal
        start = bench.cursor + 1
        ahead = np.array(queue.positions[start:], np.int64)
        # After going back, the reviewer has their own verdicts ahead of them. Those rows keep their places.
        is_own = np.isin(ahead, journal.reviews.completed(journal.author))
        is_kept = is_own | is_open(bench.data, ahead)
        ahead = ahead[is_kept]
        is_movable = ~is_own[is_kept]
        ahead[is_movable] = order.positions[np.isin(order.positions, ahead[is_movable])]
        queue.positions = queue.positions[:start] + array("q", ahead.tobytes())
        if not is_kept.all():
            bench.changed()
