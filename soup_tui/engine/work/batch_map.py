"""The one place where row-wise work is spread over cores."""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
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
    function: Callable[[B], R],
    batches: Iterable[B],
    work: float,
    stage: str,
    progress: Progress,
    *,
    in_threads: bool = False,
) -> Iterator[R]:
    """Yield `function(batch)` for each batch, in order. Both must be picklable.

    `work` is how many bytes of rows could be read in the time that it all takes. `in_threads` suits
    a function
    that spends its time outside Python.
    """
    workers = min(cores(), _MOST_PROCESSES, int(work // _BYTES_PER_PROCESS))
    progress.update(stage, 0, 1)
    with ExitStack() as stack:
        if workers < 2:
            results: Iterator[tuple[B, R]] = ((each, function(each)) for each in batches)
        else:
            threads = ThreadPoolExecutor(workers)
            stack.callback(threads.shutdown, cancel_futures=True)
            run = function if in_threads else _in_children(function, workers, stack)
            results = _in_order(((each, threads.submit(run, each)) for each in batches), 2 * workers)
        for batch, result in results:
            yield result
            progress.update(stage, batch.done, 1)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_children(function: Callable[[B], R], processes: int, stack: ExitStack) -> Callable[[B], R]:
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
    for _ in range(processes):
        idle.put(stack.enter_context(Child(single_threaded=True)))

    def run(batch: B) -> R:
        child = idle.get()
        try:
            return child.call(function, batch)
        finally:
            idle.put(child)

    return run


def _in_order(started: Iterator[tuple[B, Future[R]]], ahead: int) -> Iterator[tuple[B, R]]:
    """A bounded window keeps memory flat when the consumer is the slower side."""
    pending = deque(islice(started, ahead))
    while pending:
        pending.extend(islice(started, 1))
        batch, future = pending.popleft()
        yield batch, future.result()
