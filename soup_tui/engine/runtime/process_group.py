"""Starts this machine's processes of a distributed run, with the variables that torchrun would give them.

torchrun itself dies of USR1, and kills its workers 30 seconds after TERM, in the middle of their checkpoint.
"""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from soup_tui.engine.runtime.resources import THREADS_VARIABLE, cores
from soup_tui.engine.runtime.signals import stop_signals_blocked

_SUPERVISOR_VARIABLE = "SOUP_TUI_SUPERVISOR"
_LISTENER_VARIABLE = "SOUP_TUI_RENDEZVOUS_FD"
_POLL_SECONDS = 0.1
# After one process has failed, the others get this long to record why. They may wait for it for ever.
_SECONDS_AFTER_FAILURE = 5


class Rendezvous(NamedTuple):
    """Where the processes of a run meet, which is on the machine of rank 0, and how many they are.

    `listener` is the descriptor of a socket that already listens there, for rank 0 to take over.
    """

    address: str
    port: int
    world_size: int
    listener: int | None = None

    def variables(self, rank: int, local_rank: int, local_world_size: int) -> dict[str, str]:
        return {
            "MASTER_ADDR": self.address,
            "MASTER_PORT": str(self.port),
            "WORLD_SIZE": str(self.world_size),
            "RANK": str(rank),
            "LOCAL_RANK": str(local_rank),
            "LOCAL_WORLD_SIZE": str(local_world_size),
        }


@contextmanager
def rendezvous_on_loopback(world_size: int) -> Iterator[Rendezvous]:
    """A free port, which is held open: another program could take it while the processes import torch."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, port = listener.getsockname()
        yield Rendezvous(address, port, world_size, listener.fileno())


def inherited_listener() -> int | None:
    """The descriptor of the socket on which this process is to serve the rendezvous, if it was given one."""
    descriptor = os.environ.get(_LISTENER_VARIABLE)
    return int(descriptor) if descriptor and os.environ["RANK"] == "0" else None


class ProcessGroup:
    """One process of `command` for each of the ranks. Each must call `on_stop_signal` as it starts."""

    def __init__(
        self,
        command: Sequence[str],
        rendezvous: Rendezvous,
        ranks: range,
        *,
        pass_fds: Sequence[int] = (),
    ) -> None:
        shared = {**os.environ, _SUPERVISOR_VARIABLE: str(os.getpid())}
        # Otherwise a process whose peer on another machine has died waits for ever.
        shared.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")
        # The processes share the cores, unless the user has chosen another number of threads.
        if shared.get(THREADS_VARIABLE) in (None, str(cores())):
            shared[THREADS_VARIABLE] = str(max(cores() // len(ranks), 1))
        if rendezvous.listener is not None:
            shared[_LISTENER_VARIABLE] = str(rendezvous.listener)
            pass_fds = [*pass_fds, rendezvous.listener]
        with stop_signals_blocked():
            self._processes = [
                subprocess.Popen(
                    command,
                    env={**shared, **rendezvous.variables(rank, local_rank, len(ranks))},
                    pass_fds=pass_fds,
                )
                for local_rank, rank in enumerate(ranks)
            ]

    def send_signal(self, number: int) -> None:
        for process in self._processes:
            process.send_signal(number)

    def wait(self) -> int:
        """Wait for all of them, and return 0 or the exit code of the first that failed."""
        failure = 0
        deadline = float("inf")
        while True:
            exit_codes = [process.poll() for process in self._processes]
            if not failure and any(exit_codes):
                failure = next(filter(None, exit_codes))
                deadline = time.monotonic() + _SECONDS_AFTER_FAILURE
            if None not in exit_codes:
                return failure
            if time.monotonic() > deadline:
                for process in self._processes:
                    process.kill()
            time.sleep(_POLL_SECONDS)


def has_lost_supervisor() -> bool:
    """Whether this process belongs to a ProcessGroup whose parent has died."""
    supervisor = os.environ.get(_SUPERVISOR_VARIABLE)
    return supervisor is not None and int(supervisor) != os.getppid()
