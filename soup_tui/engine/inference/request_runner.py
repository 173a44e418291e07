"""Runs a workload's requests concurrently, in a way that can be stopped and resumed.

A workload is plain code that sends requests to a model. Resuming runs that code again from the start, and
answers from the checkpoint every request that already has a reply.
"""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, Self, TypeVar

from soup_tui.engine.core.errors import CancelledError, InputError, SoupError
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count, duration
from soup_tui.engine.inference.cache_only import NotCachedError, is_cache_only
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.providers import Reply, Request
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint, digest
from soup_tui.engine.inference.reply_parsing import reject_refusal, usable_text
from soup_tui.engine.inference.request_errors import ProviderError, RequestError, raise_if_withheld

Item = TypeVar("Item")
Parsed = TypeVar("Parsed")

# Rows come out in order, so this many finished items may wait behind a slow one.
_MAX_PENDING_ITEMS = 20_000
_MAX_CONSECUTIVE_FAILURES = 50
# For estimates, before a request is sent or when a server reports no usage.
_BYTES_PER_TOKEN = 3
_STATUS_INTERVAL_SECONDS = 0.1
_POLL_SECONDS = 0.2


class SkipItemError(SoupError):
    """Raised by a workload for an item that produces no row, though no request failed."""


class Stop(NamedTuple):
    """Why a runner stopped early, and the exit code that the command should have."""

    reason: str
    exit_code: int = 0


INTERRUPTED = Stop("It was interrupted.", 130)


@dataclass(frozen=True, kw_only=True)
class Workload(Generic[Item]):
    """The items to process, and the function that turns each into rows by sending requests to a model."""

    items: Iterable[Item]
    total: int
    # Runs on many threads. Given the same replies, it must send the same requests.
    work: Callable[[Item, "Requester"], list[Record]]
    clients: Sequence[Client]
    # Digests of the input data, which must be the same to resume.
    inputs: Mapping[str, object] = field(default_factory=dict)
    # Sees the rows in order, and returns why one should be left out, or None to keep it.
    rejection_reason: Callable[[Record], str | None] = lambda _: None
    # The number of rows wanted. No more items are started than could be needed to reach it.
    target: int | None = None
    rows_per_item: int = 1
    # The expected number of requests, if that is not one for each item.
    requests: int = 0
    seed: int | None = None
    # Given an item's index and the item, the key that its replies are saved under, along with their requests.
    key: Callable[[int, Item], object] = lambda index, _: index
    # Called after each item that sent a request. It may stop the runner.
    after_item: Callable[["RequestRunner"], None] = lambda _: None


class Requester:
    """Sends the requests of one item, or answers them from the checkpoint."""

    def __init__(self, runner: "RequestRunner", index: int, item_key: object) -> None:
        self._runner = runner
        self.index = index
        self._item_key = item_key
        # False for as long as every reply has come from the checkpoint.
        self.has_sent_request = False

    def __call__(self, client: Client, request: Request, parse: Callable[[str], Parsed]) -> Parsed:
        """Get a reply and parse its text. A RequestError from either is counted, and then raised."""
        reply = self.reply(client, request)
        try:
            return parse(usable_text(reply, request.stop))
        except RequestError as error:
            self._runner.record_failure(error)
            raise

    def reply(self, client: Client, request: Request) -> Reply:
        """Get a whole reply, even one that is empty, refused or cut off."""
        if request.temperature is None:
            request = replace(request, temperature=client.options.temperature)
        if not request.max_tokens:
            request = replace(request, max_tokens=client.options.max_tokens)
        key = digest([self._item_key, client.identity, request.stored_fields])[:32]
        if saved := self._runner.checkpoint.get(key):
            return saved
        self.has_sent_request = True
        try:
            return self._runner.send(client, request, self.index, key)
        except RequestError as error:
            self._runner.record_failure(error)
            raise

    def unfiltered_reply(self, client: Client, request: Request) -> Reply:
        """Get a whole reply. One that a content filter has withheld counts as a failure."""
        reply = self.reply(client, request)
        try:
            raise_if_withheld(reply)
        except RequestError as error:
            self._runner.record_failure(error)
            raise
        return reply

    def text(self, client: Client, request: Request) -> str:
        """Get a reply's text. A refusal counts as a failure."""
        return self(client, request, reject_refusal)


