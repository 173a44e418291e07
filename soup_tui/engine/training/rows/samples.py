"""Reads single samples from a run's Arrow file, which stays on disk."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.training.batching import Item, WeightedRow

# A sample's values by column. A list of numbers is a NumPy array.
Sample = dict[str, Any]


class Samples:
    """The samples of a run.

    A sample is what a batch counts: a row, a pair, a pack or a piece of a document.
    """

    def __init__(self, path: Path) -> None:
        self.table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        self._batches = self.table.to_batches()
        self._starts = np.cumsum([0, *map(len, self._batches)])

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: int) -> Sample:
        number = int(self._starts.searchsorted(index, side="right")) - 1
        batch = self._batches[number]
        offset = index - int(self._starts[number])
        return {name: _value(batch[name][offset]) for name in batch.column_names}


def _value(scalar: pa.Scalar) -> object:
    if scalar.is_valid and pa.types.is_list(scalar.type):
        return scalar.values.to_numpy().astype(np.int64)
    return scalar.as_py()


def sides_of(sample: Sample) -> tuple[TokenSequence, ...]:
    """The chosen and rejected sides of a pair, or the one sequence of any other row."""
    first = TokenSequence(sample["input_ids"], sample["labels"])
    if sample.get("rejected_input_ids") is None:
        return (first,)
    return first, TokenSequence(sample["rejected_input_ids"], sample["rejected_labels"])


def item_of_sides(samples: Samples, index: int) -> Item:
    """A row as one item, whose sides are computed together."""
    sample = samples[index]
    sides = sides_of(sample)
    return Item(
        samples=(index,),
        rows=(WeightedRow(sample.get("dataset", 0), sample["row"], 1),),
        lengths=tuple(len(side.input_ids) for side in sides),
        sequences=sides,
    )


def joined_sequences(sample: Sample) -> Iterator[tuple[int, int, TokenSequence]]:
    """Each sequence of a row or a pack, after its dataset and its row's number."""
    lengths = sample.get("lengths", [len(sample["input_ids"])])
    starts = np.cumsum(lengths)[:-1]
    # Version 1 did not record the dataset.
    dataset = sample["datasets"] if "datasets" in sample else sample.get("dataset", 0)
    datasets = np.broadcast_to(dataset, len(lengths))
    rows = np.broadcast_to(sample["rows"] if "rows" in sample else sample["row"], len(lengths))
    sequences = map(TokenSequence, np.split(sample["input_ids"], starts), np.split(sample["labels"], starts))
    return zip(datasets.tolist(), rows.tolist(), sequences, strict=True)
