"""Merges a new export into an earlier output of `ingest`: new calls are added, and late feedback is updated.

The merge runs in a temporary SQLite database, so that neither file need fit in memory.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output_chunks import Piece, copy_batch
from soup_tui.engine.storage.file_types import Line
from soup_tui.engine.traces.events import EDITED_OUTPUT
from soup_tui.engine.traces.ingested_file import StoredBatch, match_keys
from soup_tui.engine.traces.joining import EarlierCall
from soup_tui.engine.traces.parsing import SHAPE_ERRORS, ParsedCall
from soup_tui.engine.traces.report import TraceReport
from soup_tui.engine.traces.thumbs import LOGGED_SIGNALS, NO_SIGNAL, ThumbsClassifier

# A row's `number` is the one that it has in the earlier output.
_CREATE_TABLES = """
CREATE TABLE stored (number INTEGER PRIMARY KEY, exact, loose, id, trace, time, redacted, pii_kinds);
CREATE TABLE late_feedback (number, fields, pii_kinds);
CREATE TABLE added (line, pii_kinds);
"""
_CREATE_INDEXES = """
CREATE INDEX by_exact ON stored (exact) WHERE exact IS NOT NULL;
CREATE INDEX by_loose ON stored (loose) WHERE loose IS NOT NULL;
CREATE INDEX by_number ON late_feedback (number);
"""
# A row that is found loses its keys, so that each of several identical calls finds a row of its own.
_TAKE_ROW = """
UPDATE stored SET exact = NULL, loose = NULL WHERE number = coalesce(
    (SELECT number FROM stored WHERE exact = :exact), (SELECT number FROM stored WHERE exact = :loose),
    (SELECT number FROM stored WHERE loose = :loose), (SELECT number FROM stored WHERE loose = :without_user))
RETURNING number
"""
_ROWS_PER_CHUNK = 1024


class Appender:
    """Call `load`, then `add` for each row of the new export, and then write the `pieces`.

    `thumbs` is the classifier that sees the new export's scores.
    """

    def __init__(self, thumbs: ThumbsClassifier, report: TraceReport) -> None:
        self._thumbs = thumbs
        self._earlier_thumbs = ThumbsClassifier(thumbs.score)
        self._report = report
        self._store = sqlite3.connect("")
        self._store.executescript(_CREATE_TABLES)
        # The earlier rows whose pseudonyms differ from those that the same values get now.
        self.of_other_key = array("q")
        self.added = 0
        self.updated = 0
        self.unchanged = 0

    def load(self, batches: Iterable[StoredBatch]) -> None:
        """Index the earlier output. Its scores count towards their scales, since a week may have only 1s."""
        for batch in batches:
            self._store.executemany("INSERT INTO stored VALUES (?, ?, ?, ?, ?, ?, ?, ?)", batch.calls)
            for name, value in batch.scores:
                self._thumbs.observe(name, value)
                self._earlier_thumbs.observe(name, value)
            self.of_other_key.extend(batch.of_other_key)
        self._store.executescript(_CREATE_INDEXES)

    def earlier_calls(self) -> Iterator[EarlierCall]:
        return map(EarlierCall._make, self._store.execute("SELECT number, id, trace, time FROM stored"))

    def add(self, item: ParsedCall) -> None:
        """Take a row of the new export, or the scores that the export has for an earlier call."""
        row = decode(item.line)
        pii_kinds = " ".join(item.pii_kinds)
        found = (
            (item.number,)
            if item.is_earlier
            else self._store.execute(_TAKE_ROW, match_keys(row)._asdict()).fetchone()
        )
        if not found:
            self._store.execute("INSERT INTO added VALUES (?, ?)", (item.line, pii_kinds))
        elif row["feedback"] or row["signal"] != NO_SIGNAL:
            fields = {name: row[name] for name in ("feedback", EDITED_OUTPUT) if name in row}
            values = found[0], encode(fields | {"signal": item.signal}), pii_kinds
            self._store.execute("INSERT INTO late_feedback VALUES (?, ?, ?)", values)

    def pieces(self, earlier: Dataset | None, progress: Progress) -> Iterator[Piece]:
        """Yield the earlier rows in their order, and then the new ones."""
        for batch in earlier.batches(progress) if earlier is not None else ():
            lines, tally = copy_batch(batch)
            yield self._updated_lines(lines) if lines else [], tally
            progress.update("writing", batch.done, 1)
        added = self._store.execute("SELECT line, pii_kinds FROM added")
        while chunk := added.fetchmany(_ROWS_PER_CHUNK):
            lines = []
            for line, pii_kinds in chunk:
                self._report.count_written(frozenset(pii_kinds.split()))
                lines.append((self._report.written, line))
            tally = Tally()
            tally.rows = len(lines)
            self.added += len(lines)
            yield lines, tally

    def _updated_lines(self, lines: list[Line]) -> list[Line]:
        in_batch = "WHERE number BETWEEN ? AND ?"
        bounds = lines[0][0], lines[-1][0]
        pii_kinds = defaultdict[int, set[str]](set)
        redacted = {}
        for number, line, kinds in self._store.execute(
            f"SELECT number, redacted, pii_kinds FROM stored {in_batch} AND redacted IS NOT NULL", bounds
        ):
            redacted[number] = line
            pii_kinds[number].update(kinds.split())
        late = defaultdict[int, list[Record]](list)
        for number, fields, kinds in self._store.execute(
            f"SELECT number, fields, pii_kinds FROM late_feedback {in_batch} ORDER BY number, rowid", bounds
        ):
            late[number].append(decode(fields))
            pii_kinds[number].update(kinds.split())

        is_rescaled = not self._thumbs.agrees_with(self._earlier_thumbs)
        updated_lines = []
        for number, stored_line in lines:
            line = redacted.get(number, stored_line)
            if is_rescaled or number in late:
                line = self._with_late_feedback(line, late.get(number, []))
            if line == stored_line:
                self.unchanged += 1
                self._report.count_written(frozenset())
            else:
                self.updated += 1
                self._report.count_written(frozenset(pii_kinds.get(number, ())))
            updated_lines.append((number, line))
        return updated_lines

    def _with_late_feedback(self, line: bytes, late: list[Record]) -> bytes:
        """A score's new value replaces its old one. A score that the new export lacks is kept."""
        row = decode(line)
        with suppress(*SHAPE_ERRORS):  # A row that `ingest` did not make is left as it is.
            # A signal that the row's scores do not explain was given by its log, or by another score.
            is_explained = self._earlier_thumbs.signal(row["feedback"], None) == row["signal"]
            logged_signal = None if is_explained else row["signal"]
            updated = dict(row)
            for fields in late:
                feedback = updated["feedback"] | fields["feedback"]
                if self._thumbs.signal(feedback, None) != self._thumbs.signal(updated["feedback"], None):
                    logged_signal = None
                if fields["signal"] in LOGGED_SIGNALS:
                    logged_signal = fields["signal"]
                updated |= fields | {"feedback": feedback}
            updated["signal"] = self._thumbs.signal_of_row(
                updated, logged_signal, is_one_of_several="choice" in row["metadata"]
            )
            if updated != row:
                return respelled(line, updated)
        return line

    def close(self) -> None:
        self._store.close()
