"""The SQLite file that keeps one data file's decisions. docs/formats.md describes its tables."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.decision import ASSIGNMENT_VERBS, VERDICT_VERBS, Change, Decision, Flag, Step, Verb
from soup_tui.engine.core.errors import InputError, SoupError, disk_full_message, is_disk_full
from soup_tui.engine.core.files import FileVersion, version_of
from soup_tui.engine.core.text import safe
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation import schema
from soup_tui.engine.curation.identity import Reading
from soup_tui.engine.curation.row_states import NO_ROW

# A file that was written this recently may be written again without its modification time changing.
_MTIME_RESOLUTION_SECONDS = 2
# How long SQLite waits for another process to release its lock.
BUSY_TIMEOUT_SECONDS = 30
# Nobody can save during a read, so a long one would hold up a reviewer's keys.
_IDS_PER_QUERY = 1000


class SourceVersion(NamedTuple):
    """One version of the data file. Row positions are valid only while its `stamp` stays the same."""

    stamp: str
    reading: Reading
    file: str = ""


class Entry(NamedTuple):
    """The columns of a stored decision. `key` identifies it within its step, in every journal.

    The file has `copies` rows with the same example, and the decision is on the one numbered `copy`. Of those
    rows, `twins` are identical to it in every way. `copies` is None until a scan has counted them.

    `exact` is None for a version 1 decision whose row has not been found. `example` is then the digest of the
    whole record. `flag` is the Flag that is dismissed or restored, as JSON.
    """

    key: int
    verb: Verb
    reason: str
    position: int
    example: int
    exact: int | None
    trace: int
    fields: int
    copy: int
    copies: int | None
    twins: int
    sketch: bytes | None = None
    record: bytes | None = None
    edit: str | None = None
    flag: str | None = None

    @property
    def has_no_row(self) -> bool:
        """Whether it is on no single row, as a block of patches and the dismissal of some findings are."""
        return self.verb is Verb.PATCH or (self.flag is not None and not self.example)


def flag_to_json(flag: Flag | None) -> str | None:
    return json.dumps(flag._asdict()) if flag else None


def flag_from_json(text: str) -> Flag:
    return Flag(**json.loads(text))


def entry_without_row(key: int, change: Change) -> Entry:
    """Turn a change that is on no single row into an entry. It needs no digests."""
    return Entry(
        key,
        change.verb,
        change.reason,
        NO_ROW,
        example=0,
        exact=0,
        trace=0,
        fields=0,
        copy=0,
        copies=0,
        twins=1,
        flag=flag_to_json(change.flag),
    )


class StoredDecision(NamedTuple):
    """An entry with its id, its step's id, and the version of the file that it was made on."""

    id: int
    step: int
    version: SourceVersion
    entry: Entry


# A decision's id, step id, version id, position and verb, and its reason if a row's state needs that.
Outline = tuple[int, int, int, int, str, str]
# A step to append, and its decisions with the version of the file that each was made on.
NewStep = tuple[Step, Iterable[tuple[SourceVersion, Entry]]]

_ENTRY_COLUMNS = ", ".join(Entry._fields)
_STEP_COLUMNS = ", ".join(Step._fields)
_VERBS_WITH_OUTLINED_REASON = ", ".join(f"'{verb}'" for verb in (*VERDICT_VERBS, *ASSIGNMENT_VERBS))


