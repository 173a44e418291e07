"""Lets a Python caller give rows in memory to an option that names a dataset's file."""

import os
from pathlib import Path

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.numbered_lines import NumberedLines
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset, open_dataset
from soup_tui.engine.formats.column_mapping import as_argument


def as_file_name(given: object) -> object:
    """The name of a cached copy of a Dataset, a table or a list of dicts. Names are returned as they are.

    The copy has the curated rows on the lines of their numbers, so that findings point at the original.
    """
    items = given if isinstance(given, list | tuple) else [given]
    if all(item is None or isinstance(item, str | os.PathLike) for item in items):
        return given
    data = given if isinstance(given, Dataset) else open_dataset(given)
    data.require_matched()
    path = cache_folder() / "given" / data.content_digest() / f"{Path(data.name).stem}.jsonl"
    with staged(path) as file:
        lines = NumberedLines(file)
        for row in data.rows():
            lines.write(row.number, row.raw)
    if data.reader.mapping:
        # Opening it with the mapping saves that beside it.
        open_dataset(path, map=as_argument(data.reader.mapping))
    return str(path)
