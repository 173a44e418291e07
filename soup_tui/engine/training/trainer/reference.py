"""The base model's log-probabilities, for the losses that compare with it.

They are computed once, by the model itself before its first step, so no second model is ever loaded.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from soup_tui.engine.core.staging import staged
from soup_tui.engine.training.batching import Item

# The two sides of a pair, and KTO's mismatched sequence for each.
_SLOTS = 4

# A sample, a slot, and the log-probability of the sequence in that slot.
Entry = tuple[int, int, float]


class ReferenceLogProbs:
    """A value for each sequence of each sample of one file. It is NaN for those that the run never sees."""

    def __init__(self, samples: int, path: Path) -> None:
        self._path = path
        self.is_stored = path.exists()
        self._values = np.load(path) if self.is_stored else np.full((samples, _SLOTS), np.nan, np.float32)

    def of(self, items: Sequence[Item]) -> list[float]:
        """The values of these items' sequences."""
        return [float(self._values[place]) for place in places_of(items)]

    def add(self, entries: Iterable[Entry]) -> None:
        for sample, slot, value in entries:
            self._values[sample, slot] = value

    def save(self) -> None:
        with staged(self._path) as file:
            np.save(file, self._values)


def places_of(items: Sequence[Item]) -> list[tuple[int, int]]:
    """The sample and slot of each of these items' sequences."""
    return [
        (item.samples[0], item.first_slot + side) for item in items for side in range(len(item.sequences))
    ]
