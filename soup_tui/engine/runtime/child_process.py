"""A child process that runs functions for its parent, and ends when the parent does.

multiprocessing does not fit: forking is unsafe beside threads, spawning re-runs the user's script,
and both need a real stderr, which a Textual app lacks.
"""

import contextlib
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Self, TypeVar

from soup_tui.engine.core.errors import CancelledError, SoupError, explain
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.runtime.resources import thread_limit

T = TypeVar("T")

# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_SECONDS_TO_CLEAN_UP = 2
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
)


def python_command(module: str, *arguments: str) -> list[str]:
    """The command line that runs a module with this interpreter."""
    # -P keeps the user's own modules, such as a tokenize.py in their folder, from shadowing ours.
    return [sys.executable, "-P", "-m", module, *arguments]


def hide_torch() -> None:
    """Keep transformers from importing torch, which takes seconds, in a process that needs no weights."""
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def show_torch() -> None:
    """Undo `hide_torch`, in a process that has not yet imported transformers."""
    if sys.modules.get("torch", ...) is None:
        del sys.modules["torch"]


def collect_rarely() -> None:
    """Run the garbage collector less often, as imports and batches make many objects and few cycles."""
    gc.set_threshold(100_000, 10, 10)


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors, and not ask the kernel for fresh pages in every layer of a model."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def tune_for_interface() -> None:
    """Set up the process of the app or of a command, which loads no weights itself."""
    hide_torch()
    collect_rarely()
    # At Textual's 60, a key waits up to two frames of 16 ms before anything is drawn.
    os.environ.setdefault("TEXTUAL_FPS", "200")


class Child:
    """A child process that runs one call at a time. Functions, arguments and results cross by pickle."""

    def __init__(self, *, single_threaded: bool = False) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - open for as long as the process runs
        self._process = subprocess.Popen(
            python_command(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,
            pipesize=1 << 20,
            env=os.environ | (_ONE_THREAD if single_threaded else thread_limit()),
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        self._call_lock = threading.Lock()

    @property
    def alive(self) -> bool:
        return not self._requests.closed and self._process.poll() is None

    def call(self, function: Callable[..., T], *arguments: object, progress: Progress | None = None) -> T:
        """Run `function(*arguments)` in the child. Given `progress`, it gets one as its last argument."""
        request = pickle.dumps((function, arguments, progress is not None), pickle.HIGHEST_PROTOCOL)
        listener = progress or SILENT
        with self._call_lock:
            try:
                _send(self._requests, request)
            except (OSError, ValueError):
                raise self._exit_error() from None
            while True:
                try:
                    kind, value = pickle.load(self._replies)
                except (EOFError, ValueError, pickle.UnpicklingError):
                    raise self._exit_error() from None
                if kind == "result":
                    return value  # type: ignore[no-any-return]
                if kind == "error":
                    raise value
                if kind == "status":
                    listener.update(value.stage, value.fraction, 1)
                else:
                    listener.partial(value)

    def _exit_error(self) -> SoupError:
        """The error for a call whose process has ended."""
        if self._requests.closed:
            return CancelledError("Stopped.")
        code = self._process.wait()
        if code == -signal.SIGKILL:
            return SoupError(
                "A worker process was killed, most likely for lack of memory. Free some and try again."
            )
        self._stderr.seek(0)
        last_line = self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        return SoupError(f"A worker process ended unexpectedly: {last_line or f'exit code {code}'}.")

    def close(self) -> None:
        """End the process without waiting. A call in another thread raises CancelledError."""
        if not self._requests.closed:
            with contextlib.suppress(OSError):
                self._requests.close()
            if not sys.is_finalizing():  # By then a thread would never start, and this would wait for it.
                threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        try:
            self._process.wait(_SECONDS_TO_CLEAN_UP)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        with self._call_lock:
            self._replies.close()
            self._stderr.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _send(pipe: IO[bytes], message: bytes) -> None:
    # Framed, so that the child can wait for the next request without importing what it names.
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes], requests: "queue.SimpleQueue[bytes]") -> None:
    while header := pipe.read(8):
        requests.put(pipe.read(int.from_bytes(header)))
    # The parent closed the pipe or died. Unwind first, so that staged files are removed.
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_SECONDS_TO_CLEAN_UP)
    os._exit(1)


def _serve() -> None:
    """The child's main program: run each request, and reply with its progress and its result."""
    hide_torch()
    collect_rarely()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    # Libraries print and prompt, so the pipes move off the standard descriptors.
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def reply(kind: str, value: object) -> None:
        outgoing.write(pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL))
        outgoing.flush()

    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(incoming, requests), daemon=True).start()
    progress = Progress(lambda status: reply("status", status), lambda value: reply("partial", value))
    while True:
        try:
            function, arguments, takes_progress = pickle.loads(requests.get())
            if takes_progress:
                arguments = (*arguments, progress)
            reply("result", function(*arguments))
        except SoupError as error:
            reply("error", error)
        except Exception as error:  # noqa: BLE001 - whatever failed, the parent must hear of it
            failure = SoupError(explain(error))
            failure.add_note(traceback.format_exc())
            reply("error", failure)


if __name__ == "__main__":
    _serve()
