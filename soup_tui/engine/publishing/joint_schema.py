"""Gives the Parquet files of a dataset's splits one schema, which `datasets` needs to load them together."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from soup_tui.engine.core.records import Record

_ROWS_PER_BATCH = 1024


def unify_schemas(paths: Sequence[Path]) -> None:
    """Rewrite the files, if their schemas differ. A column that a file lacks is filled with nulls."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from soup_tui.engine.storage.arrow_values import column_of, values_of
    from soup_tui.engine.storage.tables import to_batches

    def chunks(path: Path) -> Iterator[list[Record]]:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(_ROWS_PER_BATCH):
                rows = zip(*map(values_of, batch.columns), strict=True)
                yield [dict(zip(batch.schema.names, row, strict=True)) for row in rows]

    first, *others = map(pq.read_schema, paths)
    if all(schema == first for schema in others):
        return
    schema, _ = to_batches(lambda: chain.from_iterable(chain.from_iterable(map(chunks, paths))), first)
    for path in paths:
        rewritten = path.with_suffix(".unified")
        with pq.ParquetWriter(rewritten, schema) as writer:
            for chunk in chunks(path):
                columns = [column_of([row.get(field.name) for row in chunk], field.type) for field in schema]
                writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))
        rewritten.replace(path)
