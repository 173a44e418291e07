"""The folder that an export is written to. Its files arrive together, or not at all."""

import json
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from soup_tui.engine.core.card_file import README, is_unedited
from soup_tui.engine.core.errors import InputError, require_known_version
from soup_tui.engine.core.staging import swap
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.runtime.lock import take
from soup_tui.engine.training.runs.run import CHECKPOINT_STATE_FILE, Run

VERSION = 1
# Lists the export's files, so that the next export removes those and no others.
_MANIFEST = ".soup-tui-export.json"
_WORK_FOLDER = ".soup-tui-partial"
# A server would load any of these along with the new files, or instead of them.
_MODEL_FILES = ("*.safetensors", "*.safetensors.index.json", "*model*.bin", "adapter_config.json")


class Drafts(NamedTuple):
    """What is put in `files` becomes the export, and what is put in `scratch` is deleted."""

    files: Path
    scratch: Path


class ExportFolder:
    """`inputs` are the folders that the model is read from, which are never written."""

    def __init__(self, path: Path, inputs: Iterable[Path], *, force: bool) -> None:
        self.path = path
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; name a folder to write.")
        is_input = any(folder.exists() and path.exists() and path.samefile(folder) for folder in inputs)
        if is_input or Run(path).state_file.exists() or (path / CHECKPOINT_STATE_FILE).exists():
            raise InputError(
                f"{path} holds a run or its base model, which is never written; name another output."
            )
        self._force = force
        # The new names of the user's own files that had the name of one of the export's.
        self.set_aside: list[str] = []
        self._require_consent()

    @contextmanager
    def writing(self) -> Iterator[Drafts]:
        """The drafts are in the folder itself, so that they are on its disk, which has to hold the model."""
        was_created = not self.path.exists()
        work = self.path / _WORK_FOLDER
        work.mkdir(parents=True, exist_ok=True)
        lock = take(work / "lock")
        if lock is None:
            raise InputError(f"Another export is being written to {self.path}. Wait, or name another output.")
        try:
            with lock:
                drafts = Drafts(work / "files", work / "scratch")
                for folder in drafts:
                    shutil.rmtree(folder, ignore_errors=True)  # An export that was killed left it.
                    folder.mkdir()
                yield drafts
                self._commit(drafts.files)
        finally:
            shutil.rmtree(work, ignore_errors=True)
            if was_created:
                with suppress(OSError):  # It is empty only if the export failed.
                    self.path.rmdir()

    def files(self) -> dict[str, Path]:
        """The export's files, by their names within it."""
        found = (path for name in self._listed_names() for path in _files_in(self.path / name))
        return {path.relative_to(self.path).as_posix(): path for path in sorted(found)}

    def _require_consent(self) -> None:
        if not self._force and any(path.name != _WORK_FOLDER for path in self.path.glob("*")):
            raise InputError(
                f"{self.path} already exists and is not empty; "
                f"use {option_name('force', True)} to write there."
            )

    def _listed_names(self) -> list[str]:
        try:
            manifest = json.loads((self.path / _MANIFEST).read_bytes())
            require_known_version(f"The export in {self.path}", manifest["version"], VERSION)
            # Only names that are in the folder count, so an edited list can remove nothing outside it.
            return [path.name for path in self.path.iterdir() if path.name in manifest["files"]]
        except (OSError, ValueError, KeyError, TypeError):
            return []

    def _commit(self, drafts: Path) -> None:
        self._require_consent()
        names = sorted(path.name for path in drafts.iterdir())
        earlier = self._listed_names()
        for pattern in _MODEL_FILES:
            for path in self.path.glob(pattern):
                if path.name not in (*names, *earlier):
                    raise InputError(
                        f"{path} is another model's, and would be loaded with this one. Move it away, or "
                        "name another output."
                    )
        manifest = drafts / _MANIFEST
        manifest.write_text(json.dumps({"version": VERSION, "files": names}))
        # safetensors and Ollama write files that only their owner can read. This one has the umask's mode.
        ordinary_mode = stat.S_IMODE(manifest.stat().st_mode)
        for path in _files_in(drafts):
            with suppress(PermissionError):  # Some network mounts have one mode for all their files.
                path.chmod(ordinary_mode)
        for name in names:
            if (self.path / name).exists() and (name not in earlier or _is_edited_card(self.path / name)):
                self._move_aside(name)
        removals: dict[Path, Path | None] = dict.fromkeys(self.path / name for name in earlier)
        swap(removals | {self.path / name: drafts / name for name in (*names, _MANIFEST)})

    def _move_aside(self, name: str) -> None:
        candidates = (self.path / f"{name}.old{number or ''}" for number in count())
        target = next(path for path in candidates if not path.exists())
        (self.path / name).rename(target)
        self.set_aside.append(target.name)


def _is_edited_card(path: Path) -> bool:
    return path.name == README and not is_unedited(path.read_text("utf-8", errors="replace"))


def _files_in(path: Path) -> list[Path]:
    return [each for each in path.rglob("*") if each.is_file()] if path.is_dir() else [path]
