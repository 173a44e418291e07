"""The errors that reach users. Each message says what happened and what to do, without a traceback."""

import errno
from collections.abc import Iterable

_OUT_OF_MEMORY_PHRASES = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc")
_DISK_FULL_PHRASES = ("No space left on device", "Disk quota exceeded", "database or disk is full")


class SoupError(Exception):
    """The base of all errors that are shown to users. On its own, it means that the work failed."""

    exit_code = 1


class InputError(SoupError):
    """A file, name or option that the user gave cannot be used."""

    exit_code = 3


class GateError(SoupError):
    """A quality gate rejected the data or the model."""

    exit_code = 2


class CancelledError(SoupError):
    """The work was stopped on request."""


def require_known_version(what: object, version: object, latest: int) -> None:
    """Raise InputError for a stored file whose format version is newer than this release can read."""
    if not isinstance(version, int) or version > latest:
        raise InputError(f"{what} was written by a newer soup-tui. Upgrade soup-tui to open it.")


def explain(error: BaseException) -> str:
    """Describe any exception in one line."""
    if isinstance(error, SoupError):
        return str(error)
    if is_disk_full(error):
        return disk_full_message(getattr(error, "filename", None))
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"{type(error).__name__}: {first_line(error)}"


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether a full disk or quota caused this error.

    SQLite, Arrow and safetensors set no errno, so their messages are searched for the system's wording.
    """
    while error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return True
        if any(phrase in str(error) for phrase in _DISK_FULL_PHRASES):
            return True
        error = error.__cause__ or error.__context__
    return False


def disk_full_message(path: object) -> str:
    """Return the message for a full disk.

    Our own write errors always name a path, so one without a path comes from a library's temporary file.
    """
    import tempfile

    where = path or f"in {tempfile.gettempdir()}"
    return f"The disk is full: no space is left to write {where}. Free some, and try again."


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a sentence about an unknown word: "; did you mean X?" or a full stop."""
    from difflib import get_close_matches

    matches = get_close_matches(word, list(known), n=1)
    return f"; did you mean {matches[0]}?" if matches else "."


def require_extra(extra: str, purpose: str, *packages: str) -> None:
    """Check that an optional extra is installed, without importing it."""
    from importlib.metadata import PackageNotFoundError, version

    for package in packages:
        try:
            version(package)
        except PackageNotFoundError:
            raise SoupError(
                f"{purpose} needs {package}, from the {extra} extra: "
                f'run `pip install ".[{extra}]"` in the soup-tui checkout.'
            ) from None


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an allocation failed.

    On a CPU torch raises a plain RuntimeError, so only its text tells.
    """
    text = str(error).lower()
    return isinstance(error, MemoryError) or any(phrase in text for phrase in _OUT_OF_MEMORY_PHRASES)
