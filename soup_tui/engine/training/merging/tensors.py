"""Named tensors that are read or computed only when they are asked for."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

ALL_ROWS = slice(None)
# An embedding table can be a third of a small model, so large tensors are handled in blocks of rows.
_VALUES_PER_BLOCK = 1 << 22


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * int(self.dtype.itemsize)


class Tensors(ABC):
    """Like a state dict that stays on disk. `specs` lists what it has."""

    specs: dict[str, TensorSpec]

    @abstractmethod
    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        """A tensor on the CPU, or a range of its first dimension. The caller must not change it."""


def row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Ranges of rows that cover a tensor."""
    if math.prod(shape) <= _VALUES_PER_BLOCK:
        return [ALL_ROWS]
    step = max(_VALUES_PER_BLOCK // math.prod(shape[1:]), 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def take_rows(tensor: Tensor, rows: slice) -> Tensor:
    """The same as `tensor[rows]`, which a scalar does not allow."""
    return tensor if rows == ALL_ROWS else tensor[rows]


def read_by_rows(compute: Callable[[str], Tensor]) -> Callable[[str, slice], Tensor]:
    """A reader for tensors that can only be computed whole. It keeps the latest, for its other rows."""
    latest = lru_cache(maxsize=1)(compute)
    return lambda name, rows: take_rows(latest(name), rows)


def main_float_type(specs: Iterable[TensorSpec]) -> torch.dtype:
    """The floating-point type that most values have, leaving out quantized ones."""
    values: Counter[torch.dtype] = Counter()
    for spec in specs:
        if spec.dtype in (torch.bfloat16, torch.float16, torch.float32):
            values[spec.dtype] += spec.size
    return max(values, key=values.__getitem__, default=torch.float32)
