"""The SQLite file that keeps decisions. docs/formats.md describes its tables."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from soup_tui.engine.curation.decision import Decision, Step, Verb
from soup_tui.engine.errors import InputError, SoupError
from soup_tui.engine.files import data_folder, is_writable, staged
from soup_tui.engine.text import safe

VERSION = 1

_SCHEMA = (
    """CREATE TABLE steps (
        id INTEGER PRIMARY KEY, action TEXT NOT NULL, target INTEGER REFERENCES steps,
        label TEXT NOT NULL, author TEXT NOT NULL, time REAL NOT NULL, stamp TEXT NOT NULL,
        repeat TEXT)""",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, step INTEGER NOT NULL REFERENCES steps,
        digest INTEGER NOT NULL, copy INTEGER, position INTEGER NOT NULL,
        verb TEXT NOT NULL, reason TEXT NOT NULL, record BLOB)""",
    "CREATE INDEX unsettled ON decisions (step) WHERE copy IS NULL",
    f"PRAGMA user_version = {VERSION}",
)


class Entry(NamedTuple):
    """A decision as it is stored."""

    digest: int
    copy: int | None
    position: int
    verb: Verb
    reason: str
    record: bytes | None


class Journal:
    """Reads as empty until the first decision creates the file. Safe across threads and processes."""

    def __init__(self, key: str, home: Path | None, workspace: Path | None) -> None:
        """`key` names the file wherever it is, and `home` is its path if it is on this machine."""
        tag, name = (
            hashlib.sha256(os.fsencode(key)).hexdigest()[:12],
            key.rpartition("/")[2][-100:].replace(":", "-"),
        )
        self.path = (
            workspace.resolve() if workspace else data_folder() / "journals"
        ) / f"{name}-{tag}.sqlite"
        # Decisions that came with a read-only dataset count, and our first one starts from a copy of them.
        self._inherited = (
            home.parent / ".soup-tui" / f"{home.name}.sqlite" if home and not workspace else None
        )
        if (beside := self._inherited) and not self.path.exists():
            nearest = next(path for path in (beside, *beside.parents) if path.exists())
            self.path = beside if is_writable(nearest) else self.path
        self._connection: tuple[Path, sqlite3.Connection] | None = None
        self._lock = threading.RLock()

    @property
    def mapping_file(self) -> Path:
        return self.path.with_suffix(".columns.json")

    def append(self, step: Step, entries: Iterable[Entry]) -> None:
        """Add one step, under a new id. It is on disk when this returns."""
        self.append_all([(step, entries)])

    def append_all(self, steps: Iterable[tuple[Step, Iterable[Entry]]]) -> None:
        with self._transaction() as database:
            for step, entries in steps:
                values = step._replace(label=safe(step.label), author=safe(step.author))[1:]
                added = database.execute(
                    "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", values
                ).lastrowid
                database.executemany(
                    "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        (added, e.digest, e.copy, e.position, e.verb, safe(e.reason), e.record)
                        for e in entries
                    ),
                )

    def entry(self, identifier: int) -> Entry:
        [row] = self._query(
            "SELECT digest, copy, position, verb, reason, record FROM decisions WHERE id = ?", identifier
        )
        return Entry(*row)._replace(verb=Verb(row[3]))

    def steps(self, after: int) -> list[Step]:
        return [Step(*row) for row in self._query("SELECT * FROM steps WHERE id > ? ORDER BY id", after)]

    def anchors(self, after: int, last_step: int) -> list[tuple[int, int, int, int, int, str, str]]:
        """Each later decision's id, step, digest, copy (-1 if unsettled), position, verb and verdict."""
        return self._query(
            "SELECT id, step, digest, coalesce(copy, -1), position, verb, "
            "CASE WHEN verb IN ('judge', 'rule') THEN reason ELSE '' END FROM decisions "
            "WHERE id > ? AND step <= ? ORDER BY id",
            after,
            last_step,
        )

    def decision(self, identifier: int) -> Decision:
        [(verb, *rest)] = self._query(
            "SELECT verb, reason, author, time FROM decisions JOIN steps ON step = steps.id "
            "WHERE decisions.id = ?",
            identifier,
        )
        return Decision(Verb(verb), *rest)

    def record(self, identifier: int) -> bytes:
        return bytes(self._query("SELECT record FROM decisions WHERE id = ?", identifier)[0][0])

    def unsettled(self, stamp: str) -> list[tuple[int, int]]:
        """The id and position of each decision on this version of the file that lacks its copy number."""
        return self._query(
            "SELECT decisions.id, position FROM decisions INDEXED BY unsettled JOIN steps ON step = steps.id "
            "WHERE copy IS NULL AND stamp = ?",
            stamp,
        )

    def settle(self, copies_and_ids: Iterable[tuple[int, int]]) -> None:
        with self._transaction() as database:
            database.executemany("UPDATE decisions SET copy = ? WHERE id = ?", copies_and_ids)

    def _query(self, statement: str, *arguments: object) -> list[Any]:
        with self._lock, self._explained():
            path = next((path for path in (self.path, self._inherited) if path and path.exists()), None)
            if path is None or not self._version(database := self._connect(path)):
                return []
            return database.execute(statement, arguments).fetchall()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if not self.path.exists() and self._inherited and self._inherited.exists():
                with self._inherited.open("rb") as original, staged(self.path) as copy:
                    shutil.copyfileobj(original, copy)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self._connect(self.path) as database:
                database.execute("BEGIN IMMEDIATE")
                if not self._version(database):
                    for statement in _SCHEMA:
                        database.execute(statement)
                yield database

    def _connect(self, path: Path) -> sqlite3.Connection:
        if self._connection is None or self._connection[0] != path:
            # SQLite's default rollback journal is kept: WAL is unsafe on NFS.
            database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._connection = path, database
        return self._connection[1]

    def _version(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise InputError(f"The journal {self.path} was written by a newer soup-tui; upgrade to open it.")
        return version

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SoupError(f"The journal {self.path} cannot be used: {error}.") from error
