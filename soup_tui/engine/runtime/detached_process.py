"""A process that outlives its terminal, and that others watch and stop through the files in its folder."""

import os
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Generic, TypeVar

from soup_tui.engine.core.staging import staged
from soup_tui.engine.runtime import lock
from soup_tui.engine.runtime.child_process import python_command
from soup_tui.engine.runtime.lock import Lock
from soup_tui.engine.runtime.resources import thread_limit
from soup_tui.engine.runtime.signals import stop_signals_blocked

State = TypeVar("State")

POLL_SECONDS = 0.2
_LOG_TAIL_BYTES = 1 << 15
_DEFAULT_VARIABLES = {"HF_HUB_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1", "PYTHONUNBUFFERED": "1"}


def read_tail(log_file: Path) -> str:
    """The end of a log, which may not exist yet."""
    if not log_file.exists():
        return ""
    with log_file.open("rb") as log:
        log.seek(max(os.fstat(log.fileno()).st_size - _LOG_TAIL_BYTES, 0))
        return log.read().decode(errors="replace")


class DetachedProcess(ABC, Generic[State]):
    """The base of training runs and of jobs.

    The process holds the folder's lock for as long as it lives, saves its state to a file, and ends soon
    after the stop file appears. A subclass names the state and log files, and says what the state is.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock_file = folder / ".lock"
        self.stop_file = folder / ".stop"

    @property
    @abstractmethod
    def state_file(self) -> Path: ...

    @property
    @abstractmethod
    def log_file(self) -> Path: ...

    @abstractmethod
    def stored_state(self) -> State:
        """The state as it was last saved, even if the process has died since."""

    @abstractmethod
    def _encode_state(self, state: State) -> bytes: ...

    @abstractmethod
    def _mark_dead(self, state: State) -> None:
        """Change a state to a failure if it says that the process, which is gone, is still working."""

    def state(self) -> State:
        """The current state. A process that died without recording its end shows as failed."""
        # Asked first, as a process that ends normally saves its state before it releases the lock.
        is_alive = self.is_alive()
        state = self.stored_state()
        if not is_alive:
            self._mark_dead(state)
        return state

    def save(self, state: State) -> None:
        with staged(self.state_file) as file:
            file.write(self._encode_state(state))

    def log_tail(self) -> str:
        """The end of the log."""
        return read_tail(self.log_file)

    def is_locked(self) -> bool:
        return lock.is_held(self.lock_file)

    def is_alive(self) -> bool:
        return self.is_locked()

    def try_lock(self) -> Lock | None:
        """The lock to pass to `spawn`, or None if another process holds it."""
        return lock.take(self.lock_file)

    def end_if_lock_is_lost(self, held_lock: Lock) -> Lock:
        """Have this process end at once if it stalls for so long that another machine takes its folder."""

        def end() -> None:
            with suppress(OSError):
                print(f"Ending, as {self.folder} was removed or taken over by another process.", flush=True)
            os._exit(1)

        held_lock.heartbeat.on_lost = end
        return held_lock

    def spawn(
        self,
        module: str,
        held_lock: Lock,
        variables: Mapping[str, str],
        *,
        stdin: IO[bytes] | None = None,
        directory: str | None = None,
    ) -> None:
        """Run `python -m module` on the state file's folder, in a new session that takes over the lock.

        The module must keep up `Lock.inherited()`, and call `on_stop_signal`.
        """
        with ExitStack() as on_failure, self.log_file.open("ab") as log, stop_signals_blocked():
            on_failure.callback(held_lock.close)
            process = subprocess.Popen(
                python_command(module, str(self.state_file.parent)),
                stdin=stdin or subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[held_lock.file.fileno()],
                start_new_session=True,
                cwd=directory,
                env={
                    **_DEFAULT_VARIABLES,
                    **os.environ,
                    **thread_limit(),
                    **variables,
                    **held_lock.variables(),
                },
            )
            on_failure.pop_all()
        held_lock.leave_to_child()
        # Reaped in the background, so that a long-lived caller is left with no zombie.
        threading.Thread(target=process.wait, daemon=True).start()

    def stop(self) -> None:
        """Ask the process to save its work and end. This returns at once."""
        if self.is_locked():
            self.stop_file.write_bytes(b"")

    def stop_requested(self) -> bool:
        return self.stop_file.exists()

    def clear_stop_request(self) -> None:
        self.stop_file.unlink(missing_ok=True)

    def follow(self, interval: float = POLL_SECONDS) -> Iterator[State]:
        """Yield the state every `interval` seconds, and once more when the process has ended."""
        while self.is_alive():
            yield self.state()
            time.sleep(interval)
        yield self.state()

    def wait(self) -> State:
        """Wait for the process to end, and return its final state."""
        return deque(self.follow(), maxlen=1).pop()
