"""Computes the digests of one file's rows, on all cores and only as far as they are needed."""

import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.staging import staged
from soup_tui.engine.curation.identity import (
    ExampleHasher,
    Identity,
    RecordHasher,
    conversation_texts,
    example_digest,
    identity_of,
    texts_digest,
    trace_digest,
    word_hashes,
)
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.runtime.batch_map import batch_map
from soup_tui.engine.storage.origins import MAX_FETCHED_UNASKED, RemoteFile, fingerprint
from soup_tui.engine.storage.slices import Slice
from soup_tui.engine.storage.source import Source

SKETCH_WORDS = 16
# Raise this when a format starts to read the same record as another example.
_READER_VERSION = 2
_MIN_CACHED_BYTES = 4 << 20
# Rows further apart than this are read one by one.
_MAX_GAP_ROWS = 64
# Estimates for batch_map, whose unit is the work of reading one byte.
_HASHING_COST_PER_BYTE = 0.5
_DESCRIBING_COST_PER_ROW = 2048


class Digests(NamedTuple):
    """The example digest and the trace digest of each row."""

    examples: IntArray
    traces: IntArray


class Description(NamedTuple):
    """A row's identity and, if it was asked for, the sketch of its words."""

    identity: Identity
    sketch: bytes | None


@dataclass(frozen=True)
class _SelectedRows:
    """Some of the rows of a slice, in a form that can be sent to a worker."""

    rows: Slice
    indexes: list[int]

    @property
    def done(self) -> float:
        return self.rows.done

    def read(self) -> list[bytes]:
        raws = self.rows.read()
        return [raws[index] for index in self.indexes]


class RowDigests:
    """Reads and hashes the rows of one file.

    Positions count from the start of that file, wherever it is among a dataset's files.
    """

    def __init__(self, source: Source, part: int) -> None:
        self._source = source
        self._index = part
        self._part = source.parts[part]
        self._digests_by_hasher: dict[ExampleHasher | RecordHasher, Digests] = {}
        self._lock = threading.Lock()

    def start(self, progress: Progress) -> int:
        """Return the position in the dataset of the file's first row."""
        self._source.scan(progress, up_to_part=self._index)
        return self._source.starts[self._index]

    def of_all(self, hasher: ExampleHasher | RecordHasher, progress: Progress) -> Digests:
        """Return the digests of all rows."""
        self._source.scan(progress, up_to_part=self._index + 1)
        return self._of_first_rows(hasher, len(self._part), progress)

    def of_verbatim_records(self, progress: Progress) -> Digests | None:
        """Return the digests that version 1 of the journal took of a table's rows, or None for JSON."""
        verbatim = self._part.verbatim()
        if verbatim is None:
            return None
        origin, options = verbatim
        return RowDigests(Source(origin.name, [origin], options), 0).of_all(RecordHasher(), progress)

    def of_available(self, hasher: ExampleHasher, progress: Progress) -> Digests:
        """Return the digests of all rows or, for a large remote file, of those that have been fetched."""
        origin = self._part.origin
        if isinstance(origin, RemoteFile) and origin.size > MAX_FETCHED_UNASKED:
            return self._of_first_rows(hasher, len(self._part), progress)
        return self.of_all(hasher, progress)

    def _of_first_rows(self, hasher: ExampleHasher | RecordHasher, rows: int, progress: Progress) -> Digests:
        def scan(first: int) -> IntArray:
            start = self.start(progress)
            slices = self._source.slices(start + first, start + rows)
            bounds = self._part.index.bounds
            cost = (bounds[rows] - bounds[first]) * _HASHING_COST_PER_BYTE
            batches = batch_map(partial(digests_of, hasher), slices, cost, "identifying rows", progress)
            return np.concatenate([np.empty((2, 0), np.int64), *map(np.array, batches)], axis=1)

        with self._lock:
            digests = self._digests_by_hasher.get(hasher)
            if digests is None:
                if self._part.is_complete and self._part.index.bounds[-1] >= _MIN_CACHED_BYTES:
                    digests = Digests(*cached_array([*self._cache_key(hasher), rows], partial(scan, 0)))
                else:
                    digests = Digests(*scan(0))
            elif len(digests.examples) < rows:
                digests = Digests(*np.concatenate([np.array(digests), scan(len(digests.examples))], axis=1))
            self._digests_by_hasher[hasher] = digests
            return digests

    def cached_scan(
        self, compute: Callable[[Slice], IntArray], key: Sequence[object], progress: Progress
    ) -> IntArray:
        """Return a matrix with a column for each row, from a function that gives that of a slice."""
        self._source.scan(progress, up_to_part=self._index + 1)
        start = self.start(progress)
        size = self._part.index.bounds[-1]

        def scan() -> IntArray:
            slices = self._source.slices(start, start + len(self._part))
            batches = batch_map(compute, slices, size * _HASHING_COST_PER_BYTE, "identifying rows", progress)
            return np.concatenate(list(batches), axis=1)

        return cached_array([self._part.stamp, *key], scan) if size >= _MIN_CACHED_BYTES else scan()

    def _cache_key(self, hasher: ExampleHasher | RecordHasher) -> list[object]:
        if isinstance(hasher, RecordHasher):
            settings: object = hasher.ignores_nulls
        else:
            reader = hasher.reader
            settings = reader.format and reader.format.name, reader.mapping, reader.mapped_alone
            settings = settings, hasher.messages_version
        return [self._part.stamp, settings, sorted(hasher.added), _READER_VERSION]

    def _select(self, sorted_positions: IntArray, progress: Progress) -> Iterator[_SelectedRows]:
        """Group positions that are close together, so that each group is read as one slice."""
        positions = sorted_positions + self.start(progress)
        groups = np.split(positions, np.flatnonzero(np.diff(positions) > _MAX_GAP_ROWS) + 1)
        for group in filter(len, groups):
            for rows in self._source.slices(int(group[0]), int(group[-1]) + 1):
                first, stop = group.searchsorted((rows.start, rows.start + len(rows.numbers)))
                yield _SelectedRows(rows, (group[first:stop] - rows.start).tolist())

    def read(self, sorted_positions: IntArray, progress: Progress) -> Iterator[bytes]:
        """Yield the records at these positions as the file has them, without edits."""
        for selected in self._select(sorted_positions, progress):
            yield from selected.read()
            progress.update("reading", selected.done, 1)

    def describe(
        self,
        sorted_positions: IntArray,
        hasher: ExampleHasher,
        progress: Progress,
        *,
        new_fields: frozenset[str] = frozenset(),
        with_sketches: bool = False,
    ) -> dict[int, Description]:
        """Return the description of the row at each of these positions."""
        work = partial(_describe, hasher, new_fields, with_sketches)
        cost = _DESCRIBING_COST_PER_ROW * len(sorted_positions)
        batches = batch_map(
            work, self._select(sorted_positions, progress), cost, "identifying rows", progress
        )
        return dict(
            zip(
                sorted_positions.tolist(),
                (description for batch in batches for description in batch),
                strict=True,
            )
        )


