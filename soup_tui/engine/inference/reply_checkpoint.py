"""Saves each reply as it arrives, so that none is paid for twice. docs/formats.md describes the file."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.errors import (
    InputError,
    SoupError,
    disk_full_message,
    is_disk_full,
    require_known_version,
)
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.providers import Reply
from soup_tui.engine.runtime import lock

VERSION = 2


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON, which does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


class TokenUsage(NamedTuple):
    """The tokens that requests have used so far."""

    input: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def plus(self, reply: Reply) -> "TokenUsage":
        return TokenUsage(self.input + reply.input_tokens, self.output + reply.output_tokens)


class _Location(NamedTuple):
    offset: int
    size: int


class _Ending(Enum):
    """The line that follows the replies of a job that ran to its end."""

    WRITTEN = b'{"finished": true}\n'
    # No output has these replies, as after a trial.
    UNWRITTEN = b'{"finished": true, "written": false}\n'


_ENDINGS = {ending.value: ending for ending in _Ending}


@dataclass
class _Job:
    """The replies that were requested with one set of settings. `ending` is None until it has finished."""

    settings: dict[str, str]
    salt: str
    ending: _Ending | None = None
    locations: dict[str, _Location] = field(default_factory=dict)
    items_started: int = 0
    usage: TokenUsage = field(default_factory=TokenUsage)

    def add(self, item: int, key: str, reply: Reply, location: _Location) -> None:
        self.items_started = max(self.items_started, item + 1)
        self.usage = self.usage.plus(reply)
        self.locations[key] = location
        self.ending = None

    def differences(self, settings: Mapping[str, str]) -> list[str]:
        return sorted(name for name, stored in self.settings.items() if settings.get(name, stored) != stored)


class ReplyCheckpoint:
    """An append-only file of replies, locked while it is open.

    `settings` are whatever must be the same to resume. An existing file is left as it is until the first
    new reply arrives, so a start that fails loses nothing. A trial discards nothing at all: if its settings
    are new, its replies go after the others, under a header of their own.
    """

    def __init__(
        self, path: Path, settings: Mapping[str, object], *, resume: bool, force: bool, is_trial: bool = False
    ) -> None:
        self.path = path
        self._lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")
        file_lock = lock.take(path, self._file)
        if file_lock is None:
            raise InputError(f"Another job is using {path}. Wait for it to end, or choose another output.")
        self._file_lock = file_lock

        # Only digests are stored, since a URL or a path is private.
        digests = {name: digest(value)[:16] for name, value in settings.items()}
        self._job = _Job(digests, salt=secrets.token_hex(8))
        # The job whose header is the last in the file, and to which a new line would therefore belong.
        self._last_job: _Job | None = None
        # The offset after the last valid line. What follows it is removed before the next write.
        self._end = 0
        self._is_truncated = False
        try:
            if jobs := self._read_jobs():
                self._choose_job(jobs, resume=resume, force=force, is_trial=is_trial)
        except BaseException:
            self._file_lock.close()
            raise
        self._ending_before = self._job.ending if self._job.locations else _Ending.UNWRITTEN
        self._unused_keys = set(self._job.locations)
        # The earlier replies that have been asked for again, and the tokens of those and of the new ones.
        self.reused = 0
        self.usage_of_run = TokenUsage()

    @property
    def salt(self) -> str:
        """Seeds are derived from this, unless the user gives one."""
        return self._job.salt

    @property
    def items_started(self) -> int:
        """One more than the highest index of an item that has a reply."""
        return self._job.items_started

    @property
    def usage(self) -> TokenUsage:
        """The tokens of all the job's replies."""
        return self._job.usage

    def _read_jobs(self) -> list[_Job]:
        jobs: dict[str, _Job] = {}
        for line in self._file:
            if not line.endswith(b"\n"):  # A kill may cut the last line short.
                break
            try:
                self._read_line(line, jobs)
            except (ValueError, LookupError, TypeError):
                # A damaged line costs only its own reply, unless it is the first.
                if not jobs:
                    raise InputError(
                        f"{self.path} is not a checkpoint. "
                        f"Name another file with {option_name('checkpoint')}."
                    ) from None
            self._end += len(line)
        return list(jobs.values())

    def _read_line(self, line: bytes, jobs: dict[str, _Job]) -> None:
        entry = json.loads(line)
        if self._last_job is None or "job" in entry:
            job = _Job(dict(entry["job"]), entry["salt"])
            if not isinstance(entry["version"], int | float):
                raise TypeError("The version is not a number.")
            require_known_version(self.path, entry["version"], VERSION)
            self._last_job = jobs.setdefault(job.salt, job)
        elif line in _ENDINGS:
            self._last_job.ending = _ENDINGS[line]
        else:
            location = _Location(self._end, len(line))
            self._last_job.add(entry["item"], entry["key"], Reply(*entry["reply"]), location)

    def _choose_job(self, jobs: list[_Job], *, resume: bool, force: bool, is_trial: bool) -> None:
        """Continue the stored job that has these settings, add a job after the stored ones, or start over."""
        closest = min(jobs, key=lambda job: len(job.differences(self._job.settings)))
        changed = closest.differences(self._job.settings)
        if resume and changed:
            raise InputError(
                f"{self.path} was written by another job, which differs in: {', '.join(changed)}. "
                f"Restore that, or start over with {option_name('force', True)} "
                f"and without {option_name('resume')}."
            )
        continues_unwritten = not changed and closest.ending is _Ending.UNWRITTEN
        if not (resume or is_trial or continues_unwritten):
            if force or all(job.ending is _Ending.WRITTEN for job in jobs):
                self._end = 0
                return
            if any(job.ending is None for job in jobs):
                raise InputError(
                    f"{self.path} holds an unfinished job. Continue it with {option_name('resume', True)}, "
                    f"or start over with {option_name('force', True)}."
                )
        if not changed:
            self._job = closest

    def __len__(self) -> int:
        return len(self._job.locations)

    def get(self, key: str) -> Reply | None:
        """The reply that is saved under this key, if there is one."""
        location = self._job.locations.get(key)
        if location is None:
            return None
        line = os.pread(self._file.fileno(), location.size, location.offset)
        reply = Reply(*json.loads(line)["reply"])
        with self._lock:
            if key in self._unused_keys:
                self._unused_keys.remove(key)
                self.reused += 1
                self.usage_of_run = self.usage_of_run.plus(reply)
        return reply

    def put(self, item: int, key: str, reply: Reply) -> None:
        """Save a reply. It is synced to disk before this returns."""
        line = _json_line({"item": item, "key": key, "reply": reply})
        with self._lock:
            self._job.add(item, key, reply, self._append(line))
            self.usage_of_run = self.usage_of_run.plus(reply)
        os.fsync(self._file.fileno())

    def _append(self, line: bytes) -> _Location:
        """Add a line to this job's, after its header if the last header is another job's."""
        if self._last_job is not self._job:
            self._write_at_end(
                _json_line({"version": VERSION, "job": self._job.settings, "salt": self._job.salt})
            )
            self._last_job = self._job
        location = _Location(self._end, len(line))
        self._write_at_end(line)
        return location

    def _write_at_end(self, line: bytes) -> None:
        descriptor = self._file.fileno()
        if not self._is_truncated:
            os.ftruncate(descriptor, self._end)
            self._is_truncated = True
        try:
            is_complete = os.pwrite(descriptor, line, self._end) == len(line)
        except OSError as error:
            if not is_disk_full(error):
                raise
            is_complete = False
        if not is_complete:
            self._is_truncated = False
            raise SoupError(disk_full_message(self.path))
        self._end += len(line)

    def finish(self, *, is_written: bool = True) -> None:
        """Mark the work as complete. Only once it is written may a later command overwrite its replies."""
        self._end_with(_Ending.WRITTEN if is_written else _Ending.UNWRITTEN)

    def finish_trial(self) -> None:
        """Leave the job as finished or unfinished as the trial found it."""
        if self._ending_before:
            self._end_with(self._ending_before)

    def _end_with(self, ending: _Ending) -> None:
        if self._job.locations and self._job.ending is not ending:
            self._append(ending.value)
            self._job.ending = ending

    def close(self) -> None:
        """Release the file, and delete it if it is empty."""
        if not os.fstat(self._file.fileno()).st_size:
            self.path.unlink(missing_ok=True)
        self._file_lock.close()


def _json_line(value: Mapping[str, object]) -> bytes:
    return json.dumps(value).encode() + b"\n"
