"""Finds changed rows in a dataset as it is now, so that they can be browsed and curated there."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.evaluation.run_comparison.data_difference import ChangedRows
from soup_tui.engine.evaluation.run_comparison.row_keys import RowKeys, keys_of_dataset, keys_of_dropped
from soup_tui.engine.evaluation.run_comparison.row_matching import Matcher


class LocatedRows(NamedTuple):
    """Row numbers in a dataset. `unedited` of those rows are as the first run had them, before their edit."""

    numbers: list[int]
    unedited: int


def numbers_in(data: Dataset, rows: ChangedRows, progress: Progress) -> LocatedRows:
    """The numbers in `data` of as many of the rows as it has, in either run's version, dropped or not."""
    keys = RowKeys.join(chain([keys_of_dataset(data, progress)], keys_of_dropped(data, progress)))
    matcher = Matcher(np.arange(len(rows)), np.arange(len(keys.number)))
    versions = [contents for contents in rows.contents if len(contents)]
    # Of several copies, the one that still has the row's number is the row.
    numbers = rows.side.places.number.astype(np.uint64)
    numbered = keys.content + keys.number.astype(np.uint64)
    pairs = matcher.match(
        *((contents + numbers, numbered) for contents in versions),
        *((contents, keys.content) for contents in versions),
    )
    unedited = np.count_nonzero(keys.content[pairs.after] != versions[0][pairs.before])
    return LocatedRows(sorted(keys.number[pairs.after].tolist()), int(unedited))
