"""Saves each reply as it arrives, so that none is paid for twice. docs/formats.md describes the file."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Mapping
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

VERSION = 1
_FINISHED = b'{"finished": true}\n'


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON, which does not depend on the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def default_checkpoint_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint.jsonl")


class TokenUsage(NamedTuple):
    """The tokens that requests have used so far."""

    input: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


class _Location(NamedTuple):
    offset: int
    size: int


class ReplyCheckpoint:
    """An append-only file of replies, locked while it is open.

    `settings` are whatever must be the same to resume. An existing file is left as it is until the first
    new reply arrives, so a start that fails loses nothing.
    """

    def __init__(self, path: Path, settings: Mapping[str, object], *, resume: bool, force: bool) -> None:
        self.path = path
        self._lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")
        file_lock = lock.take(path, self._file)
        if file_lock is None:
            raise InputError(f"Another job is using {path}. Wait for it to end, or choose another output.")
        self._file_lock = file_lock

        # Only digests are stored, since a URL or a path is private.
        self._settings = {name: digest(value)[:16] for name, value in settings.items()}
        # Seeds are derived from this, unless the user gives one.
        self.salt = secrets.token_hex(8)
        # One more than the highest index of an item that has a reply.
        self.items_started = 0
        self.usage = TokenUsage()
        self._locations: dict[str, _Location] = {}
        # The offset after the last valid line. What follows it is removed before the next write.
        self._end = 0
        self._is_truncated = False
        try:
            header = self._file.readline()
            if header.endswith(b"\n"):
                self._open_existing(header, resume=resume, force=force)
        except BaseException:
            self._file_lock.close()
            raise

    def _open_existing(self, header_line: bytes, *, resume: bool, force: bool) -> None:
        try:
            header = json.loads(header_line)
            version = header["version"]
            stored_settings = dict(header["job"])
            salt = header["salt"]
        except (ValueError, LookupError, TypeError):
            raise self._not_a_checkpoint() from None
        if not isinstance(version, int | float):
            raise self._not_a_checkpoint()

        if not resume:
            if not force and not self._is_finished():
                raise InputError(
                    f"{self.path} holds an unfinished job. Continue it with {option_name('resume', True)}, "
                    f"or start over with {option_name('force', True)}."
                )
            return

        require_known_version(self.path, version, VERSION)
        changed = sorted(
            name for name, stored in stored_settings.items() if self._settings.get(name, stored) != stored
        )
        if changed:
            raise InputError(
                f"{self.path} was written by another job, which differs in: {', '.join(changed)}. "
                f"Restore that, or start over with {option_name('force', True)} "
                f"and without {option_name('resume')}."
            )
        self.salt = salt
        self._end = len(header_line)
        self._read_replies()

    def _not_a_checkpoint(self) -> InputError:
        return InputError(
            f"{self.path} is not a checkpoint. Name another file with {option_name('checkpoint')}."
        )

    def _is_finished(self) -> bool:
        self._file.seek(-len(_FINISHED), os.SEEK_END)
        return self._file.read() == _FINISHED

    def _read_replies(self) -> None:
        for line in self._file:
            if line == _FINISHED or not line.endswith(b"\n"):  # A kill may cut the last line short.
                break
            try:
                entry = json.loads(line)
                self._index(entry["item"], entry["key"], Reply(*entry["reply"]), len(line))
            except (ValueError, LookupError, TypeError):  # A damaged line costs only its own reply.
                self._end += len(line)

    def _index(self, item: int, key: str, reply: Reply, size: int) -> None:
        """Account for a reply whose line starts at the current end."""
        self.items_started = max(self.items_started, item + 1)
        self.usage = TokenUsage(
            self.usage.input + reply.input_tokens, self.usage.output + reply.output_tokens
        )
        self._locations[key] = _Location(self._end, size)
        self._end += size

    def __len__(self) -> int:
        return len(self._locations)

    def get(self, key: str) -> Reply | None:
        """The reply that is saved under this key, if there is one."""
        location = self._locations.get(key)
        if location is None:
            return None
        line = os.pread(self._file.fileno(), location.size, location.offset)
        return Reply(*json.loads(line)["reply"])

    def put(self, item: int, key: str, reply: Reply) -> None:
        """Save a reply. It is synced to disk before this returns."""
        line = _json_line({"item": item, "key": key, "reply": reply})
        with self._lock:
            if not self._end:
                header = _json_line({"version": VERSION, "job": self._settings, "salt": self.salt})
                self._write_at_end(header)
                self._end = len(header)
            self._write_at_end(line)
            self._index(item, key, reply, len(line))
        os.fsync(self._file.fileno())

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

    def finish(self) -> None:
        """Mark the work as complete, which allows a later command to overwrite this file."""
        if self._end:
            self._write_at_end(_FINISHED)

    def close(self) -> None:
        """Release the file, and delete it if it is empty."""
        if not os.fstat(self._file.fileno()).st_size:
            self.path.unlink(missing_ok=True)
        self._file_lock.close()


def _json_line(value: Mapping[str, object]) -> bytes:
    return json.dumps(value).encode() + b"\n"
