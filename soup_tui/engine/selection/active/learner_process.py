"""A Learner in a child process, where fitting it cannot hold up the keys of the app."""

import os
from typing import TYPE_CHECKING

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.runtime.child_process import Child
from soup_tui.engine.selection.active.options import LearningOptions
from soup_tui.engine.selection.active.ranking import ReviewOrder

if TYPE_CHECKING:
    from soup_tui.engine.selection.active.learner import Learner

# On a machine with few cores, the app comes first.
_NICENESS = 5
# The learner of this process, if it is the child.
_learner: "Learner"


class LearnerProcess(Child):
    """Keeps a pool's features between fits. It reads the labels from the journal on disk."""

    def prepare(self, data: Dataset, options: LearningOptions, progress: Progress) -> ReviewOrder:
        """Embed the pool, and return its first order."""
        return self.call(_prepare, data, options, progress=progress)

    def refit(self) -> ReviewOrder:
        return self.call(_refit)


def _prepare(data: Dataset, options: LearningOptions, progress: Progress) -> ReviewOrder:
    from soup_tui.engine.selection.active.learner import Learner

    global _learner
    os.nice(_NICENESS)
    _learner = Learner(data, options, progress)
    return _learner.order()


def _refit() -> ReviewOrder:
    return _learner.order()
