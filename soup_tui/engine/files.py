"""Where our files live, and how an output is put in place."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import platformdirs

from soup_tui.engine.errors import InputError

_APP = "soup-tui"


def cache_folder() -> Path:
    """For what can be rebuilt."""
    return platformdirs.user_cache_path(_APP)


def data_folder() -> Path:
    """For what cannot."""
    return platformdirs.user_data_path(_APP)


def config_file() -> Path:
    return platformdirs.user_config_path(_APP) / "config.yaml"


def is_writable(path: Path) -> bool:
    # Root passes the access check everywhere, so a folder without write bits is respected too.
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def check_output(path: Path, *, force: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write.")
    if path.exists() and not force:
        raise InputError(f"{path} already exists; use --force to replace it.")


@contextlib.contextmanager
def staged(path: Path) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_name(f".soup-tui-{secrets.token_hex(6)}.partial")
    nameless = _open_nameless(path.parent)
    try:
        with nameless or staging.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # A directory descriptor makes Python call linkat, which follows the /proc link.
                os.link(f"/proc/self/fd/{file.fileno()}", staging, src_dir_fd=file.fileno())
        if path.exists():
            shutil.copymode(path, staging)
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def publish(files: Mapping[Path, Path | None]) -> None:
    """Move each finished file to its target, or remove a target that has none: all of them, or none.

    The last target marks the set as whole, so it is the first to go and the last to come.
    """
    targets = {path.resolve(): ready for path, ready in files.items()}
    spare = {path: path.with_name(f".soup-tui-{secrets.token_hex(6)}.previous") for path in targets}
    placed = []
    try:
        for path in reversed(targets):
            if path.exists():
                path.replace(spare[path])
        for path, ready in targets.items():
            if ready:
                with ready.open("rb") as source, staged(path) as file:
                    shutil.copyfileobj(source, file)
                placed.append(path)
    except BaseException:
        for path in reversed(placed):
            path.unlink()
        for path in (each for each in targets if spare[each].exists()):
            spare[path].replace(path)
        raise
    for path in spare.values():
        path.unlink(missing_ok=True)


def _open_nameless(folder: Path) -> BinaryIO | None:
    """A file that vanishes if we are killed. Linux has these, though not on NFS."""
    if hasattr(os, "O_TMPFILE"):
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None
