"""Where records come from: a local file, a remote file, or a table in memory."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from soup_tui.engine.core.errors import InputError, SoupError, first_line
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.storage.content import Content, open_content
from soup_tui.engine.storage.open_options import OpenOptions
from soup_tui.engine.storage.read_settings import ReadSettings

if TYPE_CHECKING:
    import pyarrow as pa

# A larger remote dataset is not fetched whole until the user asks for something that needs all of it.
MAX_FETCHED_UNASKED = 256 << 20
_READ_BYTES = 1 << 20
_ROWS_PER_BATCH = 1024


def fingerprint(*facts: object) -> str:
    """Return a short, stable hash of these values."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Origin:
    """One file or table that records are read from.

    `key` identifies it and stays the same when its content changes, while `stamp` changes with the content.
    `home` is its path, if it is a file of the user's on this machine. `section` tells apart the origins that
    share a home, such as a workbook's sheets or an archive's members.
    """

    name: str
    key: str
    stamp: str
    size: int
    home: Path | None = None
    section: str = ""

    def as_json_file(self, options: OpenOptions) -> Path | None:
        """Return the file's path if it can be indexed in place, without conversion."""
        return None

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        """Yield the content as chunks of JSON text, each with the fraction read so far.

        Every call must give the same bytes.
        """
        raise NotImplementedError

    def schema(self, options: OpenOptions) -> "pa.Schema | None":
        """The Arrow schema, if the origin has one."""
        return None

    def has_changed(self) -> bool:
        return False

    def require_matched(self, options: OpenOptions) -> None:
        """Raise a GateError if it is built from other rows, one of which may have lost its drop or edit."""

    @property
    def paths(self) -> list[Path]:
        """The files on this machine that it is read from."""
        return [self.home] if self.home else []

    @property
    def note(self) -> str:
        """A note for the user about how this origin is read, if there is anything unusual."""
        return ""


class HubCard(NamedTuple):
    """The commit of a Hub dataset that is read, and the licence that its card states there."""

    revision: str | None
    license: str | None


@dataclass(frozen=True)
class File(Origin):
    """An origin that is a file of one of the known file types. `settings` are those of its dataset card."""

    settings: ReadSettings = field(default_factory=ReadSettings)
    hub_card: HubCard | None = None

    def open(self) -> BinaryIO:
        raise NotImplementedError

    @property
    def packed_size(self) -> int:
        """How many bytes it takes in storage, which limits how far it may be decompressed."""
        return self.size

    def content(self, file: BinaryIO, options: OpenOptions) -> Content:
        """Return the content of `file`, which `open` has returned."""
        return open_content(file, self.name, self.settings.overridden_by(options), self.packed_size)

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        with self.open() as file:
            for text in self.content(file, options).read():
                yield text, file.tell() / max(self.size, 1)

    def schema(self, options: OpenOptions) -> "pa.Schema | None":
        with self.open() as file:
            return self.content(file, options).schema()


@dataclass(frozen=True, kw_only=True)
class LocalFile(File):
    path: Path
    version: tuple[int, int]

    @classmethod
    def at(cls, path: Path) -> "LocalFile":
        resolved = path.resolve()
        status = path.stat()
        version = file_version(status)
        stamp = fingerprint(str(resolved), version, status.st_ctime_ns)
        return cls(path.name, str(resolved), stamp, status.st_size, resolved, path=resolved, version=version)

    @classmethod
    def capture(cls, stream: BinaryIO, name: str) -> "LocalFile":
        """Copy a stream that can be read only once, such as standard input, into the cache.

        The copy is named by its content, so the same bytes get the same journal.
        """
        digest = hashlib.sha256()
        temporary = cache_folder() / "spools" / f"{name}-{os.getpid()}"
        with staged(temporary) as copy:
            while block := stream.read(_READ_BYTES):
                digest.update(block)
                copy.write(block)
        stamp = digest.hexdigest()[:24]
        path = temporary.with_name(f"{stamp}.captured")
        if path.exists():  # Keep the earlier copy, which another process may be reading.
            temporary.unlink()
        else:
            temporary.rename(path)
        version = file_version(path.stat())
        return cls(name, f"captured:{stamp}", stamp, version[0], path=path, version=version)

    def open(self) -> BinaryIO:
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.name} cannot be read: {error.strerror}.") from None

    def as_json_file(self, options: OpenOptions) -> Path | None:
        with self.open() as file:
            return self.path if self.content(file, options).is_plain_json() else None

    def has_changed(self) -> bool:
        return not self.path.exists() or file_version(self.path.stat()) != self.version


def file_version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True, kw_only=True)
class RemoteFile(File):
    """A file behind a URL that fsspec can open."""

    url: str

    def open(self) -> BinaryIO:
        import fsspec

        filesystem, path = fsspec.core.url_to_fs(self.url)
        file: BinaryIO = filesystem.open(path, "rb", block_size=8 * _READ_BYTES)
        return file

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        try:
            yield from super().convert(options)
        except SoupError:
            raise
        except Exception as error:  # Each cloud's library has errors of its own.
            raise SoupError(f"Reading {self.key} failed: {first_line(error)}") from error


@dataclass(frozen=True, kw_only=True)
class Table(Origin):
    """An in-memory Arrow table. It is never pickled: other processes read its cached JSON copy."""

    table: "pa.Table | None" = field(repr=False, compare=False)

    def convert(self, options: OpenOptions) -> Iterator[tuple[bytes, float]]:
        from soup_tui.engine.storage.arrow_values import json_lines

        if self.table is None:
            raise SoupError(f"The cached copy of {self.name} is gone; open the table again.")
        done = 0
        for batch in self.table.to_batches(_ROWS_PER_BATCH):
            done += len(batch)
            yield json_lines(batch), done / len(self.table)

    def schema(self, options: OpenOptions) -> "pa.Schema | None":
        return None if self.table is None else self.table.schema

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"table": None}
