"""The one place where row-wise work is spread over cores."""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Protocol, TypeVar

from soup_tui.engine.work.child import Child
from soup_tui.engine.work.progress import Progress


class _Work(Protocol):
    @property
    def done(self) -> float:
        """The share of the whole that is done once this is."""


B = TypeVar("B", bound=_Work)
R = TypeVar("R")

# Below this, starting processes costs more than they save.
_BYTES_PER_PROCESS = 8 << 20
_MOST_PROCESSES = 32


def batch_map(
    function: Callable[[B], R], batches: Iterable[B], work: float, stage: str, progress: Progress
) -> Iterator[R]:
    """Yield `function(batch)` for each batch, in order. Both must be picklable.

    `work` is how many bytes of rows could be read in the time that it all takes.
    """
    processes = min(cores(), _MOST_PROCESSES, int(work // _BYTES_PER_PROCESS))
    progress.update(stage, 0, 1)
    results = (
        _in_children(function, batches, processes)
        if processes > 1
        else ((each, function(each)) for each in batches)
    )
    for batch, result in results:
        yield result
        progress.update(stage, batch.done, 1)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_children(function: Callable[[B], R], batches: Iterable[B], processes: int) -> Iterator[tuple[B, R]]:
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()

    def run(batch: B) -> tuple[B, R]:
        child = idle.get()
        try:
            return batch, child.call(function, batch)
        finally:
            idle.put(child)

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(processes)
        stack.callback(threads.shutdown, cancel_futures=True)
        for _ in range(processes):
            idle.put(stack.enter_context(Child(single_threaded=True)))
        pending: deque[Future[tuple[B, R]]] = deque()
        for batch in batches:
            pending.append(threads.submit(run, batch))
            # A bounded window keeps memory flat when the consumer is the slower side.
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
