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
_NICENESS = 10
# The learner of this process, if it is the child.
_learner: "Learner"


class LearnerProcess(Child):
    """Keeps a pool's features between fits. It reads the labels from the journal on disk."""

    def __init__(self) -> None:
        # The threads of a BLAS library would spin on every core, the app's too, for no gain on so few rows.
        super().__init__(single_threaded=True)

    def prepare(self, data: Dataset, options: LearningOptions, progress: Progress) -> ReviewOrder:
        """Embed the pool, and return its first order."""
        return self.call(_prepare, data, options, dict(os.environ), progress=progress)

    def refit(self) -> ReviewOrder:
        return self.call(_refit)


def _prepare(
    data: Dataset, options: LearningOptions, environment: dict[str, str], progress: Progress
) -> ReviewOrder:
    from soup_tui.engine.selection.active.learner import Learner

    global _learner
    # numpy and scipy have read the thread limit by now. The embedding model's process must not inherit it.
    os.environ.clear()
    os.environ.update(environment)
    _learner = Learner(data, options, progress)
    os.nice(_NICENESS)
    return _learner.order()


def _refit() -> ReviewOrder:
    return _learner.order()
