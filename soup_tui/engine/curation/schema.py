"""The journal's tables, and their migration from earlier versions."""

import sqlite3
from pathlib import Path

from soup_tui.engine.core.errors import require_known_version
from soup_tui.engine.curation.identity import digest

VERSION = 5

TABLES = (
    """CREATE TABLE steps (
        id INTEGER PRIMARY KEY, uid TEXT NOT NULL, action TEXT NOT NULL, target TEXT,
        label TEXT NOT NULL, author TEXT NOT NULL, time REAL NOT NULL, saved REAL NOT NULL,
        repeat TEXT, pending TEXT, followed TEXT)""",
    """CREATE TABLE versions (
        id INTEGER PRIMARY KEY, stamp TEXT NOT NULL, reading TEXT NOT NULL, file TEXT NOT NULL,
        UNIQUE (stamp, reading))""",
    """CREATE TABLE snapshots (
        id INTEGER PRIMARY KEY AUTOINCREMENT, version INTEGER NOT NULL UNIQUE REFERENCES versions,
        examples BLOB NOT NULL)""",
    """CREATE TABLE decisions (
        id INTEGER PRIMARY KEY, step INTEGER NOT NULL REFERENCES steps,
        version INTEGER NOT NULL REFERENCES versions, key INTEGER NOT NULL,
        verb TEXT NOT NULL, reason TEXT NOT NULL, position INTEGER NOT NULL,
        example INTEGER NOT NULL, exact INTEGER, trace INTEGER NOT NULL, fields INTEGER NOT NULL,
        copy INTEGER NOT NULL, copies INTEGER, twins INTEGER NOT NULL,
        sketch BLOB, record BLOB, edit TEXT, flag TEXT)""",
    "CREATE INDEX unsettled ON decisions (id) WHERE copies IS NULL",
)

_FROM_VERSION_1 = (
    "DROP INDEX unsettled",
    "ALTER TABLE decisions RENAME TO old_decisions",
    "ALTER TABLE steps RENAME TO old_steps",
    *TABLES,
    """INSERT INTO steps
        SELECT own.id, step_uid(own.author, own.time), own.action,
            CASE WHEN undone.id IS NOT NULL THEN step_uid(undone.author, undone.time) END,
            own.label, own.author, own.time, own.time, own.repeat, NULL, NULL
        FROM old_steps AS own LEFT JOIN old_steps AS undone ON own.target = undone.id""",
    "INSERT INTO versions VALUES (1, '', '{}', '')",
    """INSERT INTO decisions
        SELECT id, step, 1, decision_key(digest, coalesce(copy, 0), verb), verb, reason, position,
            digest, NULL, 0, 0, coalesce(copy, -1), NULL, 1, NULL, record, NULL, NULL
        FROM old_decisions""",
    "DROP TABLE old_decisions",
    "DROP TABLE old_steps",
)
# The statements that bring a journal of each version up to date. An empty file has version 0.
_UPGRADES = {0: TABLES, 1: _FROM_VERSION_1, 2: ("ALTER TABLE decisions ADD COLUMN flag TEXT",), 3: (), 4: ()}


def step_uid(author: str, time: float) -> str:
    """Derive the uid of a version 1 step.

    Version 1 identified a step by its author and time, so its journals and its exports get the same uid.
    """
    return digest(ascii((author, time)).encode()).to_bytes(8, signed=True).hex()


def decision_key(record_digest: int, copy: int, verb: str) -> int:
    """Derive the key of a version 1 decision, which stored none."""
    return digest(f"{record_digest} {copy} {verb}".encode())


def version_in(connection: sqlite3.Connection, path: Path) -> int:
    """Return a journal's schema version, or 0 if the file is still empty."""
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    require_known_version(f"The journal {path}", version, VERSION)
    return version


def upgrade(connection: sqlite3.Connection, path: Path) -> None:
    """Create the tables, or migrate them from an earlier version. Call this inside a transaction.

    Version 1 decisions get their example digests later, once their rows have been found.
    """
    version = version_in(connection, path)
    if version == VERSION:
        return
    connection.create_function("step_uid", 2, step_uid)
    connection.create_function("decision_key", 3, decision_key)
    for statement in _UPGRADES[version]:
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {VERSION}")


def upgraded_copy(connection: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    """Return an upgraded in-memory copy of a journal, for reading it without changing the file."""
    copy = sqlite3.connect(":memory:", isolation_level=None)
    connection.backup(copy)
    upgrade(copy, path)
    return copy
