"""The answers that one model has given to one question, by row content. docs/formats.md describes the file.

They were paid for, so they are kept in the user's data folder and not among the caches that may be deleted.
They quote rows, so only their owner can read them.
"""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soup_tui.engine.core.errors import (
    InputError,
    SoupError,
    disk_full_message,
    is_disk_full,
    require_known_version,
)
from soup_tui.engine.core.files import data_folder
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.curation.database import connect
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.providers import Reply
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.synthesis.asking.answer_reading import Answer
from soup_tui.engine.synthesis.asking.question import Question
from soup_tui.engine.synthesis.asking.row_view import valid_unicode

if TYPE_CHECKING:
    import polars

VERSION = 1
_TABLES = (
    "CREATE TABLE IF NOT EXISTS question (description TEXT PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value, reason TEXT, quote TEXT, "
    "is_quote_invented INTEGER, failure TEXT, reply TEXT, max_tokens INTEGER, input_tokens INTEGER, "
    "output_tokens INTEGER)",
)
_KEYS_PER_QUERY = 20_000
_NAME_LENGTH = 16


class AnswerCache:
    """An SQLite file that any number of threads and jobs may use. It is created by `prepare_to_write`."""

    def __init__(self, question: Question, client: Client, folder: Path | None) -> None:
        # The server's address is no part of this: on a cluster, the same model has a new one every day.
        model = client.identity[-1] if client.provider.is_local else client.model
        temperature = float(client.options.temperature or 0)
        name = digest([asdict(question), model, temperature])[:_NAME_LENGTH]
        self.path = (folder or data_folder() / "answers") / f"{name}.sqlite"
        self._question = question
        self._description = json.dumps(asdict(question) | {"model": client.label, "temperature": temperature})
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or connect(self.path)
                yield self._connection
            except sqlite3.Error as error:
                if is_disk_full(error):
                    raise SoupError(disk_full_message(self.path)) from None
                raise InputError(
                    f"The saved answers in {self.path} cannot be used: {error}. Move that file away, "
                    f"or name another folder with {option_name('cache')}."
                ) from None

    def _has_tables(self) -> bool:
        if not self.path.exists():
            return False
        with self._connected() as connection:
            [(version,)] = connection.execute("PRAGMA user_version")
        require_known_version(self.path, version, VERSION)
        return bool(version)

    def prepare_to_write(self) -> None:
        """Create the file. Call it before any request, so that nothing is paid for that cannot be saved."""
        self._has_tables()  # Refuses the file of a newer release.
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        os.close(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600))
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            for statement in _TABLES:
                connection.execute(statement)
            connection.execute("INSERT OR IGNORE INTO question VALUES (?)", [self._description])
            connection.execute(f"PRAGMA user_version = {VERSION}")

    def has_usable_answer(self, key: str) -> bool:
        with self._connected() as connection:
            rows = connection.execute("SELECT 1 FROM answers WHERE key = ? AND failure = ''", [key])
            return bool(rows.fetchall())

    def put(self, key: str, answer: Answer, reply: Reply, max_tokens: int) -> None:
        """Save an answer, unless another job has saved a usable one. It is on disk when this returns."""
        values = [
            key,
            *answer,
            valid_unicode(reply.text),
            max_tokens,
            reply.input_tokens,
            reply.output_tokens,
        ]
        with self._connected() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO answers SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 "
                "WHERE NOT EXISTS (SELECT 1 FROM answers WHERE key = ?1 AND failure = '')",
                values,
            )

    def answers(self, keys: "polars.Series") -> "polars.DataFrame":
        """The answers that it has for these keys: the `key`, an Answer's fields, and the token counts."""
        import polars

        value_types = {"yes-no": polars.Boolean, "number": polars.Float64}
        schema = {
            "key": polars.String,
            "value": value_types.get(self._question.type, polars.String),
            "reason": polars.String,
            "quote": polars.String,
            "is_quote_invented": polars.Boolean,
            "failure": polars.String,
            "max_tokens": polars.Int64,
            "input_tokens": polars.Int64,
            "output_tokens": polars.Int64,
        }
        tables = [polars.DataFrame(schema=schema)]
        if self._has_tables():
            unique_keys = keys.drop_nulls().unique()
            for start in range(0, len(unique_keys), _KEYS_PER_QUERY):
                rows = self._select(list(schema), unique_keys.slice(start, _KEYS_PER_QUERY).to_list())
                tables.append(polars.DataFrame(rows, schema=schema, orient="row"))
        return polars.concat(tables, rechunk=False)

    def _select(self, columns: Sequence[str], keys: list[str]) -> list[Any]:
        query = f"SELECT {', '.join(columns)} FROM answers WHERE key IN (SELECT value FROM json_each(?))"
        with self._connected() as connection:
            return connection.execute(query, [json.dumps(keys)]).fetchall()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
