"""The signals with which a scheduler or a shutdown asks a process to save its work and end."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# USR1 is the usual warning before a time limit. TERM comes at the limit, on preemption and on cancellation.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)

_deferred: list[signal.Signals] = []


def defer_stop_signals() -> None:
    """Survive these signals, and keep them for `on_stop_signal`."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: _deferred.append(signal.Signals(received)))


def on_stop_signal(handler: Callable[[signal.Signals], object]) -> None:
    """Call `handler` for each of these signals, including those that were deferred or blocked until now."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: handler(signal.Signals(received)))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    while _deferred:
        handler(_deferred.pop(0))


@contextmanager
def stop_signals_blocked() -> Iterator[None]:
    """A process that is started inside this survives these signals until it calls `on_stop_signal`."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)
