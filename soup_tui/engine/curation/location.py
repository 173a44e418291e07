"""Where a file's journal lives, and who may write it."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import JOURNAL_FOLDER, data_folder, is_writable
from soup_tui.engine.core.permissions import make_shared_folder, share_like
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.database import JournalDatabase
from soup_tui.engine.storage.origins import Origin

# These two shape the file names of existing journals, so they must not change.
_KEY_HASH_LENGTH = 12
_MAX_NAME_LENGTH = 100
_ANY_WRITE_PERMISSION = 0o222


class Location:
    """The place where one data file's journal is stored.

    That is normally beside the file, shared by every account that may write there. A remote or read-only
    dataset has its journal in the user's data folder instead, on top of any journal that came with it.
    """

    def __init__(self, origin: Origin, workspace: Path | None) -> None:
        self._source = origin.home
        self.workspace = workspace and workspace.resolve()
        key_hash = hashlib.sha256(os.fsencode(origin.key)).hexdigest()[:_KEY_HASH_LENGTH]
        name = origin.key.rpartition("/")[2][-_MAX_NAME_LENGTH:].replace(":", "-")
        self._private_path = (self.workspace or data_folder() / "journals") / f"{name}-{key_hash}.sqlite"
        self.beside = journal_beside(origin.home, origin.section) if origin.home and not workspace else None
        self.is_shared = bool(self.beside and _can_write(self.beside))
        self.path = self.beside if self.beside and self.is_shared else self._private_path

    @property
    def mapping_file(self) -> Path:
        """The column mapping file to read.

        It may have come with a read-only dataset, or date from a time when this dataset was read-only.
        """
        files = (path.with_suffix(".columns.json") for path in (self.path, self.other_path) if path)
        return next((file for file in files if os.access(file, os.R_OK)), self.writable_mapping_file)

    @property
    def writable_mapping_file(self) -> Path:
        """The column mapping file to write."""
        return self.path.with_suffix(".columns.json")

    @property
    def other_path(self) -> Path | None:
        """The other place where a journal may be. It is never written, but its decisions count too."""
        return self._private_path if self.is_shared else self.beside

    @property
    def is_private(self) -> bool:
        """Whether other accounts that open the file will not see this journal."""
        return bool(self.beside) and not self.is_shared

    def database(self, *, keep_open: bool) -> JournalDatabase:
        return JournalDatabase(self.path, original=self.other_path, create=self._create, keep_open=keep_open)

    def check_writable(self) -> None:
        """Raise if the user may write to the data's folder but not to the shared journal in it.

        Falling back to a private journal there would silently diverge from everyone else's.
        """
        if self.beside and self.is_private and is_writable(self.beside.parent.parent):
            blocked = self.beside if os.path.exists(self.beside) else self.beside.parent  # noqa: PTH110 - it never raises
            raise InputError(
                f"Nothing was saved, as you may not write {blocked}. Its owner can share it by opening the "
                f"dataset once, or with `chmod -R g+w {self.beside.parent}`; "
                f"{option_name('workspace', 'DIR')} keeps a journal of your own instead."
            )

    @property
    def private_note(self) -> str:
        """A warning that others who can write beside the file will not see the user's decisions, or ""."""
        if not self.beside or self.is_shared:
            return ""
        folder = self.beside.parent.parent
        if not folder.stat().st_mode & _ANY_WRITE_PERMISSION:
            return ""
        return f"You may not write in {folder}, so this is saved for you alone, in {self.path}."

    def make_folder(self) -> None:
        if self.is_shared:
            make_shared_folder(self.path.parent)
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)

    def update_permissions(self) -> None:
        """Give the journal the data file's permissions.

        Those may have changed since the journal was created, and version 1 left its permissions to the umask.
        """
        with suppress(OSError):
            if self.is_shared and self.path.exists():
                make_shared_folder(self.path.parent)
            if self._source and self.path.exists():
                share_like(self.path, self._source)

    def _create(self) -> None:
        if self.path.exists():
            return
        self.make_folder()
        draft = self.path.with_name(f".draft-{secrets.token_hex(6)}")
        try:
            with staged(draft) as file:
                if self.other_path and self.other_path.exists():
                    with self.other_path.open("rb") as original:
                        shutil.copyfileobj(original, file)
            if self._source:
                share_like(draft, self._source)
            link_if_absent(draft, self.path)
        finally:
            draft.unlink(missing_ok=True)


def catalog_file() -> Path:
    return data_folder() / "catalog.sqlite"


def any_journal_near(locations: Sequence[Location]) -> bool:
    """Return whether these files could have any decision, in their folders' journals or in the catalog."""
    folders = {path.parent for location in locations for path in (location.path, location.other_path) if path}
    return any(map(os.path.exists, (catalog_file(), *folders)))


def journal_beside(file: Path, section: str = "") -> Path:
    """Return the path of a file's journal. Each sheet of a workbook or member of an archive has its own."""
    tag = "-" + hashlib.sha256(os.fsencode(section)).hexdigest()[:_KEY_HASH_LENGTH] if section else ""
    return file.parent / JOURNAL_FOLDER / f"{file.name}{tag}.sqlite"


def _can_write(journal: Path) -> bool:
    """Return whether a journal is writable. Its folder must be too, as SQLite creates a second file there."""
    try:
        if not journal.parent.exists():
            return is_writable(journal.parent.parent)
        return is_writable(journal.parent) and (not journal.exists() or is_writable(journal))
    except PermissionError:
        return False


def link_if_absent(draft: Path, path: Path) -> None:
    """Put the draft in place, unless another process has created the journal meanwhile."""
    try:
        os.link(draft, path)
    except OSError:  # The path exists, or the file system has no hard links.
        if not path.exists():
            draft.rename(path)