def cached_array(key: Sequence[object], compute: Callable[[], IntArray]) -> IntArray:
    """Load an array from the cache folder, or compute it and store it there."""
    path = cache_folder() / "identities" / f"{fingerprint(*key)}.npy"
    with suppress(OSError, ValueError):
        return np.asarray(np.load(path))
    values = compute()
    with suppress(OSError), staged(path) as file:
        np.save(file, values)
    return values


def digests_of(hasher: ExampleHasher | RecordHasher, rows: Slice) -> Digests:
    """Return the digests of a slice's rows, through the format's fast decoder where it has one."""
    shortcut = None if isinstance(hasher, RecordHasher) or hasher.added else hasher.reader.shortcut
    if isinstance(hasher, RecordHasher) or not shortcut or rows.is_oversized:
        pairs = list(map(hasher.digests, rows.read()))
        return Digests(*np.array(pairs, np.int64).reshape(-1, 2).T)
    assert hasher.reader.format and hasher.reader.format.plain
    split = hasher.reader.format.plain.split
    has_traces = "trace_id" in hasher.reader.others
    read = cache(rows.read)
    structs = None
    if rows.extent.one_per_line:
        structs = shortcut.decode_block(rows.block(), len(rows.numbers))
    if structs is None:
        structs = list(map(shortcut.decode, read()))
    examples = array("q")
    traces = np.zeros(len(structs), np.int64)
    for index, struct in enumerate(structs):
        if struct is None:
            row_digest, traces[index] = hasher.digests(read()[index])
        elif not has_traces and (texts := split(struct)):
            row_digest = texts_digest(texts[1:])
        else:
            example = shortcut.example(struct)
            row_digest = example_digest(example)
            traces[index] = trace_digest(example.extra)
        examples.append(row_digest)
    return Digests(np.array(examples, np.int64), traces)


def _describe(
    hasher: ExampleHasher, new_fields: frozenset[str], with_sketches: bool, selected: _SelectedRows
) -> list[Description]:
    shortcut = None if hasher.added or selected.rows.is_oversized else hasher.reader.shortcut
    described = []
    for raw in selected.read():
        if shortcut and (struct := shortcut.decode(raw)) is not None:
            example = shortcut.example(struct)
            identity = identity_of(example, new_fields)
            texts = partial(conversation_texts, example)
        else:
            identity = hasher.identity(raw, new_fields)
            texts = partial(hasher.texts, raw)
        described.append(Description(identity, sketch_of(texts()) if with_sketches else None))
    return described


def sketch_of(texts: list[str]) -> bytes:
    """Return a bottom-k MinHash sketch of a row: its number of distinct words, and their lowest hashes.

    That is enough to recognise the row after it has changed.
    """
    hashes = sorted(word_hashes(texts))
    return np.array([len(hashes), *hashes[:SKETCH_WORDS]], "<u4").tobytes()


def are_similar(first: bytes, second: bytes) -> bool:
    """Return whether the rows with these sketches share at least half of their words (Jaccard similarity)."""
    first_hashes, second_hashes = (np.frombuffer(sketch, "<u4")[1:] for sketch in (first, second))
    lowest = np.union1d(first_hashes, second_hashes)[:SKETCH_WORDS]
    return 2 * int(np.isin(lowest, np.intersect1d(first_hashes, second_hashes)).sum()) >= len(lowest)
