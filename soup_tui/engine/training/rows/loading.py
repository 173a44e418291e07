"""Reads one dataset of a run into a memory-mapped table, in the way that the task asks for."""

import hashlib
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from soup_tui.engine.core.findings import Tally
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.reading_notes import reading_notes
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import TrainingWorkload
from soup_tui.engine.training.rows.prompt_strategy import apply_prompt_strategy
from soup_tui.engine.training.rows.sequences import lengths
from soup_tui.engine.training.rows.sources import require_trainable_kind

# A stream is read in multiples of this many rows.
_STREAM_BLOCK_ROWS = 2048


@dataclass(frozen=True)
class LoadedDataset:
    """A dataset's trainable rows.

    `source` is the dataset as it was opened, and `data` is what `table` was made from, after any prompt
    strategy. `is_complete` is false for a stream that was not read to its end.
    """

    name: str
    source: Dataset
    data: Dataset
    table: pa.Table
    tally: Tally
    fingerprint: str
    notes: list[str]
    is_complete: bool


def load_dataset(
    data: Dataset, config: Config, scratch: Path, progress: Progress, processes: int
) -> LoadedDataset:
    """Read the whole dataset or, if it is streamed, twice as far each time until the run has enough."""
    training = config.training
    if not (config.data.streaming and training.max_steps) or config.data.tokenized_path:
        return _load(data, config, scratch, progress, None)
    # However long the stream turns out to be, no batch is larger than this.
    batch_sizes = config.training_task.batch_sizes(TrainingWorkload(sequences=sys.maxsize), processes)
    trained_sequences = training.max_steps * batch_sizes.effective
    needed = int(trained_sequences / (1 - config.data.val_split)) + (config.data.buffer_size or 0)
    # How many rows fill a pack is not known until some are read.
    blocks = 1 if training.packing else math.ceil(needed / _STREAM_BLOCK_ROWS)
    while True:
        loaded = _load(data, config, scratch, progress, blocks * _STREAM_BLOCK_ROWS)
        if loaded.is_complete:
            return loaded
        if _count_sequences(loaded.table, config) >= needed or not loaded.tally.usable:
            loaded.notes.append(
                f"Read the first {count(loaded.tally.rows, 'row')} of {data.name}, which is enough."
            )
            return loaded
        blocks *= 2


def _count_sequences(table: pa.Table, config: Config) -> int:
    if config.training.packing:
        return int(lengths(table).sum()) // (config.data.max_length or 1)
    return len(table)


def _load(
    data: Dataset, config: Config, scratch: Path, progress: Progress, limit: int | None
) -> LoadedDataset:
    rewritten, tally = apply_prompt_strategy(data, config.data.prompt_strategy, scratch, progress, limit)
    require_trainable_kind(rewritten, config)
    rows = config.training_task.read_rows(rewritten, scratch, progress, limit)
    tally.merge(rows.tally)
    return LoadedDataset(
        name=data.name,
        source=data,
        data=rewritten,
        table=rows.table,
        tally=tally,
        fingerprint=fingerprint([json.dumps(rows.key)]),
        is_complete=limit is None or (data.index.is_complete and len(data) <= tally.rows),
        notes=reading_notes(data),
    )


def fingerprint(parts: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()