class RequestRunner:
    """Runs one workload on a pool of threads. Use it as a context manager, and iterate over `rows()`."""

    def __init__(
        self,
        workload: Workload[Any],
        limits: RequestLimits,
        checkpoint: ReplyCheckpoint,
        stop_files: Sequence[Path],
        progress: Progress,
    ) -> None:
        self.workload = workload
        self.checkpoint = checkpoint
        self.stop_files = stop_files
        self._limits = limits
        self._progress = progress
        self._is_cache_only = is_cache_only()  # The request threads do not inherit it.

        # The items finished, the rows kept, and the requests sent.
        self.done = 0
        self.kept = 0
        self.requests = 0
        # Failed requests by kind, and rows that were left out by reason.
        self.failures = Counter[str]()
        self.left_out = Counter[str]()
        self._first_errors: dict[str, str] = {}
        self._consecutive_failures = 0
        self._has_succeeded = False
        self._checkpointed_items = checkpoint.items_started

        self.stopped: Stop | None = None
        self._stopping = threading.Event()
        # Guards the counters that request threads change, and wakes those that wait for token budget.
        self._condition = threading.Condition()
        self._reserved_tokens = 0

        concurrency = limits.concurrency or min(client.provider.concurrency for client in workload.clients)
        self._request_slots = threading.Semaphore(concurrency)
        # Spare threads have the next requests ready, so that no slot idles while a reply is being parsed.
        self._thread_count = concurrency + concurrency // 8
        self._threads = ThreadPoolExecutor(self._thread_count, "request")

        # The time left is estimated from the progress since this point, which follows any replayed items.
        self._timing_start = time.monotonic()
        self._fraction_at_timing_start = 0.0
        self._next_status_time = 0.0

    def __enter__(self) -> Self:
        if stop_file := self._existing_stop_file():
            self.checkpoint.close()
            raise InputError(f"The stop file {stop_file} exists. Remove it to start.")
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        # The first shutdown waits for the requests in flight, unless Ctrl-C cuts that short.
        with suppress(KeyboardInterrupt):
            self._threads.shutdown()
        self.abandon()
        self._threads.shutdown()
        self.checkpoint.close()

    def stop(self, stop: Stop) -> None:
        """Send no more requests. Those in flight are billed anyway, so their replies are still awaited."""
        self.stopped = self.stopped or stop
        self._stopping.set()

    def abandon(self) -> None:
        """Close the clients, without waiting for the requests in flight."""
        for client in self.workload.clients:
            client.close()

    def rows(self) -> Iterator[list[Record]]:
        """Run the workload, and yield the rows that are kept from each item, in the items' order."""
        workload = self.workload
        items = enumerate(workload.items)
        completed: queue.SimpleQueue[tuple[Requester, Future[list[Record]]]] = queue.SimpleQueue()
        # The results of items that finished before an earlier one did.
        results: dict[int, list[Record] | None] = {}
        started = 0
        running = 0
        emitted = 0

        def on_done(requester: Requester, future: Future[list[Record]]) -> None:
            completed.put((requester, future))

        while True:
            if stop_file := self._existing_stop_file():
                self.stop(Stop(f"The stop file {stop_file} appeared."))
            self._report_progress()

            while running < self._thread_count and self._may_start(started, pending=started - emitted):
                numbered_item = next(items, None)
                if numbered_item is None:
                    break
                index, item = numbered_item
                requester = Requester(self, index, workload.key(index, item))
                future = self._threads.submit(workload.work, item, requester)
                future.add_done_callback(partial(on_done, requester))
                started += 1
                running += 1
            if not running:
                return

            try:
                requester, future = completed.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            running -= 1
            results[requester.index] = self._result_of(requester, future)
            while emitted in results:
                rows = results.pop(emitted)
                if rows is not None:
                    yield self._keep_wanted(rows)
                emitted += 1
            if requester.has_sent_request:
                workload.after_item(self)

    def findings(self) -> list[Finding]:
        """A finding for each kind of failed request, and for each reason that rows were left out."""
        findings = []
        for kind, times in self.failures.most_common():
            message = f"{count(times, 'request')} failed. First error: {self._first_errors[kind]}"
            findings.append(Finding(kind, Severity.MINOR, message))
        for reason, times in self.left_out.most_common():
            findings.append(Finding("left_out", Severity.OK, f"{count(times, 'row')}: {reason}"))
        return findings

    def record_failure(self, error: RequestError) -> None:
        with self._condition:
            self.failures[error.kind] += 1
            self._first_errors.setdefault(error.kind, str(error))

    def send(self, client: Client, request: Request, item_index: int, key: str) -> Reply:
        """Send a request within the limits on concurrency and tokens, and save its reply under `key`."""
        if self._is_cache_only:
            raise NotCachedError(f"Some replies of {client.name} are not cached.")
        prompt_tokens = request.prompt_bytes // _BYTES_PER_TOKEN
        reservation = prompt_tokens + request.max_tokens
        with self._request_slots:
            self._reserve_tokens(reservation)
            try:
                reply = client.complete(replace(request, seed=self._seed_for(key)), self._stopping)
                if reply.text and not reply.input_tokens and not reply.output_tokens:
                    # The server reports no usage, so it is estimated.
                    reply_tokens = len(reply.text) // _BYTES_PER_TOKEN + 1
                    reply = reply._replace(input_tokens=prompt_tokens, output_tokens=reply_tokens)
                self.checkpoint.put(item_index, key, reply)
                return reply
            except ProviderError as error:
                self.stop(Stop(str(error), exit_code=1))
                raise CancelledError("Stopped.") from None
            finally:
                with self._condition:
                    self._reserved_tokens -= reservation
                    self._condition.notify_all()

    def _seed_for(self, key: str) -> int:
        """A 28-bit seed that differs between requests, and is the same for a request after a resume."""
        base = self.checkpoint.salt if self.workload.seed is None else self.workload.seed
        return int(digest([base, key])[:7], 16)

    def _reserve_tokens(self, tokens: int) -> None:
        """Wait for room in the token budget.

        Concurrency falls near the cap, so at most one request passes it.
        """
        cap = self._limits.max_total_tokens
        with self._condition:
            while cap and not self.stopped:
                remaining = cap - self.checkpoint.usage.total
                if remaining <= 0:
                    self.stop(Stop(f"It reached the cap of {cap:,} tokens."))
                elif not self._reserved_tokens or self._reserved_tokens + tokens <= remaining:
                    break
                else:
                    self._condition.wait(0.1)
            if self.stopped:
                raise CancelledError("Stopped.")
            self._reserved_tokens += tokens
            self.requests += 1

    def _may_start(self, index: int, pending: int) -> bool:
        """Whether to start the item at `index`, while `pending` items have been started but not emitted."""
        target = self.workload.target
        if target is not None and self.kept + pending * self.workload.rows_per_item >= target:
            return False
        if pending >= _MAX_PENDING_ITEMS:
            return False
        # Items in the checkpoint are replayed even after a stop, so that an output never shrinks.
        return not self.stopped or index < self._checkpointed_items

    def _result_of(self, requester: Requester, future: Future[list[Record]]) -> list[Record] | None:
        """A finished item's rows, which are none if it failed. None means that it was cancelled."""
        rows = []
        try:
            rows = future.result()
            self._consecutive_failures = 0
            self._has_succeeded = True
        except CancelledError:
            return None
        except SkipItemError as error:
            self.left_out[str(error)] += 1
        except RequestError as error:
            # In a job that works, a run of refusals is a stretch of such prompts, and not a fault.
            if requester.has_sent_request and not (error.is_refusal and self._has_succeeded):
                self._consecutive_failures += 1
            if self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                self.stop(Stop(f"{self._consecutive_failures} requests in a row failed.", exit_code=1))
        if not requester.has_sent_request:
            self._timing_start = time.monotonic()
            self._fraction_at_timing_start = self._fraction_done
        return rows

    def _keep_wanted(self, rows: list[Record]) -> list[Record]:
        """Count one item as done, and return those of its rows that are accepted and within the target."""
        kept = []
        for row in rows:
            if self.kept == self.workload.target:
                break
            if reason := self.workload.rejection_reason(row):
                self.left_out[reason] += 1
            else:
                kept.append(row)
                self.kept += 1
                self._progress.partial(row)
        self.done += 1
        return kept

    @property
    def _fraction_done(self) -> float:
        """The progress towards the last item or the target, whichever is further along."""
        fraction = self.done / max(self.workload.total, 1)
        if self.workload.target:
            return max(fraction, self.kept / self.workload.target)
        return fraction

    def _existing_stop_file(self) -> Path | None:
        return next((path for path in self.stop_files if path.exists()), None)

    def _report_progress(self) -> None:
        now = time.monotonic()
        if now < self._next_status_time:
            return
        self._next_status_time = now + _STATUS_INTERVAL_SECONDS

        fraction = self._fraction_done
        timed_fraction = fraction - self._fraction_at_timing_start
        status = [
            f"{self.kept:,} kept",
            f"{self.failures.total():,} failed",
            count(self.checkpoint.usage.total, "token"),
        ]
        if self.stopped:
            status.append("waiting for the last replies")
        elif timed_fraction > 0:
            seconds_left = (now - self._timing_start) * (1 - fraction) / timed_fraction
            status.append(f"{duration(seconds_left)} left")
        try:
            self._progress.update(" · ".join(status), fraction, 1)
        except CancelledError:
            self.stop(Stop("It was asked to stop."))
