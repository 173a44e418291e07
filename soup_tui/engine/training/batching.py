"""Splits a step's batch between processes and into micro-batches, balanced by tokens.

The split never changes which rows a step trains, nor its loss or gradients.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple, Self

from soup_tui.engine.inference.prefix_tree import TokenSequence, prefix_order, shared_length

# How a micro-batch is laid out: as a prefix tree, end to end, or padded to its longest sequence.
Layout = Literal["shared", "concatenated", "padded"]

# Each sequence keeps its own copy of a shared token's keys and values, at about this share of its memory.
_SHARED_TOKEN_COST = 1 / 32
# A padded micro-batch ends before its padding passes this share of the token limit.
_MAX_PADDING_SHARE = 1 / 8


class WeightedRow(NamedTuple):
    """A row, and its weight in the mean that is a batch's loss."""

    dataset: int
    row: int
    weight: int


@dataclass(frozen=True, kw_only=True)
class Item:
    """The least that has a loss of its own: one SFT sequence, a pair, or a group of in-batch negatives.

    `samples` are the entries of the run's token file that it was made from. `lengths` are those of its
    sequences, and `first_slot` is where these start among their sample's reference log-probabilities.
    """

    samples: tuple[int, ...]
    rows: tuple[WeightedRow, ...]
    lengths: tuple[int, ...]
    sequences: tuple[TokenSequence, ...] = ()
    desirable: tuple[bool, ...] = ()
    first_slot: int = 0

    def weightless(self) -> Self:
        """A copy that adds nothing to the loss."""
        return replace(self, rows=tuple(row._replace(weight=0) for row in self.rows))


def token_count(items: Sequence[Item]) -> int:
    return sum(sum(item.lengths) for item in items)


def shared_token_count(items: Sequence[Item]) -> int:
    """The tokens that a prefix tree of these items saves."""
    sequences = [sequence.input_ids for item in items for sequence in item.sequences]
    ordered = [sequences[index] for index in prefix_order(sequences)]
    return sum(shared_length(first, second) for first, second in pairwise(ordered))


def divide(items: Sequence[Item], layout: Layout, processes: int) -> list[list[Item]]:
    """One part for each process. Some are empty if there are too few items."""
    if processes == 1:
        return [list(items)]
    parts = _OrderedItems(items, layout).balanced(processes)
    return parts + [[] for _ in range(processes - len(parts))]


def micro_batches(
    items: Sequence[Item], layout: Layout, max_tokens: int, max_samples: int
) -> list[list[Item]]:
    """As few micro-batches as these limits allow. An item that exceeds them has one to itself."""
    if not items:
        return []
    if layout == "padded":
        return _padded_micro_batches(items, max_tokens, max_samples)
    ordered_items = _OrderedItems(items, layout, max_samples)
    return ordered_items.balanced(len(ordered_items.cut(max_tokens)), max_tokens)


class _OrderedItems:
    """Items in an order that keeps those with a common prefix together, to be cut into runs."""

    def __init__(self, items: Sequence[Item], layout: Layout, max_samples: int | None = None) -> None:
        self._max_samples = max_samples
        self._items = list(items)
        self._costs = [float(sum(item.lengths)) for item in items]
        # What an item saves if it follows the one before it.
        self._savings = [0.0] * len(items)
        if layout != "shared":
            return
        self._items = [
            items[index] for index in prefix_order([item.sequences[0].input_ids for item in items])
        ]
        saving = 1 - _SHARED_TOKEN_COST
        self._costs = [sum(item.lengths) - shared_token_count([item]) * saving for item in self._items]
        self._savings[1:] = [
            shared_length(first.sequences[0].input_ids, second.sequences[0].input_ids) * saving
            for first, second in pairwise(self._items)
        ]

    def cut(self, max_tokens: int) -> list[list[Item]]:
        runs: list[list[Item]] = []
        tokens = 0.0
        samples: set[int] = set()
        for item, cost, saving in zip(self._items, self._costs, self._savings, strict=True):
            tokens += cost - saving
            samples.update(item.samples)
            has_too_many = self._max_samples is not None and len(samples) > self._max_samples
            if not runs or tokens > max_tokens or has_too_many:
                runs.append([])
                tokens = cost
                samples = set(item.samples)
            runs[-1].append(item)
        return runs

    def balanced(self, count: int, max_tokens: int | None = None) -> list[list[Item]]:
        """At most `count` runs, of which the largest is as small as it can be."""
        limits = range((max_tokens or int(sum(self._costs)) + 1) + 1)
        return self.cut(bisect_left(limits, True, key=lambda limit: len(self.cut(limit)) <= count))


def _padded_micro_batches(items: Sequence[Item], max_tokens: int, max_samples: int) -> list[list[Item]]:
    batches: list[list[Item]] = []
    for item in sorted(items, key=lambda item: -max(item.lengths)):
        if batches and _fits_padded([*batches[-1], item], max_tokens, max_samples):
            batches[-1].append(item)
        else:
            batches.append([item])
    return batches


def _fits_padded(items: Sequence[Item], max_tokens: int, max_samples: int) -> bool:
    lengths = [length for item in items for length in item.lengths]
    size = len(lengths) * max(lengths)
    samples = {sample for item in items for sample in item.samples}
    has_little_padding = size - sum(lengths) <= max_tokens * _MAX_PADDING_SHARE
    return size <= max_tokens and has_little_padding and len(samples) <= max_samples
