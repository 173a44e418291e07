"""What the benchmarks share."""

import argparse
import compileall
import contextlib
import fcntl
import gzip
import math
import os
import pty
import re
import select
import statistics
import struct
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import soup_tui

SOUP = [sys.executable, "-m", "soup_tui"]
_ESCAPES = re.compile(rb"\x1b\[[0-9;?<>=$]*[a-zA-Z]")


def arguments(description, **defaults):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("shared", type=Path, help="The folder with data/corpus.jsonl.gz and checks/.")
    for name, default in defaults.items():
        if default is False:
            parser.add_argument(f"--{name}", action="store_true")
        else:
            parser.add_argument(f"--{name}", type=type(default), default=default)
    given = parser.parse_args()
    given.shared = given.shared.resolve()
    return given


@contextlib.contextmanager
def scratch():
    """Work in an empty folder, with empty caches."""
    compileall.compile_dir(Path(soup_tui.__file__).parent, quiet=1)  # As an installation does.
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ.update(XDG_CACHE_HOME=f"{folder}/cache", XDG_DATA_HOME=f"{folder}/data", LC_ALL="C.UTF-8")
        yield Path(folder)


def corpus(shared):
    return gzip.decompress((shared / "data/corpus.jsonl.gz").read_bytes())


def seconds(work, repeats=3):
    """The median time of a function or a command."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work() if callable(work) else subprocess.run(work, check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def family(pid):
    with contextlib.suppress(OSError):
        children = [
            int(each)
            for path in Path(f"/proc/{pid}/task").glob("*/children")
            for each in path.read_text().split()
        ]
        return [pid, *(member for child in children for member in family(child))]
    return []


def megabytes(pid):
    """The memory of a process and its descendants, with shared pages counted once."""
    total = 0
    for member in family(pid):
        with contextlib.suppress(OSError, TypeError):
            total += int(
                re.search(r"^Pss:\s+(\d+)", Path(f"/proc/{member}/smaps_rollup").read_text(), re.MULTILINE)[1]
            )
    return total / 1000


def peak_megabytes(command):
    process, peak = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, megabytes(process.pid))
        time.sleep(0.5)
    assert process.returncode == 0, command
    return peak


def p95(values):
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def compare(what, ours, peer, theirs):
    print(f"{what}: {ours:.2f} s, {ours / theirs:.2f}× {peer} ({theirs:.2f} s)", flush=True)


class Terminal:
    """A program on an 80×24 terminal, timed by what it draws."""

    def __init__(self, command):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self._since = time.perf_counter()
        environment = os.environ | {"TERM": "xterm-256color"}
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
        os.close(theirs)

    def wait_for(self, pattern, timeout=60):
        """The seconds from the last key, or from the start, until this is drawn."""
        drawn = b""
        while not re.search(pattern.encode(), _ESCAPES.sub(b"", drawn)):
            assert select.select([self._ours], [], [], timeout)[0], f"{pattern} was never drawn"
            drawn = drawn[-20_000:] + os.read(self._ours, 1 << 16)
        return time.perf_counter() - self._since

    def press(self, keys, pattern, pause=0.05):
        end = time.perf_counter() + pause
        while select.select([self._ours], [], [], max(end - time.perf_counter(), 0))[0]:
            os.read(self._ours, 1 << 16)
        self._since = time.perf_counter()
        os.write(self._ours, keys.encode())
        return self.wait_for(pattern)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        os.close(self._ours)
