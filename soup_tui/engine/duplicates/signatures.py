"""Rows as sorted arrays of shingle hashes, made a batch at a time."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.rule import SHORT_REPLY, sides_of, words

Hashes = NDArray[np.uint64]
Rarity = NDArray[np.uint8]

# A sort key is the side's number in its batch, the shingle's commonness, and its hash.
_HASH_BITS, _COMMONNESS_BITS = 47, 3
_SIDE_SHIFT = np.uint64(_HASH_BITS + _COMMONNESS_BITS)
_TABLE_SIZE = 1 << 20
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)


class Signature(NamedTuple):
    """`sides` is empty when a reply is short, as then only an exact copy matches."""

    row: int
    exact: bytes
    sides: list[Hashes]


class _Hashed:
    """A batch's word hashes, side after side."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows: list[tuple[int, bytes, int]] = []
        self.words: list[int] = []
        self.lengths: list[int] = []
        self.salts: list[int] = []
        for row in rows:
            if row.example:
                self._add(row)

    def _add(self, row: Row) -> None:
        assert row.example
        texts, setting, layout = sides_of(row.example)
        sides = [" ".join(words(text)).encode(errors="surrogatepass") for text in texts.values()]
        # A row that will not be trained must never stand in for one that would be.
        context = f"{row.usable}{setting}".encode()
        exact = blake2b(b"\n".join([context, ascii(layout).encode(), *sides]), digest_size=16).digest()
        split = [side.split(b" ") for side in sides]
        long_enough = all(len(reply) >= SHORT_REPLY for reply in split[1:] or split)
        self.rows.append((row.number, exact, len(sides) * long_enough))
        for place, side in enumerate(split if long_enough else ()):
            # A side of under three words is one shingle.
            self.words += map(crc32, side if len(side) >= 3 else [*side, b" ", b" "][:3])
            self.lengths.append(max(len(side), 3))
            # Salted, shingles of another side or setting are never shared.
            self.salts.append(int.from_bytes(blake2b(context + bytes([place]), digest_size=8).digest()))

    def shingles(self) -> tuple[Hashes, Hashes]:
        """Each word 3-gram's hash, and the side it is from."""
        hashed, side = np.array(self.words, np.uint64), np.repeat(np.arange(len(self.lengths)), self.lengths)
        mixed = np.array(self.salts, np.uint64)[side[2:]]
        for shift, multiplier in enumerate(_MULTIPLIERS):
            mixed = (mixed ^ mixed >> np.uint64(29) ^ hashed[shift : shift + len(mixed)]) * multiplier
        within = side[:-2] == side[2:]
        return mixed[within] >> np.uint64(64 - _HASH_BITS), side[2:][within].astype(np.uint64)


def measure_rarity(sample: Iterable[Row]) -> Rarity:
    """How common shingles are, roughly. Any order gives the same matches; rare ones first is the quickest."""
    hashes, _ = _Hashed(sample).shingles()
    counts = np.bincount((hashes % np.uint64(_TABLE_SIZE)).astype(np.int64), minlength=_TABLE_SIZE)
    return np.asarray(np.minimum(np.log2(counts + 1), 2**_COMMONNESS_BITS - 1), np.uint8)


def sign(rarity: Rarity, rows: Iterable[Row]) -> list[Signature]:
    hashed = _Hashed(rows)
    hashes, side = hashed.shingles()
    commonness = rarity[hashes % np.uint64(_TABLE_SIZE)].astype(np.uint64)
    keys = np.sort(side << _SIDE_SHIFT | commonness << np.uint64(_HASH_BITS) | hashes)
    keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
    bounds = np.searchsorted(
        keys >> _SIDE_SHIFT, np.arange(len(hashed.lengths) + 1, dtype=np.uint64)
    ).tolist()
    keys &= (np.uint64(1) << _SIDE_SHIFT) - np.uint64(1)
    sides = (keys[start:end] for start, end in pairwise(bounds))
    return [Signature(row, exact, [next(sides) for _ in range(count)]) for row, exact, count in hashed.rows]
