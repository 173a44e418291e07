"""The child process in which local models run, which keeps torch out of the app and the command."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.runtime.child_process import Child, keep_freed_memory, show_torch

Arguments = TypeVarTuple("Arguments")
Returned = TypeVar("Returned")


def with_torch(function: Callable[[*Arguments], Returned], *arguments: *Arguments) -> Returned:
    """Call a function that needs torch, inside a child process that has not yet imported transformers."""
    show_torch()
    keep_freed_memory()
    return function(*arguments)


class ModelProcess(Child):
    """A child process that may import torch. A model that it loads stays in memory for the next call.

    Functions are sent by name, so they must be defined at module level.
    """

    def run(self, function: Callable[[*Arguments], Returned], *arguments: *Arguments) -> Returned:
        """Run `function(*arguments)` in the process."""
        result: Returned = self.call(with_torch, function, *arguments)
        return result

    def run_with_progress(
        self, function: Callable[[*Arguments, Progress], Returned], *arguments: *Arguments, progress: Progress
    ) -> Returned:
        """Run `function(*arguments, progress)` in the process, and relay what it reports."""
        result: Returned = self.call(with_torch, function, *arguments, progress=progress)
        return result
