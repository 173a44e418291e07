"""Turns tokenized rows into samples, by splitting, joining or packing them, and counts their tokens."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from soup_tui.engine.masking.encoded import IGNORED

_TOKEN_COLUMNS = ("input_ids", "labels")


def lengths(rows: pa.Table, column: str = "input_ids") -> NDArray[np.int64]:
    """The number of tokens that each row has in this column."""
    return np.array(pc.list_value_length(rows[column]).fill_null(0).to_numpy(), np.int64)


def lengths_of_all_sides(rows: pa.Table) -> NDArray[np.int64]:
    """The number of tokens in each row, including the rejected side of a pair."""
    total = lengths(rows)
    if "rejected_input_ids" in rows.column_names:
        total += lengths(rows, "rejected_input_ids")
    return total


def longest_sequence(samples: pa.Table) -> int:
    """The tokens of the longest single sequence, among both sides of pairs and within packs."""
    if "lengths" in samples.column_names:
        return int(pc.max(pc.list_flatten(samples["lengths"])).as_py())
    columns = {"input_ids", "rejected_input_ids"} & set(samples.column_names)
    return max(int(lengths(samples, column).max()) for column in columns)


def count_trained_tokens(rows: pa.Table) -> int:
    total = 0
    for column in ("labels", "rejected_labels"):
        # Nothing predicts a sequence's first token, whatever its label.
        labels = pc.list_flatten(pc.list_slice(rows[column].drop_null(), 1))
        total += int((labels.to_numpy() != IGNORED).sum())
    if "lengths" in rows.column_names:  # The same goes for a row's later sequences.
        starts = np.cumsum(pc.list_flatten(rows["lengths"]).to_numpy())[:-1]
        later_starts = np.setdiff1d(starts, np.cumsum(lengths(rows)))
        total -= int((pc.list_flatten(rows["labels"]).to_numpy()[later_starts] != IGNORED).sum())
    return total


def split_long_rows(rows: pa.Table, max_length: int) -> pa.Table:
    """Split rows into pieces that overlap by one token, so that each token is trained exactly once."""
    stride = max(max_length - 1, 1)
    pieces = [
        (index, start)
        for index, length in enumerate(lengths(rows).tolist())
        for start in range(0, length - 1, stride)
    ]
    split = rows.drop_columns(_TOKEN_COLUMNS).take([index for index, _ in pieces])
    for column in _TOKEN_COLUMNS:
        tokens = [row.values for row in rows[column]]
        slices = [tokens[index][start : start + max_length] for index, start in pieces]
        offsets = [0, *accumulate(map(len, slices))]
        split = split.append_column(column, pa.ListArray.from_arrays(offsets, pa.concat_arrays(slices)))
    return split


def join_sequences_of_rows(table: pa.Table) -> pa.Table:
    """One entry for each row, with its sequences end to end and their `lengths`. No token is copied."""
    joined = []
    for batch in table.to_batches():  # A row's sequences are never split between batches.
        starts = np.flatnonzero(np.diff(batch["row"].to_numpy(), prepend=0))
        edges = np.append(starts, len(batch)).astype(np.int32)
        rows = batch.drop_columns(_TOKEN_COLUMNS).take(starts)
        for column in _TOKEN_COLUMNS:
            tokens = batch[column]
            rows = rows.append_column(
                column, pa.ListArray.from_arrays(tokens.offsets.take(edges), tokens.values)
            )
        sequence_lengths = pc.list_value_length(batch["input_ids"])
        joined.append(rows.append_column("lengths", pa.ListArray.from_arrays(edges, sequence_lengths)))
    if not joined:
        return table.append_column("lengths", pa.array([], pa.list_(pa.int32())))
    return pa.Table.from_batches(joined)


def best_fit_decreasing(sizes: Sequence[int], capacity: int) -> list[list[int]]:
    """Group indexes into packs: longest first, each into the fullest pack with room.

    The packs, and the indexes within each, are returned in their original order.
    """
    packs: list[list[int]] = []
    free_space: list[tuple[int, int]] = []  # Sorted pairs of a pack's room and its number.
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        position = bisect_left(free_space, (sizes[index], 0))
        if position < len(free_space):
            room, number = free_space.pop(position)
        else:
            room = capacity
            number = len(packs)
            packs.append([])
        packs[number].append(index)
        insort(free_space, (room - sizes[index], number))
    return sorted(map(sorted, packs))


def pack(rows: pa.Table, max_length: int) -> pa.Table:
    """Pack whole rows together.

    `lengths`, `rows` and `datasets` have an entry for each sequence in a pack.
    """
    packs = best_fit_decreasing(lengths(rows).tolist(), max_length)
    rows = rows.take([index for members in packs for index in members]).combine_chunks()
    row_offsets = np.cumsum([0, *map(len, packs)])
    token_offsets = np.append(0, np.cumsum(lengths(rows))).astype(np.int32)[row_offsets]
    columns = {
        column: pa.ListArray.from_arrays(token_offsets, rows[column].chunk(0).flatten())
        for column in _TOKEN_COLUMNS
    }
    sequence_lengths = lengths(rows)
    sequences_in_row = np.ones(len(rows), np.int64)
    if "lengths" in rows.column_names:
        sequence_lengths = pc.list_flatten(rows["lengths"]).to_numpy()
        sequences_in_row = lengths(rows, "lengths")
    offsets = np.append(0, np.cumsum(sequences_in_row)).astype(np.int32)[row_offsets]
    columns["lengths"] = pa.ListArray.from_arrays(offsets, sequence_lengths)
    for source, name in (("row", "rows"), ("dataset", "datasets")):
        columns[name] = pa.ListArray.from_arrays(offsets, rows[source].to_numpy().repeat(sequences_in_row))
    return pa.table(columns)
