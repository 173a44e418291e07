"""Counts each candidate's tokens, through the token cache that training uses."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.selection.subsets.quotas import Integers


class RowTokens(NamedTuple):
    """The arrays have an entry for every position of the dataset."""

    cache: Path
    # After truncation, over all of a row's sequences. It is 0 for a row that the trainer leaves out.
    counts: Integers
    # The index in the cache of the row's last sequence, which has the whole conversation.
    last_sequences: Integers


def count_tokens(data: Dataset, settings: MaskSettings, progress: Progress) -> RowTokens:
    import pyarrow.compute as pc

    from soup_tui.engine.masking.cache import DEFAULT_ROOT, build_cache

    cache, _ = build_cache(data, settings, [cache_folder() / "tokens", DEFAULT_ROOT], progress)
    table = cache.table()
    positions = np.array([data.index.position(number) for number in table["row"].to_pylist()], np.int64)
    counts = np.zeros(len(data.index), np.int64)
    for side in ("input_ids", "rejected_input_ids"):
        np.add.at(counts, positions, pc.list_value_length(table[side]).fill_null(0).to_numpy())
    last_sequences = np.zeros(len(data.index), np.int64)
    np.maximum.at(last_sequences, positions, np.arange(len(positions)))
    return RowTokens(cache.folder, counts, last_sequences)