class JournalDatabase:
    """The SQLite database of one file's decisions. It is safe across threads and processes.

    The file is created by the first write. Until then, reads go to the `original` database if there is one,
    and otherwise find nothing; `create` starts the file from a copy of the original. Leave `keep_open` off
    for a dataset of many files, which cannot hold a connection to each.
    """

    def __init__(
        self,
        path: Path,
        *,
        original: Path | None = None,
        create: Callable[[], None] | None = None,
        keep_open: bool = False,
    ) -> None:
        self.path = path
        self._original = original
        self._create = create
        self._keep_open = keep_open
        # The connection that is kept open, after the inode of its file.
        self._open_connection: tuple[int, sqlite3.Connection] | None = None
        self._last_seen: FileVersion | None = None
        self._lock = threading.RLock()

    @property
    def file(self) -> Path | None:
        """The file that reads go to, or None if there is none yet."""
        return next((path for path in (self.path, self._original) if path and path.exists()), None)

    def may_have_changed(self) -> bool:
        """Return whether the file may have been written since the last call.

        This avoids opening each of thousands of journals only to find nothing new.
        """
        if self._keep_open:
            return True
        current = version_of(self.path)
        if current is None and self._original:
            current = version_of(self._original)
        has_changed = current is not None and current != self._last_seen
        is_mtime_reliable = current and time.time() - current.modified / 1e9 > _MTIME_RESOLUTION_SECONDS
        self._last_seen = current if is_mtime_reliable else None
        return has_changed

    def steps(self, after: int = 0) -> list[Step]:
        rows = self._query(f"SELECT {_STEP_COLUMNS} FROM steps WHERE id > ? ORDER BY id", after)
        return list(map(Step._make, rows))

    def first_step(self) -> Step | None:
        return next(
            map(Step._make, self._query(f"SELECT {_STEP_COLUMNS} FROM steps ORDER BY id LIMIT 1")), None
        )

    def versions(self) -> dict[int, SourceVersion]:
        rows = self._query("SELECT id, stamp, reading, file FROM versions")
        return {
            version_id: SourceVersion(stamp, Reading.from_json(reading), file)
            for version_id, stamp, reading, file in rows
        }

    def outlines(self, after: int, last_step: int) -> list[Outline]:
        """Return the outlines of the decisions whose ids are above `after`, up to a step."""
        return self._query(
            "SELECT id, step, version, position, verb, "
            f"CASE WHEN verb IN ({_VERBS_WITH_OUTLINED_REASON}) THEN reason ELSE '' END FROM decisions "
            "WHERE id > ? AND step <= ? ORDER BY id",
            after,
            last_step,
        )

    def stored(self, ids: Iterable[int] | None = None) -> list[StoredDecision]:
        """Return the decisions with these ids, or all decisions."""
        return self._stored("1") if ids is None else self._stored_among("id", ids)

    def decisions_on_examples(self, examples: Iterable[int]) -> list[StoredDecision]:
        """Return the decisions on rows that have these example digests."""
        return self._stored_among("example", examples)

    def unsettled(self) -> list[StoredDecision]:
        """Return the decisions whose rows' copies have not been counted yet."""
        return self._stored("copies IS NULL")

    def _stored_among(self, column: str, values: Iterable[int]) -> list[StoredDecision]:
        return self._stored(f"{column} IN (SELECT value FROM json_each(?))", json.dumps(list(values)))

    def _stored(self, condition: str, *arguments: object) -> list[StoredDecision]:
        rows = self._query(
            f"SELECT id, step, version, {_ENTRY_COLUMNS} FROM decisions WHERE {condition}", *arguments
        )
        versions = self.versions() if rows else {}
        verbs = {verb.value: verb for verb in Verb}
        return [
            StoredDecision(row[0], row[1], versions[row[2]], Entry(row[3], verbs[row[4]], *row[5:]))
            for row in sorted(rows)
        ]

    def block_outlines(self, ids: Iterable[int]) -> list[tuple[int, bytes]]:
        """Return the version id and the sketch of these blocks of patches, without reading the patches."""
        return self._query(
            "SELECT version, sketch FROM json_each(?) AS given JOIN decisions ON decisions.id = given.value "
            "ORDER BY given.key",
            json.dumps(list(ids)),
        )

    def versions_with_patches(self) -> set[int]:
        return {row[0] for row in self._query("SELECT DISTINCT version FROM decisions WHERE verb = 'patch'")}

    def examples(self, after: int) -> list[tuple[int, int, int]]:
        """Return the id, example digest and trace digest of each decision whose id is above `after`."""
        return self._query("SELECT id, example, trace FROM decisions WHERE id > ?", after)

    def keys_of(self, uids: Iterable[str]) -> list[tuple[str, int, int]]:
        """Return the step uid, key and step id of each decision in the steps with these uids."""
        return self._query(
            "SELECT uid, key, step FROM decisions JOIN steps ON step = steps.id "
            "WHERE uid IN (SELECT value FROM json_each(?))",
            json.dumps(list(uids)),
        )

    def decision(self, decision_id: int) -> Decision:
        return self.decisions([decision_id])[decision_id]

    def decisions(self, ids: list[int]) -> dict[int, Decision]:
        decisions: dict[int, Decision] = {}
        for start in range(0, len(ids), _IDS_PER_QUERY):
            rows = self._query(
                "SELECT decisions.id, verb, reason, author, time FROM decisions "
                "JOIN steps ON step = steps.id WHERE decisions.id IN (SELECT value FROM json_each(?))",
                json.dumps(ids[start : start + _IDS_PER_QUERY]),
            )
            decisions |= {decision_id: Decision(Verb(verb), *rest) for decision_id, verb, *rest in rows}
        return decisions

    def count_reasons(self, ids: list[int]) -> list[tuple[int, Verb, str, int]]:
        """Count these decisions by step, verb and reason. An id counts as often as it is given."""
        rows = self._query(
            "SELECT step, verb, reason, count(*) FROM json_each(?) AS given "
            "JOIN decisions ON decisions.id = given.value GROUP BY step, verb, reason",
            json.dumps(ids),
        )
        return [(step, Verb(verb), reason, total) for step, verb, reason, total in rows]

    def snapshot_ids(self) -> list[int]:
        """Return the ids of the file versions that have a snapshot, the latest first."""
        return [row[0] for row in self._query("SELECT version FROM snapshots ORDER BY id DESC")]

    def snapshot(self, version: int) -> NDArray[np.int64]:
        """Return the example digest of each row of a file version, in the file's order."""
        rows = self._query("SELECT examples FROM snapshots WHERE version = ?", version)
        return np.frombuffer(rows[0][0] if rows else b"", "<i8")

    def snapshot_rows(self, version: SourceVersion) -> int:
        """Return how many rows the snapshot of a file version has, or 0 if it has no snapshot."""
        rows = self._query(
            "SELECT length(examples) / 8 FROM snapshots JOIN versions ON version = versions.id "
            "WHERE stamp = ? AND reading = ?",
            version.stamp,
            version.reading.to_json(),
        )
        return int(rows[0][0]) if rows else 0

    def append(
        self, new_steps: Iterable[NewStep], snapshots: Sequence[tuple[SourceVersion, NDArray[np.int64]]] = ()
    ) -> None:
        """Add steps under new ids. They are on disk when this returns."""
        placeholders = ", ".join("?" * len(Entry._fields))
        with self._transaction() as connection:
            version_ids = _VersionIds(connection)
            for version, examples in snapshots:
                connection.execute(
                    "REPLACE INTO snapshots (version, examples) VALUES (?, ?)",
                    (version_ids[version], examples.astype("<i8").tobytes()),
                )
            for step, entries in new_steps:
                values = step._replace(label=safe(step.label), author=safe(step.author))[1:]
                step_id = connection.execute(
                    f"INSERT INTO steps ({_STEP_COLUMNS}) VALUES (NULL{', ?' * len(values)})", values
                ).lastrowid
                rows = [
                    (step_id, version_ids[version], *entry[:2], safe(entry.reason), *entry[3:])
                    for version, entry in entries
                ]
                connection.executemany(
                    f"INSERT INTO decisions (step, version, {_ENTRY_COLUMNS}) VALUES (?, ?, {placeholders})",
                    rows,
                )

    def settle(self, version: SourceVersion, entries: dict[int, Entry]) -> None:
        """Replace the entries of these decisions, by id, with those that a scan of `version` completed."""
        assignments = ", ".join(f"{name} = ?" for name in Entry._fields)
        with self._transaction() as connection:
            version_id = _VersionIds(connection)[version]
            connection.executemany(
                f"UPDATE decisions SET version = ?, {assignments} WHERE id = ?",
                ((version_id, *entry, decision_id) for decision_id, entry in entries.items()),
            )

    def adopt(self, step_ids: Iterable[int]) -> None:
        """Mark steps that followed from another file as made on this one."""
        with self._transaction() as connection:
            connection.executemany(
                "UPDATE steps SET followed = NULL WHERE id = ?", zip(step_ids, strict=False)
            )

    def forget_snapshots(self, versions: Iterable[int]) -> None:
        with self._transaction() as connection:
            connection.executemany("DELETE FROM snapshots WHERE version = ?", zip(versions, strict=False))

    def is_outdated(self) -> bool:
        """Return whether the file has an older schema."""
        with self._lock, self._translated_errors():
            file = self.file
            if not file:
                return False
            with contextlib.closing(connect(file)) as connection:
                return 0 < schema.version_in(connection, file) < schema.VERSION

    def upgrade(self) -> None:
        """Migrate the file to the current schema, which every transaction does as it begins."""
        with self._transaction():
            pass

    def _query(self, statement: str, *arguments: object) -> list[Any]:
        with self._lock, self._translated_errors():
            file = self.file
            if not file:
                return []
            with self._connected(file) as connection:
                version = schema.version_in(connection, file)
                if not version:
                    return []
                if version == schema.VERSION:
                    return connection.execute(statement, arguments).fetchall()
                with contextlib.closing(schema.upgraded_copy(connection, file)) as copy:
                    return copy.execute(statement, arguments).fetchall()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._translated_errors():
            if self._create:
                self._create()
            with self._connected(self.path) as connection, connection:
                connection.execute("BEGIN IMMEDIATE")
                schema.upgrade(connection, self.path)
                yield connection

    @contextlib.contextmanager
    def _connected(self, file: Path) -> Iterator[sqlite3.Connection]:
        if not self._keep_open:
            with contextlib.closing(connect(file)) as connection:
                yield connection
            return
        inode = file.stat().st_ino
        if self._open_connection is None or self._open_connection[0] != inode:
            self._open_connection = inode, connect(file)
        yield self._open_connection[1]

    @contextlib.contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if is_disk_full(error):
                raise SoupError(disk_full_message(self.path)) from error
            if isinstance(error, PermissionError) or "unable to open" in str(error):
                raise InputError(
                    f"The journal {self.file or self.path} cannot be opened ({error}); "
                    "ask its owner for access."
                ) from error
            raise SoupError(
                f"The journal {self.path} cannot be used: {error}. Try again, or restore it from a backup "
                f"if it is damaged. {option_name('raw', True)} opens the dataset without it."
            ) from error


def connect(path: Path) -> sqlite3.Connection:
    """Connect to an existing database. It keeps SQLite's rollback journal, because WAL is unsafe on NFS."""
    return sqlite3.connect(
        f"{path.absolute().as_uri()}?mode=rw",
        uri=True,
        timeout=BUSY_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


class _VersionIds(dict[SourceVersion, int]):
    """Maps file versions to their ids, and inserts a version when it is first looked up."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __missing__(self, version: SourceVersion) -> int:
        key = version.stamp, version.reading.to_json()
        self._connection.execute(
            "INSERT OR IGNORE INTO versions VALUES (NULL, ?, ?, ?)", (*key, version.file)
        )
        [(self[version],)] = self._connection.execute(
            "SELECT id FROM versions WHERE stamp = ? AND reading = ?", key
        )
        return self[version]
