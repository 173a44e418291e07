"""Converts curated records to in-memory tables.

Each library is imported on first use, as all are slow to load.
"""

import json
from array import array
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.core.records import Lenient, Record
from soup_tui.engine.data.row import Row
from soup_tui.engine.storage.class_labels import numbered

if TYPE_CHECKING:
    import datasets
    import pandas
    import polars
    import pyarrow

    from soup_tui.engine.data.chosen_columns import ChosenColumns


def arrow_table(
    rows: Callable[[], Iterator[Row]],
    schema: "pyarrow.Schema | None",
    chosen: "ChosenColumns",
    *,
    class_numbers: bool = False,
) -> "pyarrow.Table":
    """Build a table from `rows`, which may be called more than once, and append the chosen columns.

    `schema` has the source's types. With `class_numbers`, a ClassLabel column holds numbers again, as
    `datasets` expects.
    """
    from soup_tui.engine.storage.tables import to_table

    positions = array("q")

    def records() -> Iterator[Record]:
        del positions[:]
        for row in rows():
            positions.append(row.position)
            yield _with_infinities(row)

    table = to_table(numbered(records, schema) if class_numbers else records, schema)
    # A table without columns has no length to which others could be fitted.
    if table.num_columns:
        for name, label in chosen.labels(table.column_names).items():
            values = chosen.series(name, np.array(positions, np.int64), rows)
            table = table.append_column(label, values.to_arrow())
    return table


def _with_infinities(row: Row) -> Record:
    """Return a row's record with its infinite numbers, which JSON reads as null but a table can hold."""
    if isinstance(row.record, Lenient) and row.record.has_infinity:
        return dict(json.loads(row.raw, parse_constant=lambda name: None if name == "NaN" else float(name)))
    return row.record or {}


def polars_frame(table: "pyarrow.Table") -> "polars.DataFrame":
    """Return a frame in which JSON keeps Arrow's extension type, so that it can be told from text."""
    import polars

    return polars.DataFrame(table)


def pandas_frame(table: "pyarrow.Table") -> "pandas.DataFrame":
    """Return a frame with Python lists and dicts in its cells, and with integers that stay integers."""
    import pandas
    import pyarrow as pa

    from soup_tui.engine.storage.arrow_values import is_json, python_values_of

    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if is_json(column.type) or pa.types.is_nested(column.type):
            columns[name] = pandas.Series(python_values_of(column), dtype=object)
        elif column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            # numpy has no missing integer, so the default conversion would make them all floats.
            columns[name] = pandas.Series(pandas.arrays.ArrowExtensionArray(column)).convert_dtypes()
        else:
            columns[name] = column.to_pandas()
    return pandas.DataFrame(columns)


def hf_dataset(table: "pyarrow.Table") -> "datasets.Dataset":
    import datasets

    from soup_tui.engine.data.exact_json_feature import with_exact_json

    features = datasets.Features(with_exact_json(datasets.Features.from_arrow_schema(table.schema)))
    return datasets.Dataset(table, datasets.DatasetInfo(features=features))
