"""The real program on a pseudo-terminal."""

import os
import re
import select
import sys
import time
from contextlib import contextmanager, suppress
from subprocess import Popen

import psutil

_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")
_TAKE_THE_TERMINAL = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); import soup_tui.__main__"


class Session:
    def __init__(self, arguments, variables):
        self._ours, theirs = os.openpty()
        variables = os.environ | {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"} | variables
        command = [sys.executable, "-c", _TAKE_THE_TERMINAL, *map(str, arguments)]
        self.process = Popen(
            command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables, start_new_session=True
        )
        os.close(theirs)

    def press(self, keys, awaited):
        """The bytes that are drawn, up to some that show this text."""
        os.write(self._ours, keys.encode())
        drawn = b""
        while awaited.encode() not in _ESCAPES.sub(b"", drawn):
            assert select.select([self._ours], [], [], 90)[0], drawn[-2000:]
            drawn += os.read(self._ours, 1 << 16)
        return drawn

    def drawn_within(self, seconds):
        drawn, end = b"", time.monotonic() + seconds
        while select.select([self._ours], [], [], max(end - time.monotonic(), 0))[0]:
            drawn += os.read(self._ours, 1 << 16)
        return drawn

    def hang_up(self):
        """The processes that are still there some seconds later."""
        family = [own := psutil.Process(self.process.pid), *own.children(recursive=True)]
        os.close(self._ours)
        self._ours = -1
        return [each for each in psutil.wait_procs(family, 20)[1] if each.status() != psutil.STATUS_ZOMBIE]

    def close(self):
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            os.close(self._ours)


@contextmanager
def on_a_terminal(*arguments, **variables):
    session = Session(arguments, variables)
    try:
        yield session
    finally:
        session.close()
