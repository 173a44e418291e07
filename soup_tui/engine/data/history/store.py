"""Stores the provenance of each output under a digest of its content.

So it follows the file when that is renamed or copied, and is not claimed by a file that has been edited.
The whole record is in the user's data folder. A shareable copy in `.soup-tui/` travels with the output's
folder, but an output never creates that: scripts expect its folder to hold only what they asked for.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import xxhash

from soup_tui.engine.core.files import JOURNAL_FOLDER, FileVersion, data_folder, version_of
from soup_tui.engine.core.permissions import make_shared_folder, share_like
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.data.history.sharing import shareable

VERSION = 1
_FOLDER = "history"
_READ_BYTES = 1 << 20
_NANOSECONDS_PER_SECOND = 10**9
# Archives and FAT disks round a file's time down by up to this much.
_COARSEST_TIME_NANOSECONDS = 2 * _NANOSECONDS_PER_SECOND
# The folder or the number that tells two files of one name apart.
_NAME_NOTE = re.compile(r" \((in .*|\d+)\)\Z")


class WrittenFile(NamedTuple):
    """An output as it was when it had just been written."""

    path: Path
    version: FileVersion
    digest: str

    @classmethod
    def at(cls, path: Path) -> "WrittenFile | None":
        version = version_of(path)
        return version and cls(path.resolve(), version, _content_digest(path))


class _Record(msgspec.Struct, kw_only=True):
    version: int
    name: str
    file: FileVersion
    may_equal_input: bool
    provenance: Provenance


def _content_digest(path: Path) -> str:
    """Hash a file with XXH3, which costs little beside writing it, unlike SHA-256."""
    digest = xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_READ_BYTES):
            digest.update(block)
    return digest.hexdigest()


def save_provenance(file: WrittenFile, provenance: Provenance, *, may_equal_input: bool = False) -> None:
    """The output is in place by now, so a record that cannot be written is no error."""
    record = _Record(
        version=VERSION,
        name=_record_name(file.path),
        file=file.version,
        may_equal_input=may_equal_input,
        provenance=provenance,
    )
    with suppress(OSError):
        folder = _own_folder(file.version.size)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _file_name(file)).write_bytes(msgspec.json.encode(record))
    with suppress(OSError):
        if (file.path.parent / JOURNAL_FOLDER).is_dir():
            _save_beside(file, record)


def copy_provenance_beside(path: Path) -> bool:
    """Put a file's provenance into `.soup-tui/` beside it. Return whether it has any."""
    record = _find_record(path)
    file = WrittenFile.at(path)
    if record and file:
        make_shared_folder(path.parent / JOURNAL_FOLDER)
        _save_beside(file, msgspec.structs.replace(record, name=_record_name(path)))
    return bool(record)


def _save_beside(file: WrittenFile, record: _Record) -> None:
    stored = _folder_beside(file.path) / _file_name(file)
    make_shared_folder(stored.parent)
    stored.touch(0o600)
    share_like(stored, file.path)
    shared = msgspec.structs.replace(record, provenance=shareable(record.provenance))
    stored.write_bytes(msgspec.json.encode(shared))


def stored_provenance(path: Path) -> Provenance | None:
    """Return the provenance of a file whose content soup-tui wrote, or else None."""
    record = _find_record(path)
    return record.provenance if record else None


def _find_record(path: Path) -> _Record | None:
    """Of the records with the file's content, return the one that most surely is about this file."""
    try:
        version = version_of(path)
        if not version or not version.size:
            return None
        folders = (_own_folder(version.size), _folder_beside(path))
        candidates = [each for folder in folders for each in folder.glob(f"{version.size}-*.json")]
        digest = _content_digest(path) if candidates else ""
    except OSError:
        return None
    ranked = []
    for stored, record in _read([each for each in candidates if digest in each.name]):
        is_same_file = record.file == version
        has_same_name = record.name == _record_name(path)
        is_in_place = has_same_name and stored.parent == _folder_beside(path)
        if is_same_file or is_in_place or _may_be_copy(record, path, version.modified):
            ranked.append(((is_same_file, is_in_place, has_same_name, record.file.modified), record))
    if not ranked:
        return None
    _, best = max(ranked, key=lambda pair: pair[0])
    # Of the two records of one write, the user's own is read first, and has more detail.
    return next(record for _, record in ranked if record.file == best.file)


def _own_folder(size: int) -> Path:
    # By size, so that one look-up shows that a file is no output, without reading it.
    return data_folder() / _FOLDER / str(size)


def _folder_beside(path: Path) -> Path:
    return path.parent / JOURNAL_FOLDER / _FOLDER


def _file_name(file: WrittenFile) -> str:
    return f"{file.version.size}-{file.digest}-{file.version.inode}-{file.version.modified}.json"


def _record_name(path: Path) -> str:
    return path.name.encode(errors="replace").decode()


def _read(paths: list[Path]) -> Iterator[tuple[Path, _Record]]:
    for path in paths:
        with suppress(OSError, ValueError):
            record = msgspec.json.decode(path.read_bytes(), type=_Record)
            if record.version <= VERSION:
                yield path, record


def _may_be_copy(record: _Record, path: Path, modified: int) -> bool:
    """Whether a file with the output's content may descend from it.

    An operation that changes nothing writes the same bytes as its input, which is older and has its own name.
    """
    has_input_name = any(
        path.name in (_NAME_NOTE.sub("", name), name)
        for step in record.provenance.steps
        for name in step.inputs
    )
    if record.may_equal_input and has_input_name and path.name != record.name:
        return False
    if modified % _NANOSECONDS_PER_SECOND == 0:
        modified += _COARSEST_TIME_NANOSECONDS
    return modified >= record.file.modified
