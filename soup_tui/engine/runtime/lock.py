"""Locks that show whether a process is alive, on this machine or on another that shares the disk.

On one machine, flock decides: unlike a process id, it is never reused. But Lustre and NFS are often mounted
so that each machine has locks of its own, or none. So the holder also keeps a heartbeat file beside the lock.
"""

import fcntl
import os
import secrets
import time
import weakref
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

import msgspec

from soup_tui.engine.core.staging import staged
from soup_tui.engine.runtime.heartbeat import Heartbeat, Owner, is_beating, read_owner

# `is_held` takes the lock for an instant, so one failed attempt does not mean that it has an owner.
_ATTEMPTS = 20
_SECONDS_BETWEEN_ATTEMPTS = 0.01
_DESCRIPTOR_VARIABLE = "SOUP_TUI_LOCK_DESCRIPTOR"
_HEARTBEAT_VARIABLE = "SOUP_TUI_LOCK_HEARTBEAT"


class Lock:
    """A lock that this process holds: an open file, and a heartbeat."""

    def __init__(self, file: BinaryIO, heartbeat_file: Path) -> None:
        self.file = file
        self.heartbeat = Heartbeat(heartbeat_file)
        # A lock that is dropped after an error must not go on beating.
        weakref.finalize(self, self.heartbeat.stop)

    @classmethod
    def inherited(cls) -> "Lock":
        """The lock that the parent process passed on, with its descriptor and its `variables`."""
        file = os.fdopen(inherited_descriptor(), "ab", closefd=False)
        return cls(file, Path(os.environ[_HEARTBEAT_VARIABLE]))

    def variables(self) -> dict[str, str]:
        return {_DESCRIPTOR_VARIABLE: str(self.file.fileno()), _HEARTBEAT_VARIABLE: str(self.heartbeat.path)}

    def leave_to_child(self) -> None:
        """Let go of a lock that a child process has inherited, and that stays held."""
        self.heartbeat.stop()
        self.file.close()

    def close(self) -> None:
        """Release the lock."""
        self.heartbeat.stop()
        with suppress(OSError):
            self.heartbeat.path.unlink()
        self.file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def inherited_descriptor() -> int:
    """The descriptor of `Lock.inherited()`, to pass on to processes that are to hold the lock too."""
    return int(os.environ[_DESCRIPTOR_VARIABLE])


def is_held(path: Path) -> bool:
    """Whether any process holds the lock on this file. A missing file is not locked."""
    return _is_flocked(path) or any(is_beating(file) for file in heartbeat_files(path))


def holder(path: Path) -> Owner | None:
    """Where the process runs that holds this lock, or that died holding it."""
    return next(map(read_owner, heartbeat_files(path)), None)


def take(path: Path, file: BinaryIO | None = None) -> Lock | None:
    """Lock a file, or return None if another process holds it. The lock takes over `file`, if it is open."""
    file = file or path.open("ab")
    try:
        has_flock = _flock(file)
    except BlockingIOError:
        file.close()
        return None
    # Each contender announces itself before it looks for others, so two cannot both find nobody.
    own_file = path.absolute().with_name(_heartbeat_prefix(path) + secrets.token_hex(6))
    try:
        with staged(own_file) as announcement:
            announcement.write(msgspec.json.encode(Owner.this_process(has_flock=has_flock)))
    except BaseException:
        file.close()
        raise
    lock = Lock(file, own_file)
    try:
        others = [other for other in heartbeat_files(path) if other.name != own_file.name]
        if any(is_beating(other, before_takeover=True) for other in others):
            lock.close()
            return None
        for other in others:
            other.unlink(missing_ok=True)
    except BaseException:
        lock.close()
        raise
    return lock


def heartbeat_files(path: Path) -> list[Path]:
    """The heartbeat files beside a locked file: its holder's, and any that a killed process left."""
    prefix = _heartbeat_prefix(path)
    try:
        return [entry for entry in path.parent.iterdir() if entry.name.startswith(prefix)]
    except OSError:
        return []


def _heartbeat_prefix(path: Path) -> str:
    # A folder can hold several locked files, whose names may be too long to add to.
    return f".heartbeat-{zlib.crc32(os.fsencode(path.name)):08x}-"


def _is_flocked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def _flock(file: BinaryIO) -> bool:
    """Lock the file, and return False if its disk has no locks. Raise BlockingIOError if it is held."""
    for _ in range(_ATTEMPTS):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
        except OSError:
            return False
        else:
            return True
    raise BlockingIOError
