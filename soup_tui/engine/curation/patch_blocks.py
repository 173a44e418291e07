"""A block of patches: the edits of many neighbouring rows, packed into one decision of the journal.

An ordinary edit stores its whole record, so a million of them would be a second copy of the file.
docs/formats.md describes the bytes.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import xxhash

from soup_tui.engine.core.decision import WHOLE_DATASET, Change, Verb
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.curation.database import Entry, entry_without_row
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.formats.flat_copies import has_flat_copies

_INTEGER = np.dtype("<i8")
# Higher levels take several times as long, and save a few percent.
_COMPRESSION_LEVEL = 3
_LATE_COLUMNS = ("signal", "feedback", "edited_output")
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Patch(NamedTuple):
    """The edit of one row, with the `values_digest` of its source record and of the result."""

    position: int
    before: int
    after: int
    content: bytes


class PatchBlock(NamedTuple):
    """The patches of some rows of one file. `positions` ascend, and count across the dataset."""

    positions: IntArray
    body: bytes

    @classmethod
    def of(cls, patches: Sequence[Patch]) -> Self:
        positions, before, after, contents = zip(*patches, strict=True)
        digests = np.array([before, after], _INTEGER).tobytes()
        return cls(
            np.array(positions, np.int64), digests + zlib.compress(b"\n".join(contents), _COMPRESSION_LEVEL)
        )

    def as_entry(self, key: int, reason: str, file_start: int) -> Entry:
        """Return the decision that stores this block, in the journal of the file that starts there."""
        is_edited = np.zeros(self.positions[-1] - self.positions[0] + 1, np.bool_)
        is_edited[self.positions - self.positions[0]] = True
        first = np.array(self.positions[0] - file_start, _INTEGER)
        return entry_without_row(key, Change(WHOLE_DATASET, Verb.PATCH, reason))._replace(
            copies=len(self.positions),
            sketch=first.tobytes() + np.packbits(is_edited).tobytes(),
            record=self.body,
        )


def positions_in(sketch: bytes) -> IntArray:
    """Return the positions in its file of a stored block's rows."""
    first = int(np.frombuffer(sketch, _INTEGER, 1)[0])
    is_edited = np.unpackbits(np.frombuffer(sketch, np.uint8, offset=_INTEGER.itemsize))
    return first + np.flatnonzero(is_edited)


def digests_in(body: bytes, rows: int) -> IntArray:
    """Return a matrix whose two rows are the `before` and the `after` digests of a block's patches."""
    return np.frombuffer(body, _INTEGER, 2 * rows).reshape(2, rows)


def patches_in(body: bytes, rows: int) -> list[bytes]:
    return zlib.decompress(body[2 * rows * _INTEGER.itemsize :]).split(b"\n")


def values_digest(record: Record) -> int:
    """Return the digest of a record's values, without any feedback that may still arrive for a trace."""
    if has_flat_copies(record):
        record = {name: value for name, value in record.items() if name not in _LATE_COLUMNS}
    return all_values_digest(record)


def all_values_digest(record: Record) -> int:
    """Return the digest of a record's values, whatever their spelling, their order and any null padding."""
    try:
        encoded = _encode_sorted(record)
        if b"null" in encoded:
            encoded = _encode_sorted(_without_nulls(record))
    except UnicodeEncodeError:  # Half of a surrogate pair.
        encoded = encode(record)
    return int.from_bytes(xxhash.xxh3_64_digest(encoded), signed=True)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
