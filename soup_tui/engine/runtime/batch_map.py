"""The one place where row-wise work is spread over cores, or over a cluster."""

import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, Protocol, Self, TypeVar

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.runtime import ray_cluster
from soup_tui.engine.runtime.child_process import Child
from soup_tui.engine.runtime.resources import cores


class _Batch(Protocol):
    @property
    def done(self) -> float:
        """The fraction of all the work that is complete after this batch."""


B = TypeVar("B", bound=_Batch)
R = TypeVar("R")

# Below this, starting processes costs more than they save.
_BYTES_PER_PROCESS = 8 << 20
_MAX_PROCESSES = 32
_BATCHES_AHEAD_PER_WORKER = 2


class Workers:
    """A pool of worker processes or threads, or a Ray cluster, sized for the amount of work.

    `work` estimates the cost as the number of bytes of rows that could be read in the same time. Zero always
    runs in this process, and so does a small amount unless a cluster is in use. `in_threads` suits a function
    that releases the GIL.
    """

    def __init__(self, work: float, *, in_threads: bool = False) -> None:
        self._cluster: ray_cluster.Cluster | None = None
        self._count = 0
        if work and not in_threads and ray_cluster.address():
            self._cluster = ray_cluster.Cluster()
        else:
            self._count = min(cores(), _MAX_PROCESSES, int(work // _BYTES_PER_PROCESS))
        self._threads = ThreadPoolExecutor(self._count) if self._count > 1 else None
        self._children: list[Child] = []
        if self._threads and not in_threads:
            self._children = [Child(single_threaded=True) for _ in range(self._count)]
        self._idle: queue.SimpleQueue[Child] = queue.SimpleQueue()
        for child in self._children:
            self._idle.put(child)

    def everywhere(self, function: Callable[[], R]) -> R:
        """Call `function` in every worker at once, for example to load a model, and return one result."""
        if not self._threads or not self._children:
            return function()
        calls = [self._threads.submit(child.call, function) for child in self._children]
        return [call.result() for call in calls][-1]

    def map(
        self, function: Callable[[B], R], batches: Iterable[B], stage: str, progress: Progress
    ) -> Iterator[R]:
        """Yield `function(batch)` for each batch, in order. Both must be picklable."""
        progress.update(stage, 0, 1)
        results: Iterator[tuple[B, R]] = ((batch, function(batch)) for batch in batches)
        if self._cluster:
            results = self._cluster.map(function, batches)
        elif threads := self._threads:
            run = self._in_child if self._children else function
            if self._children:  # A function may carry a large table, so it is sent only once.
                self.everywhere(partial(_set_worker_function, function))
            started = ((batch, threads.submit(run, batch)) for batch in batches)
            results = _in_order(started, _BATCHES_AHEAD_PER_WORKER * self._count)
        for batch, result in results:
            yield result
            progress.update(stage, batch.done, 1)

    def _in_child(self, batch: object) -> Any:
        child = self._idle.get()
        try:
            return child.call(_call_worker_function, batch)
        finally:
            self._idle.put(child)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.close()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)


# In a worker process, this holds the one function that `Workers.map` is applying.
_worker_function: list[Callable[[Any], Any]] = []


def _set_worker_function(function: Callable[[Any], Any]) -> None:
    _worker_function[:] = [function]


def _call_worker_function(batch: object) -> Any:
    return _worker_function[0](batch)


def batch_map(
    function: Callable[[B], R], batches: Iterable[B], work: float, stage: str, progress: Progress
) -> Iterator[R]:
    """Yield `function(batch)` for each batch in order, using a pool of workers sized for `work`."""
    with Workers(work) as workers:
        yield from workers.map(function, batches, stage, progress)


def _in_order(started: Iterator[tuple[B, Future[R]]], ahead: int) -> Iterator[tuple[B, R]]:
    """Yield results in order, starting only `ahead` batches early so that memory stays bounded."""
    pending = deque(islice(started, ahead))
    while pending:
        pending.extend(islice(started, 1))
        batch, future = pending.popleft()
        yield batch, future.result()
