"""Steps that transform one row at a time, and the cache that makes them incremental."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing

from soup_tui.engine.core.json_spelling import SpelledRecord
from soup_tui.engine.core.records import Record, decode, encode
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.pipelines.context import StepContext, StepOutput
from soup_tui.engine.pipelines.step_kind import PreparedStep

# Returns the new row, or the reason for dropping the row.
RowTransform = Callable[[Record], Record | str]
_ROWS_PER_COMMIT = 1000


def _unique_key(cache: sqlite3.Connection, record: Record, row_digest: str) -> str:
    """The row's key in the cache, which is marked as seen.

    A repeated id is told apart by the row's digest.
    """
    key = encode(record.get("id")).decode()
    is_first_use = cache.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount
    if not is_first_use:
        key = f"{key} {row_digest}"
        cache.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,))
    return key


def _transform_incrementally(
    context: StepContext, transform: RowTransform, version: object
) -> Iterator[tuple[Record, Record | str]]:
    """Yield each row with its result, which comes from the cache unless the row or the step has changed."""
    counts = {"added": 0, "changed": 0, "removed": 0, "unchanged": 0}
    step_digest = digest([context.step.kind, context.step.config, version])
    with closing(sqlite3.connect(context.folder / "rows.sqlite")) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS rows (id TEXT PRIMARY KEY, digest TEXT, made BLOB)")
        cache.execute("CREATE TEMP TABLE seen (id TEXT PRIMARY KEY)")
        for number, record in enumerate(context.records(), 1):
            row_digest = digest([step_digest, list(record.items())])
            key = _unique_key(cache, record, row_digest)
            cached = cache.execute("SELECT digest, made FROM rows WHERE id = ?", (key,)).fetchone()
            cached_digest, result = cached or (None, b"")
            if cached_digest == row_digest:
                counts["unchanged"] += 1
            else:
                result = encode({"made": transform(record)})
                cache.execute("REPLACE INTO rows VALUES (?, ?, ?)", (key, row_digest, result))
                counts["changed" if cached else "added"] += 1
            if number % _ROWS_PER_COMMIT == 0:
                cache.commit()
            yield record, decode(result)["made"]
        counts["removed"] = cache.execute("DELETE FROM rows WHERE id NOT IN (SELECT id FROM seen)").rowcount
        cache.commit()
    context.changes = counts


def row_wise(
    transform: RowTransform, version: object = None, *, required_field: str | None = None
) -> PreparedStep:
    """A step that applies `transform` to each row. It fails if no row has the `required_field`."""

    def kept_rows(context: StepContext) -> Iterator[Record]:
        if context.step.is_incremental:
            results = _transform_incrementally(context, transform, version)
        else:
            results = ((record, transform(record)) for record in context.records())
        for record, result in results:
            if isinstance(result, str):
                context.drop(record, result, f"the step {context.step.name} rejected it")
            elif isinstance(record, SpelledRecord):
                yield SpelledRecord(result, record.original)
            else:
                yield result

    def run(context: StepContext) -> StepOutput:
        context.require_field(required_field)
        return context.write(kept_rows(context))

    return PreparedStep(run=run, version=version, is_row_wise=True)
