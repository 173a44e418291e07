"""The KV cache of a group of sequences: their shared prefix once, and a row for the rest of each."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from soup_tui.engine.inference.attention_routing import compute_dtype

# The rows grow by this many tokens at a time, so they are seldom copied.
_GROWTH = 64


class KeysValues(NamedTuple):
    """One layer's states. Their last three dimensions are (heads, tokens, head size)."""

    keys: Tensor
    values: Tensor


@dataclass(eq=False)
class SharedPrefix:
    """The tokens that some sequences start with. `layers` is empty until the first of them is prefilled."""

    length: int
    layers: list[KeysValues] = field(default_factory=list)


def cache_dtype(states: Tensor) -> torch.dtype:
    """Attention scores need fp32, and only CUDA can give them from states in half precision."""
    return compute_dtype(states) if states.is_cuda else torch.float32


class KVCache:
    """Rows that are padded on the left, so that each step writes one column in place."""

    def __init__(self, rows: int, width: int) -> None:
        self.rows = rows
        self.width = width
        self._layers: list[KeysValues] = []
        self._end = width

    def write_rows(self, layer: int, rows: slice, content: KeysValues) -> None:
        """Fill some rows of a layer. The layers are first written in order."""
        if layer == len(self._layers):
            self._layers.append(KeysValues(*map(self._allocate_like, content)))
        for stored, states in zip(self._layers[layer], content, strict=True):
            stored[rows, :, : self.width] = states

    def add_column(self) -> None:
        """Make room for one more token in each row."""
        allocated_rows, _, capacity, _ = self._layers[0].keys.shape
        if self._end == capacity or self.rows <= allocated_rows // 2:
            self._reallocate()
        self._end += 1
        self.width += 1

    def write_column(self, layer: int, newest: KeysValues) -> KeysValues:
        """Store each row's newest token, of shape (rows, heads, head size), and return the whole rows."""
        in_use = self._in_use(layer)
        for stored, states in zip(in_use, newest, strict=True):
            stored[:, :, -1] = states
        return in_use

    def keep_rows(self, kept: list[int], width: int) -> list[int]:
        """Drop all other rows, and padding beyond `width`. Return the kept rows in their new order.

        The last rows move into the gaps, so that the others are not copied.
        """
        gaps = sorted(set(range(len(kept))) - set(kept))
        moved = kept[len(kept) - len(gaps) :]
        self.width = width
        if gaps:
            targets, sources = torch.tensor([gaps, moved], device=self._layers[0].keys.device)
            for layer in range(len(self._layers)):
                for stored in self._in_use(layer):
                    stored[targets] = stored[sources]
        self.rows = len(kept)
        moved_into = dict(zip(gaps, moved, strict=True))
        return [moved_into.get(row, row) for row in range(self.rows)]

    def _in_use(self, layer: int) -> KeysValues:
        columns = slice(self._end - self.width, self._end)
        return KeysValues(*(stored[: self.rows, :, columns] for stored in self._layers[layer]))

    def _allocate_like(self, states: Tensor) -> Tensor:
        _, heads, _, head_size = states.shape
        return states.new_empty(self.rows, heads, self.width + _GROWTH, head_size, dtype=cache_dtype(states))

    def _reallocate(self) -> None:
        for layer in range(len(self._layers)):
            in_use = self._in_use(layer)
            self._layers[layer] = KeysValues(*map(self._allocate_like, in_use))
            self.write_rows(layer, slice(None), in_use)
        self._end = self.width
