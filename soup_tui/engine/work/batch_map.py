"""The one place where row-wise work is spread over cores."""

import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Generic, TypeVar

from soup_tui.engine.work.child import Child
from soup_tui.engine.work.progress import Progress

B = TypeVar("B")
R = TypeVar("R")

# Below this, starting processes costs more than they save.
_BYTES_PER_PROCESS = 8 << 20
_MOST_PROCESSES = 32


@dataclass(frozen=True)
class Batches(Generic[B]):
    """Picklable pieces of work, made as they are needed."""

    items: Iterable[B]
    count: int
    size: int


def batch_map(function: Callable[[B], R], batches: Batches[B], stage: str, progress: Progress) -> Iterator[R]:
    """Yield `function(batch)` for each batch, in order. The function must be picklable."""
    processes = min(_cores(), _MOST_PROCESSES, batches.size // _BYTES_PER_PROCESS)
    progress.update(stage, 0, batches.count)
    results = (
        _in_children(function, batches.items, processes) if processes > 1 else map(function, batches.items)
    )
    for done, result in enumerate(results, 1):
        yield result
        progress.update(stage, done, batches.count)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_children(function: Callable[[B], R], items: Iterable[B], processes: int) -> Iterator[R]:
    idle: queue.SimpleQueue[Child] = queue.SimpleQueue()

    def run(item: B) -> R:
        child = idle.get()
        try:
            return child.call(function, item)
        finally:
            idle.put(child)

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(processes)
        stack.callback(threads.shutdown, cancel_futures=True)
        for _ in range(processes):
            idle.put(stack.enter_context(Child()))
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(threads.submit(run, item))
            # A bounded window keeps memory flat when the consumer is the slower side.
            if len(pending) > 2 * processes:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
