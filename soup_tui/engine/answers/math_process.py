"""Runs math-verify in a child process, with a limit on its time.

SymPy can work for ever on an answer such as 9^9^9^9. math-verify's own limit is an alarm signal, which only
a main thread can use, and which cannot interrupt compiled code.
"""

import signal
import threading
from functools import cache, lru_cache

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.runtime.child_process import Child

# Both limits are on processor time, so that a busy machine gives the same scores.
_SECONDS_TO_GIVE_UP = 2.0
_SECONDS_TO_KILL = 10.0


class _OutOfTime(BaseException):
    """Not an Exception, since SymPy and math-verify catch those and carry on."""


class _MathProcess:
    """One child for all threads. It starts on first use, and ends when this process does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._child: Child | None = None

    def verify(self, expected: str, answer: str) -> bool | None:
        with self._lock:
            if self._child is None or not self._child.alive:
                self._child = Child(single_threaded=True)
            child = self._child
            try:
                child.call(_warm_up)
                return self._verify_in(child, expected, answer)
            except KeyboardInterrupt:
                # Its late reply would be taken for the next call's.
                child.close()
                raise

    @staticmethod
    def _verify_in(child: Child, expected: str, answer: str) -> bool | None:
        try:
            return child.call(_verify, expected, answer)
        except SoupError:
            child.close()
            return None


_PROCESS = _MathProcess()


@lru_cache(maxsize=1024)
def are_equivalent(expected: str, answer: str) -> bool | None:
    """Whether math-verify finds the same answer in both texts, or None if it runs out of time."""
    return _PROCESS.verify(expected, answer)


@cache
def _warm_up() -> None:
    """Import the parser and let it build its tables, which must not count against an answer's time."""
    _math_verify(r"$\frac{x^2}{\sqrt{4}}$", "$x^2 / 2 + 1$")


def _verify(expected: str, answer: str) -> bool | None:
    def give_up(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_TO_GIVE_UP)
    # This timer's signal has no handler, so it ends the process.
    signal.setitimer(signal.ITIMER_PROF, _SECONDS_TO_KILL)
    try:
        return _math_verify(expected, answer)
    except _OutOfTime:
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


def _math_verify(expected: str, answer: str) -> bool:
    from math_verify import parse, verify

    gold = parse(expected, parsing_timeout=None)
    return bool(verify(gold, parse(answer, parsing_timeout=None), timeout_seconds=None))
