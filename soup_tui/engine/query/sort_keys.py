"""Sorts a column's values, of any types, without keeping them as Python objects."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# To bound memory, text is sorted by only its first bytes.
_SORT_KEY_BYTES = 48


class SortKeys(NamedTuple):
    """Each row's value as a number, which is NaN if it is not one, and as the start of its text."""

    numbers: NDArray[np.float64]
    texts: NDArray[np.bytes_]

    @classmethod
    def of(cls, values: Sequence[object]) -> "SortKeys":
        from soup_tui.engine.query.sql import as_number

        numbers = np.array(list(map(as_number, values)), np.float64)
        return cls(numbers, np.array(list(map(_text_key, values)), np.bytes_))

    @classmethod
    def joined(cls, parts: Sequence["SortKeys"]) -> "SortKeys":
        numbers = np.concatenate([np.empty(0), *(part.numbers for part in parts)])
        return cls(numbers, np.concatenate([np.empty(0, "S1"), *(part.texts for part in parts)]))

    @property
    def is_blank(self) -> NDArray[np.bool_]:
        blank: NDArray[np.bool_] = np.isnan(self.numbers) & (self.texts == b"")
        return blank

    def take(self, indexes: NDArray[np.int64]) -> "SortKeys":
        return SortKeys(self.numbers[indexes], self.texts[indexes])

    def order(self, *, descending: bool) -> NDArray[np.int64]:
        """Returns a stable sort order with numbers first, then text, and then the rows that have no value."""
        is_not_number = np.isnan(self.numbers)
        keys = self.numbers.copy()
        keys[is_not_number] = np.unique(self.texts[is_not_number], return_inverse=True)[1]
        sections = is_not_number.astype(np.int8) + self.is_blank
        return np.lexsort((-keys if descending else keys, sections))


def _text_key(value: object) -> bytes:
    if value is None or isinstance(value, int | float):
        return b""
    return str(value)[:_SORT_KEY_BYTES].casefold().encode()[:_SORT_KEY_BYTES]
