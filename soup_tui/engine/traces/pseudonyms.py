"""Pseudonyms that are the same in every ingest of a workspace, and that nobody without its key can reverse.

Each is an HMAC under a random key. docs/formats.md describes the key's file.
"""

import hmac
import os
import secrets
import stat
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import JOURNAL_FOLDER
from soup_tui.engine.core.output_guard import current_guard
from soup_tui.engine.core.permissions import OWNER_ONLY, Audience, make_shared_folder
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.location import link_if_absent
from soup_tui.engine.curation.trace_edits import is_pseudonym
from soup_tui.engine.inference.reply_checkpoint import digest

VERSION = 1
# The prefix of the id that a call gets if its log gives it none.
DERIVED_ID = "derived"
_FILE_NAME = "pseudonyms.key"
_KEY_BYTES = 32
_DIGITS = 16
# These follow from the other digits, and show whether a pseudonym was made with a given key.
_CHECK_DIGITS = 4


def _keyed_hash(text: str, key: bytes) -> str:
    return hmac.digest(key, text.encode(), "sha256").hex()


def pseudonym(prefix: str, value: object, key: bytes) -> str:
    """Return the pseudonym of a JSON value, such as `user_` and 20 hex digits."""
    name = f"{prefix}_{_keyed_hash(digest([prefix, value]), key)[:_DIGITS]}"
    return name + _keyed_hash(name, key)[:_CHECK_DIGITS]


def is_of_other_key(name: str, key: bytes) -> bool:
    """Return whether a pseudonym was made with another key than this one."""
    return not name.endswith(_keyed_hash(name[:-_CHECK_DIGITS], key)[:_CHECK_DIGITS])


def is_derived_id(trace_id: object) -> bool:
    return is_pseudonym(trace_id) and str(trace_id).startswith(DERIVED_ID)


class _KeyFile(msgspec.Struct):
    version: int
    key: bytes = b""


class PseudonymKey:
    """The key of one workspace: the `.soup-tui` folder beside an output, or a folder that the user named.

    Its file is created when `secret` is first used, so an ingest that needs no key leaves no folder behind.
    """

    def __init__(self, output: Path, workspace: Path | None) -> None:
        self._output = output
        self.path = (workspace or output.resolve().parent / JOURNAL_FOLDER) / _FILE_NAME

    @cached_property
    def secret(self) -> bytes:
        try:
            if not self.path.exists():
                self._create()
            content = self.path.read_bytes()
        except OSError as error:
            raise InputError(
                f"The key for pseudonyms, {self.path}, cannot be used: {error.strerror}. Ask its owner to "
                f"share it, or give {option_name('workspace', 'DIR')} for a key of your own."
            ) from None
        if self.path.stat().st_uid == os.geteuid():
            # These logs may be more private than those for which the key was made.
            self._audience().restrict(self.path)
        return self._parse(content)

    def _parse(self, content: bytes) -> bytes:
        with suppress(ValueError):
            stored = msgspec.json.decode(content, type=_KeyFile)
            if stored.version > VERSION:
                raise InputError(
                    f"{self.path} was written by a later release of soup-tui; upgrade to use it."
                )
            if len(stored.key) == _KEY_BYTES:
                return stored.key
        raise InputError(
            f"The key for pseudonyms, {self.path}, is damaged. Restore it from a backup, or delete it to "
            "start again with other pseudonyms."
        )

    def _audience(self) -> Audience:
        """Return who may read the key: a group that can ingest here, if it can read the data too.

        The key lets its reader test guesses at a pseudonym, so it is never readable by everyone.
        """
        folder = self.path.parent.stat()
        files = list(current_guard().inputs.values())
        with suppress(OSError):
            files.append(self._output.stat())
        of_data = Audience.of(files)
        if folder.st_mode & stat.S_IWGRP and (of_data.is_everyone or of_data.group == folder.st_gid):
            return replace(OWNER_ONLY, group=folder.st_gid)
        return OWNER_ONLY

    def _create(self) -> None:
        folder = self.path.parent
        folder.parent.mkdir(parents=True, exist_ok=True)
        if folder.name == JOURNAL_FOLDER:
            make_shared_folder(folder)
        folder.mkdir(exist_ok=True)
        draft = self.path.with_name(f".draft-{secrets.token_hex(6)}")
        try:
            with staged(draft, self._audience()) as file:
                file.write(msgspec.json.encode(_KeyFile(VERSION, secrets.token_bytes(_KEY_BYTES))))
            # Of two ingests that race, both go on with the key that arrived first.
            link_if_absent(draft, self.path)
        finally:
            draft.unlink(missing_ok=True)
