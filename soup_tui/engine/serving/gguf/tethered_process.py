"""Runs another project's program so that it ends when we do, even if we are killed.

The program is the child of a small supervisor, which kills it when our end of a pipe closes.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.runtime.child_process import python_command

POLL_SECONDS = 0.05
# As in a shell, a program that a signal ended has this plus the signal's number as its exit code.
_SIGNALLED = 128


class TetheredProcess:
    """A program whose output goes to the file `log`. It is killed at the end of the `with` block."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self._log = log
        with log.open("wb") as output:
            self._supervisor = subprocess.Popen(
                python_command(__name__, *map(str, command)),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )

    @property
    def exit_code(self) -> int | None:
        return self._supervisor.poll()

    @property
    def output(self) -> str:
        return self._log.read_text("utf-8", errors="replace")

    def wait(self, stage: str, progress: Progress) -> int:
        """Return the exit code. Raises CancelledError if the work is stopped first."""
        while True:
            progress.update(stage, 0, 0)
            with suppress(subprocess.TimeoutExpired):
                exit_code = self._supervisor.wait(POLL_SECONDS)
                break
        if exit_code == _SIGNALLED + signal.SIGKILL:
            raise SoupError(f"{stage} was killed, most likely for lack of memory. Free some and try again.")
        return exit_code

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._supervisor.stdin
        self._supervisor.stdin.close()
        self._supervisor.wait()


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2].strip().rstrip(".") or "it gave no reason"


def _supervise(command: list[str]) -> int:
    try:
        # A group of its own, so that the processes that it starts can be killed with it.
        program = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        sys.exit(f"{command[0]}: {error.strerror}")

    def kill(*_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(program.pid, signal.SIGKILL)

    def kill_when_parent_ends() -> None:
        os.read(0, 1)
        kill()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, kill)
    threading.Thread(target=kill_when_parent_ends, daemon=True).start()
    exit_code = program.wait()
    kill()
    return exit_code if exit_code >= 0 else _SIGNALLED - exit_code


if __name__ == "__main__":
    sys.exit(_supervise(sys.argv[1:]))
