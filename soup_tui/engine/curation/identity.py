"""A row's identity: the digest of its content, and which copy of that content it is."""

import hashlib
import json
import threading

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.data.records import decode
from soup_tui.engine.data.sources.slices import Slice
from soup_tui.engine.data.sources.source import Source
from soup_tui.engine.findings import RowError
from soup_tui.engine.work.batch_map import batch_map
from soup_tui.engine.work.progress import Progress

Numbers = NDArray[np.int64]

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def digest(raw: bytes) -> int:
    """Part of the journal's format. Spacing, key order and escapes do not count, as tools change them."""
    try:
        content = _canonical(decode(raw)).encode()
    except RowError:
        content = raw.strip()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def _digests(rows: Slice) -> Numbers:
    return np.array([digest(raw) for raw in rows.read()], np.int64)


class Identities:
    """The digests of one part's rows, computed only as far as they are needed."""

    def __init__(self, source: Source, part: int) -> None:
        self._source, self._part = source, part
        self._digests: Numbers = np.empty(0, np.int64)
        self._lock = threading.Lock()

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    def _first(self, rows: int, progress: Progress) -> Numbers:
        with self._lock:
            if (known := len(self._digests)) < rows:
                self._source.scan(progress, up_to_part=self._part)
                start, bounds = self._source.starts[self._part], self._source.parts[self._part].index.bounds
                self._source.reach(start + rows)
                slices, size = self._source.slices(start + known, start + rows), bounds[rows] - bounds[known]
                pieces = batch_map(_digests, slices, size, "identifying rows", progress)
                self._digests = np.concatenate([self._digests, *pieces])
            return self._digests[:rows]

    def identify(self, positions: Numbers, progress: Progress) -> tuple[Numbers, Numbers]:
        """The digest and copy number of the rows at `positions`."""
        digests = self._first(int(positions.max()) + 1, progress)
        wanted = digests[positions]
        holders = _holders(digests, wanted)
        copies = np.arange(len(holders)) - np.searchsorted(digests[holders], digests[holders])
        by_position = np.argsort(holders)
        return wanted, copies[by_position[np.searchsorted(holders[by_position], positions)]]

    def locate(self, wanted: Numbers, copies: Numbers, hints: Numbers, progress: Progress) -> Numbers:
        """Where these rows are now, or -1. A row without a copy number goes by its old position, the hint."""
        self._source.scan(progress, up_to_part=self._part + 1)
        digests = self._first(len(self._source.parts[self._part]), progress)
        holders = _holders(digests, wanted)
        if not len(holders):
            return np.full(len(wanted), -1)
        first, beyond = (np.searchsorted(digests[holders], wanted, side) for side in ("left", "right"))
        index = first + np.maximum(copies, 0)
        found = np.where(index < beyond, holders[np.minimum(index, len(holders) - 1)], -1)
        unmoved = (hints < len(digests)) & (digests[np.minimum(hints, len(digests) - 1)] == wanted)
        return np.where((copies < 0) & unmoved, hints, found)


def _holders(digests: Numbers, wanted: Numbers) -> Numbers:
    """The positions that hold a wanted digest, ordered by digest and then by position."""
    positions = np.flatnonzero(np.isin(digests, wanted))
    return positions[np.argsort(digests[positions], kind="stable")]
