"""Stores the provenance of each output under a digest of its content.

So it follows the file when that is renamed or copied, and is not claimed by a file that has been edited.
The whole record is in the user's data folder. A shareable copy is beside the output, and travels with it.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from soup_tui.engine.core.files import JOURNAL_FOLDER, data_folder
from soup_tui.engine.core.permissions import make_shared_folder, share_like
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.history.sharing import shareable

VERSION = 1
_FOLDER = "history"
_READ_BYTES = 1 << 20
_NANOSECONDS_PER_SECOND = 10**9
# Archives and FAT disks round a file's time down by up to this much.
_COARSEST_TIME_NANOSECONDS = 2 * _NANOSECONDS_PER_SECOND


class WrittenFile(NamedTuple):
    """An output as it was when it had just been written. `modified` is in nanoseconds."""

    path: Path
    size: int
    digest: str
    modified: int

    @classmethod
    def at(cls, path: Path) -> "WrittenFile":
        status = path.stat()
        return cls(path.resolve(), status.st_size, _content_digest(path), status.st_mtime_ns)


class _Record(msgspec.Struct, kw_only=True):
    version: int
    name: str
    modified: int
    provenance: Provenance


def _content_digest(path: Path) -> str:
    """Hash a file with XXH3, which costs little beside writing it. SHA-256 takes ten times as long."""
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()


def save_provenance(file: WrittenFile, provenance: Provenance) -> None:
    """Store both records. The output is in place by now, so a folder that cannot be written is no error."""
    name = f"{file.size}-{file.digest}-{file.modified}.json"

    def save(folder: Path, content: Provenance) -> None:
        record = _Record(version=VERSION, name=file.path.name, modified=file.modified, provenance=content)
        with staged(folder / name) as stored:
            stored.write(msgspec.json.encode(record))

    with suppress(OSError, UnicodeError):
        save(_own_folder(file.size), provenance)
    with suppress(OSError, UnicodeError):
        beside = _folder_beside(file.path)
        make_shared_folder(beside.parent)
        make_shared_folder(beside)
        save(beside, shareable(provenance))
        share_like(beside / name, file.path)


def stored_provenance(path: Path) -> Provenance | None:
    """Return the provenance of a file whose content soup-tui wrote, or else None."""
    try:
        status = path.stat()
        folders = (_own_folder(status.st_size), _folder_beside(path))
        candidates = [each for folder in folders for each in folder.glob(f"{status.st_size}-*.json")]
        if not candidates:
            return None
        digest = _content_digest(path)
    except OSError:
        return None
    matching = []
    for stored, record in _read([each for each in candidates if digest in each.name]):
        is_in_place = stored.parent == _folder_beside(path) and record.name == path.name
        is_same_file = record.modified == status.st_mtime_ns and not _is_input_of(record, path)
        if is_same_file or is_in_place or _may_be_copy(record, path, status.st_mtime_ns):
            matching.append(((is_same_file, is_in_place, record.name == path.name, record.modified), record))
    if not matching:
        return None
    _, best = max(matching, key=lambda ranked: ranked[0])
    # Of the two records of one write, the user's own is read first, and has more detail.
    return next(record.provenance for _, record in matching if record.modified == best.modified)


def _own_folder(size: int) -> Path:
    # By size, so that one look-up shows that a file is no output, without reading it.
    return data_folder() / _FOLDER / str(size)


def _folder_beside(path: Path) -> Path:
    return path.parent / JOURNAL_FOLDER / _FOLDER


def _read(paths: list[Path]) -> Iterator[tuple[Path, _Record]]:
    for path in paths:
        with suppress(OSError, ValueError):
            record = msgspec.json.decode(path.read_bytes(), type=_Record)
            if record.version <= VERSION:
                yield path, record


def _is_input_of(record: _Record, path: Path) -> bool:
    return path.name != record.name and any(path.name in step.inputs for step in record.provenance.steps)


def _may_be_copy(record: _Record, path: Path, modified: int) -> bool:
    """Whether a file with the output's content may descend from it.

    An operation that changes nothing writes the same bytes as its input, which is older or has another name.
    """
    if modified % _NANOSECONDS_PER_SECOND == 0:
        modified += _COARSEST_TIME_NANOSECONDS
    return modified >= record.modified and not _is_input_of(record, path)
