"""Tells whether a process on another machine is alive, from a file that it touches every second.

Clocks can disagree, so a heartbeat that looks old is watched for a moment before it is believed.
"""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from soup_tui.engine.runtime import slurm

BEAT_SECONDS = 1.0
# A shared disk can stall, and so can a thread while a library holds the interpreter's lock.
TIMEOUT_SECONDS = 120.0
_BEATS_TO_WATCH = 3
_BEATS_TO_WATCH_BEFORE_TAKEOVER = 10
# A heartbeat that looks older than this is believed at once, except before a takeover.
_MAX_CLOCK_SKEW_SECONDS = 86400
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Owner(msgspec.Struct, kw_only=True):
    """The contents of a heartbeat file: where its process runs.

    `boot_id` tells apart machines with one name. `has_flock` is false on a disk that has no locks at all.
    """

    version: int = 1
    host: str = "another machine"
    boot_id: str = ""
    has_flock: bool = False
    slurm_job: str = ""
    slurm_restarts: int = 0

    @classmethod
    def this_process(cls, *, has_flock: bool) -> "Owner":
        return cls(
            host=socket.gethostname(),
            boot_id=_boot_id(),
            has_flock=has_flock,
            slurm_job=slurm.current_job(),
            slurm_restarts=slurm.restart_count(),
        )

    @property
    def is_on_this_machine(self) -> bool:
        return (self.host, self.boot_id) == (socket.gethostname(), _boot_id())


def _boot_id() -> str:
    return _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""


class Heartbeat:
    """Touches a file from a thread until it is stopped. `on_lost` is called if the file is removed."""

    def __init__(self, path: Path, on_lost: Callable[[], object] | None = None) -> None:
        self.path = path
        self.on_lost = on_lost
        self._stopped = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()

    def _beat(self) -> None:
        while not self._stopped.wait(BEAT_SECONDS):
            try:
                # NFS remembers for a minute that a file is missing, unless its folder is opened. This lets
                # the process see a stop file at once.
                os.close(os.open(self.path.parent, os.O_RDONLY))
                os.utime(self.path)
            except FileNotFoundError:
                if self.on_lost and not self._stopped.is_set():
                    self.on_lost()
                return
            except OSError:
                continue  # The disk may come back.

    def stop(self) -> None:
        self._stopped.set()


class _Sighting(NamedTuple):
    """A heartbeat's time stamp, with when it was made and last looked at on this process's own clock."""

    stamp: float
    made_at: float
    looked_at: float


_sightings: dict[Path, _Sighting] = {}


def read_owner(path: Path) -> Owner:
    """The owner of a heartbeat file. One that cannot be read is taken to be on another machine."""
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=Owner)
    return Owner()


def is_beating(path: Path, *, before_takeover: bool = False) -> bool:
    """Whether the process that touches this file is alive. If that is in doubt, this takes some seconds."""
    owner = read_owner(path)
    try:
        if owner.has_flock and owner.is_on_this_machine:
            return _beats_again(path)
        return _is_beating(path, owner, before_takeover=before_takeover)
    except FileNotFoundError:
        return False
    except OSError:  # Such as NFS's stale handle, for a file that another machine has just removed.
        return before_takeover


def _is_beating(path: Path, owner: Owner, *, before_takeover: bool) -> bool:
    stamp = _stamp(path)
    now = time.monotonic()
    previous = _sightings.get(path)
    is_first_look = previous is None or (
        stamp != previous.stamp and now - previous.looked_at > TIMEOUT_SECONDS
    )
    if previous is None or is_first_look:
        silence = abs(time.time() - stamp)
    else:
        silence = now - previous.made_at if stamp == previous.stamp else 0
    _sightings[path] = _Sighting(stamp, now - silence, now)
    if not _seems_dead(owner, silence):
        return True
    beats = 0
    if before_takeover:
        beats = _BEATS_TO_WATCH_BEFORE_TAKEOVER
    elif is_first_look and silence < _MAX_CLOCK_SKEW_SECONDS:
        beats = _BEATS_TO_WATCH
    return _changes_within(path, stamp, beats * BEAT_SECONDS)


def _beats_again(path: Path) -> bool:
    """Confirm what a free flock says, which is wrong if the file was deleted or is on a second mount."""
    stamp = _stamp(path)
    silence = abs(time.time() - stamp)
    return _changes_within(path, stamp, _BEATS_TO_WATCH * BEAT_SECONDS - silence)


def _changes_within(path: Path, stamp: float, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 5)
        if _stamp(path) != stamp:
            return True
    return False


def _seems_dead(owner: Owner, silence: float) -> bool:
    if owner.slurm_job == slurm.current_job() and owner.slurm_restarts < slurm.restart_count():
        return True  # It belonged to this job, before the job was requeued.
    is_late = silence > _BEATS_TO_WATCH * BEAT_SECONDS
    status = slurm.job_status(owner.slurm_job) if owner.slurm_job and is_late else None
    if status and status.is_suspended:
        return False
    if status and (status.has_ended or status.is_waiting):
        return True
    return silence > TIMEOUT_SECONDS


def _stamp(path: Path) -> float:
    # NFS answers `stat` from a cache for up to a minute, but asks the server when a file is opened.
    with path.open("rb") as file:
        return os.fstat(file.fileno()).st_mtime
