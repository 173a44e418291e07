"""Runs slow work off the UI thread, and shows every failure to the user."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

from textual.app import App

from soup_tui.engine.core.errors import CancelledError, SoupError, explain
from soup_tui.engine.core.progress import Progress, Status
from soup_tui.engine.runtime.child_process import Child

T = TypeVar("T")

# The save threads of all datasets, since a save goes on after another dataset is opened.
_saves: list[threading.Thread] = []


def is_saving() -> bool:
    return any(thread.is_alive() for thread in _saves)


def wait_for_saves() -> None:
    for thread in _saves:
        thread.join()


def report(app: App[Any], error: BaseException) -> None:
    """Show an error as a toast."""
    app.notify(explain(error), severity="error", timeout=12)


def attempt(app: App[Any], function: Callable[..., object], *arguments: object) -> None:
    """Call a function on the UI thread, and show an error from the engine as a toast instead of crashing."""
    try:
        function(*arguments)
    except (SoupError, OSError) as error:
        report(app, error)


@dataclass
class _Worker:
    status: Status | None = None
    cancelled: bool = False
    must_finish: bool = False
    children: list[Child] = field(default_factory=list)


class BackgroundWork:
    """A set of named workers. Starting one cancels any other of the same name.

    A worker's callbacks run on the UI thread, and never after it has been cancelled.
    """

    def __init__(self, app: App[Any], on_status: Callable[[], object]) -> None:
        self._app = app
        self._on_status = on_status
        self._running: dict[str, _Worker] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._running

    @property
    def busy(self) -> bool:
        return bool(self._running)

    @property
    def status(self) -> Status | None:
        """The progress of the latest worker that has reported any."""
        return next((worker.status for worker in reversed(self._running.values()) if worker.status), None)

    def start(
        self,
        name: str,
        work: Callable[[Progress], T],
        done: Callable[[T], object] = lambda _: None,
        *,
        partial: Callable[[Any], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
        must_finish: bool = False,
    ) -> None:
        """Run `work` in a thread, and call `done` with its result.

        `partial` gets early results, and `failed` gets an error in place of the usual toast. A worker that
        `must_finish`, such as a save, outlives `cancel_all`, and the app waits for it before it exits.
        """
        self.cancel(name)
        worker = _Worker(must_finish=must_finish)
        self._running[name] = worker

        def deliver(callback: Callable[..., object], *values: object) -> None:
            def call_unless_cancelled() -> None:
                if not worker.cancelled:
                    attempt(self._app, callback, *values)

            self._app.call_later(call_unless_cancelled)

        def update_status(status: Status) -> None:
            rounded = Status(status.stage, round(status.fraction, 2))
            if rounded != worker.status:
                worker.status = rounded
                deliver(self._on_status)

        def finish(callback: Callable[[Any], object], value: object) -> None:
            del self._running[name]
            if worker.status:
                self._on_status()
            callback(value)

        def run() -> None:
            on_partial = (lambda value: deliver(partial, value)) if partial else None
            progress = Progress(update_status, on_partial, lambda: worker.cancelled)
            try:
                deliver(finish, done, work(progress))
            except CancelledError:
                deliver(finish, lambda _: None, None)
            except Exception as error:  # noqa: BLE001 - whatever failed, the user must be told
                deliver(finish, failed or (lambda cause: report(self._app, cause)), error)

        thread = threading.Thread(target=run, name=name, daemon=True)
        if must_finish:
            _saves[:] = [*filter(threading.Thread.is_alive, _saves), thread]
        thread.start()

    def start_in_child(
        self,
        name: str,
        function: Callable[..., T],
        arguments: tuple[object, ...],
        done: Callable[[T], object] = lambda _: None,
        *,
        partial: Callable[[Any], object] | None = None,
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `function(*arguments, progress)` in a child process, where it cannot slow the UI."""
        child = Child()

        def work(progress: Progress) -> T:
            with child:
                progress.update(name, 0, 1)
                return child.call(function, *arguments, progress=progress)

        self.start(name, work, done, partial=partial, failed=failed)
        self._running[name].children.append(child)

    def cancel(self, *names: str) -> None:
        for name in names:
            worker = self._running.pop(name, None)
            if worker is None:
                continue
            worker.cancelled = True
            for child in worker.children:
                child.close()
            self._app.call_later(self._on_status)

    def cancel_all(self, *, keep: Collection[str] = ()) -> None:
        names = [name for name, worker in self._running.items() if not worker.must_finish]
        self.cancel(*(name for name in names if name not in keep))
