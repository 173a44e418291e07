"""Keeps a process running for each of a run's trackers. Nothing here waits for one while the run trains."""

import subprocess
import threading
import time
from collections.abc import Sequence

from soup_tui.engine.runtime.child_process import python_command
from soup_tui.engine.training.runs.run import Run
from soup_tui.engine.training.runs.state import RunState

_PROCESS_MODULE = "soup_tui.engine.training.trackers.process"
_FIRST_RETRY_SECONDS = 60


class TrackerSupervisor:
    """Starts the trackers' processes, and starts one that has failed again, after ever longer pauses."""

    def __init__(self, run: Run, state: RunState, names: Sequence[str]) -> None:
        self._run = run
        self._state = state
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._next_start = dict.fromkeys(names, 0.0)
        self._pause = dict.fromkeys(names, _FIRST_RETRY_SECONDS)
        self._has_started = False

    def keep_running(self) -> None:
        """Start each tracker that is due. The first call is made once there is a step to report."""
        self._has_started = True
        for name, process in list(self._processes.items()):
            if process.poll() is not None:
                _close_input(self._processes.pop(name))
                self._note_failure(name)
        for name, next_start in self._next_start.items():
            if name not in self._processes and time.monotonic() >= next_start:
                self._start(name)

    def close(self) -> None:
        """Tell the trackers to finish, and return at once. Python waits for them before it exits."""
        if not self._has_started:
            return
        self._has_started = False
        for name in self._next_start:
            process = self._processes.get(name)
            if process is None or process.poll() is not None:  # It gets one more chance to catch up.
                self._start(name)
        for process in self._processes.values():
            _close_input(process)
            # The process limits its own time. Without this wait, a job or container would end and kill it.
            threading.Thread(target=process.wait, name="tracker").start()

    def _start(self, name: str) -> None:
        try:
            with self._run.log_file.open("ab") as log:
                self._processes[name] = subprocess.Popen(
                    python_command(_PROCESS_MODULE, str(self._run.working_folder), name),
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError:
            self._note_failure(name)

    def _note_failure(self, name: str) -> None:
        self._next_start[name] = time.monotonic() + self._pause[name]
        self._pause[name] *= 2
        note = f"Reporting to {name} failed, and is tried again later. The log has the cause."
        if note not in self._state.notes:
            self._state.notes.append(note)
            self._run.save(self._state)


def _close_input(process: "subprocess.Popen[bytes]") -> None:
    if process.stdin:
        process.stdin.close()
