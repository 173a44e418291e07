"""Decides which files an operation may write.

An input is never overwritten, an existing file needs the user's consent, and of two concurrent writers only
one succeeds. An operation claims each output before it starts work, and `staging` checks the claim again as
it moves the file into place.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from stat import S_ISREG

from soup_tui.engine.core.errors import InputError, SoupError
from soup_tui.engine.core.files import JOURNAL_FOLDER, FileVersion, version_of
from soup_tui.engine.core.permissions import Audience
from soup_tui.engine.core.wording import option_name

STANDARD_INPUT = Path("-")


def default_checkpoint_path(output: Path) -> Path:
    """Where a job that asks a model saves the replies for this output."""
    return output.with_name(f"{output.name}.checkpoint.jsonl")


@dataclass(frozen=True)
class Guard:
    """The files that the running operation reads, and those that it may write.

    `inputs` are keyed by device and inode. `sources` are the inputs that the output's rows come from, and
    `is_raw` says that their decisions are ignored. `replaceable` files may be overwritten without consent, as
    when a pipeline wrote them itself. `claims` holds the version that each output had when it was claimed, or
    None if it did not exist.
    """

    inputs: dict[tuple[int, int], os.stat_result] = field(default_factory=dict)
    sources: tuple[Path, ...] = ()
    is_raw: bool = False
    replaceable: frozenset[Path] = frozenset()
    claims: dict[Path, FileVersion | None] = field(default_factory=dict)
    written: list[Path] = field(default_factory=list)

    @cached_property
    def audience(self) -> Audience:
        return Audience.of(self.inputs.values())

    def refuse_input(self, path: Path) -> None:
        """Raise InputError if `path` is an input or a journal.

        Inputs are compared by inode, which also catches links and a redirected standard input.
        """
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.stat()
            if (status.st_dev, status.st_ino) in self.inputs:
                raise InputError(f"{path} is the source, which is never written; name another output.")
        if JOURNAL_FOLDER in path.resolve().parts:
            raise InputError(f"{path} is among the journals in {JOURNAL_FOLDER}; name another output.")

    def claim(self, path: Path, *, force: bool) -> None:
        """Reserve `path` as an output, or raise InputError if it may not be written."""
        self.refuse_input(path)
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file to write.")
        resolved = path.resolve()
        version = version_of(path)
        if resolved in self.claims:
            self.check_unchanged(resolved)
        if version and not force and resolved not in self.replaceable:
            message = f"{path} already exists; use {option_name('force', True)} to replace it."
            if default_checkpoint_path(path).exists():
                message += (
                    f" The job that wrote it saved its replies: run it with {option_name('resume', True)} "
                    "to reuse them instead of paying again."
                )
            raise InputError(message)
        self.claims[resolved] = version

    def check_unchanged(self, resolved: Path) -> None:
        if version_of(resolved) != self.claims[resolved]:
            raise SoupError(
                f"Another program wrote {resolved} while this was running, so that file was left as it is "
                "and nothing was written. Name another output, or run this again."
            )


_active = ContextVar[Guard | None]("guard", default=None)


def current_guard() -> Guard:
    return _active.get() or Guard()


@contextmanager
def guarding(
    inputs: Iterable[Path],
    *,
    sources: Iterable[Path] = (),
    is_raw: bool = False,
    replaceable: Iterable[Path] = (),
) -> Iterator[Guard]:
    """Protect these inputs from being overwritten inside the block.

    Nested work, such as a step of a pipeline, also keeps the protection of the outer guard.
    """
    outer = current_guard()
    guard = replace(
        outer,
        inputs=outer.inputs | {(status.st_dev, status.st_ino): status for status in _regular_files(inputs)},
        sources=(*outer.sources, *sources),
        is_raw=outer.is_raw or is_raw,
        replaceable=outer.replaceable | {path.resolve() for path in replaceable},
    )
    token = _active.set(guard)
    try:
        yield guard
    finally:
        _active.reset(token)


def claim(*paths: Path | None, force: bool) -> None:
    """Reserve these outputs before any work is done, so that one that cannot be written fails early."""
    named = [path for path in paths if path]
    if len({path.resolve() for path in named}) < len(named):
        raise InputError("Two of the outputs are the same file; give each a name of its own.")
    guard = current_guard()
    for path in named:
        guard.claim(path, force=force)


def _regular_files(paths: Iterable[Path]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError, ValueError):  # What does not exist is reported by whatever opens it.
            status = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
            if S_ISREG(status.st_mode):
                yield status
