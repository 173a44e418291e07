"""Hashes a batch of rows for dedup: one hash for exact duplicates, and shingles for near duplicates.

A shingle is the hash of a word n-gram. Each side's shingles are sorted rarest first, for prefix filtering.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress, islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.hashing import Counts, Hashes, Words, hash_bytes, mixed
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.duplicates.prefilter import sketch
from soup_tui.engine.duplicates.rule import (
    SHORT_REPLY,
    field_text,
    is_answer,
    normalised_system_prompt,
    sides_of,
)
from soup_tui.engine.formats.column_mapping import lookup

Mask = NDArray[np.bool_]

# From its high bits to its low, a sort key holds the side's index in the batch, the logarithm of the
# shingle's frequency, and the shingle's hash.
_HASH_BITS = 47
_FREQUENCY_BITS = 3
_SIDE_SHIFT = np.uint64(_HASH_BITS + _FREQUENCY_BITS)
_FREQUENCY_TABLE_BITS = 21
_ROWS_AT_ONCE = 2048
# Shingle frequencies are estimated from one row in this many, and from no fewer than MIN_SAMPLE_ROWS.
_SAMPLE_ONE_IN = 32
MIN_SAMPLE_ROWS = 2000


class RowTexts(NamedTuple):
    """The parts of one row that dedup compares. `rule.Sides` describes `context` and `structure`."""

    number: int
    sides: tuple[str, ...]
    context: str
    structure: str


class Signatures(NamedTuple):
    """The hashes of a batch of rows, as flat arrays."""

    # One entry for each row:
    numbers: Counts
    exact: Hashes
    # Like `exact`, but it ignores letter case even in a row with a short reply.
    caseless: Hashes
    # The hash of the prompt if the row has a single, short answer, and otherwise 0. It reveals conflicts.
    short_reply_prompt: Hashes
    # 0 for a row that can match only an exact duplicate.
    side_counts: Counts

    # One entry for each side: its number of shingles.
    sizes: Counts
    # The shingles of all sides, end to end.
    shingles: Hashes
    # One bitmap for each side. See `prefilter.sketch`.
    sketches: Hashes

    def filter(self, row_mask: Mask) -> "Signatures":
        side_mask = np.repeat(row_mask, self.side_counts)
        return Signatures(
            numbers=self.numbers[row_mask],
            exact=self.exact[row_mask],
            caseless=self.caseless[row_mask],
            short_reply_prompt=self.short_reply_prompt[row_mask],
            side_counts=self.side_counts[row_mask],
            sizes=self.sizes[side_mask],
            shingles=self.shingles[np.repeat(side_mask, self.sizes)],
            sketches=self.sketches[side_mask],
        )

    def shingles_by_side(self) -> list[Hashes]:
        return [self.shingles[start:end] for start, end in pairwise([0, *np.cumsum(self.sizes)])]


@dataclass(frozen=True)
class Signer:
    """Computes the Signatures of rows.

    With a `field`, only that field is compared. With `ngram=None`, only exact duplicates can be found.
    """

    field: str | None = None
    ngram: int | None = 3
    # The logarithm of each shingle's frequency, indexed by the low bits of its hash.
    frequencies: NDArray[np.uint8] | None = None

    def __call__(self, batch: Batch) -> Signatures:
        return self.sign(self.texts_in(batch))

    def texts_of(self, row: Row) -> RowTexts | None:
        """Returns what is compared of a row, or None if the row cannot be read or lacks the field."""
        # The context marks unusable rows, so that a trainable row is never dropped in favour of one.
        if self.field:
            value = lookup(row.record, self.field)
            if value is None:
                return None
            context = "unusable" if row.reader.format and not row.usable else ""
            return RowTexts(row.number, (field_text(value),), context, "")
        if row.example is None:
            return None
        texts, context, structure = sides_of(row.example)
        if not row.usable:
            context = f"unusable {context}"
        return RowTexts(row.number, tuple(texts.values()), context, structure)

    def texts_in(self, batch: Batch) -> list[RowTexts]:
        """Does `texts_of` for a whole batch, without building an Example for rows that are plain text."""
        data_format = batch.reader.format
        if self.field or not data_format or not data_format.plain:
            return list(filter(None, map(self.texts_of, batch)))
        structs, other_rows = batch.decoded()
        split = data_format.plain.split
        texts: list[RowTexts | None] = []
        for index, (number, struct) in enumerate(zip(batch.slice.numbers, structs, strict=True)):
            if struct is not None and (parts := split(struct)):
                system = parts[0]
                texts.append(RowTexts(number, parts[1:], "", system and normalised_system_prompt(system)))
            elif struct is not None or index in other_rows:
                texts.append(self.texts_of(other_rows.get(index) or batch.row(index, b"", struct)))
        return list(filter(None, texts))

    def fitted_to(self, data: Dataset) -> "Signer":
        """Returns a Signer that orders shingles by their frequency in a sample of the rows indexed so far.

        Any order gives the same matches, but rarest first gives the fewest candidates to compare.
        """
        sample = data.spread_batches(max(len(data.index) // _SAMPLE_ONE_IN, MIN_SAMPLE_ROWS))
        slots, counts = np.unique(_frequency_slots(self._all_shingles(sample)), return_counts=True)
        frequencies = np.zeros(1 << _FREQUENCY_TABLE_BITS, np.uint8)
        frequencies[slots] = np.minimum(np.log2(counts + 1), 2**_FREQUENCY_BITS - 1)
        return Signer(self.field, self.ngram, frequencies)

    def _all_shingles(self, batches: Iterable[Batch]) -> Hashes:
        texts = (row for batch in batches for row in self.texts_in(batch))
        shingles = [np.empty(0, np.uint64)]
        while rows := list(islice(texts, _ROWS_AT_ONCE)):
            shingles.append(self.sign(rows).shingles)
        return np.concatenate(shingles)

    def sign(self, rows: list[RowTexts]) -> Signatures:
        side_counts = np.array([len(row.sides) for row in rows], np.int64)
        first_side = np.cumsum(side_counts) - side_counts
        row_of_side = np.repeat(np.arange(len(rows)), side_counts)
        index_in_row = np.arange(len(row_of_side)) - first_side[row_of_side]
        texts = [text for row in rows for text in row.sides]
        words = Words.of(texts)
        contexts = _hash_texts([row.context for row in rows])
        structures = _hash_texts([row.structure for row in rows])

        # With these salts, a shingle matches only in the same side of a row with the same context.
        salts = mixed(
            contexts[row_of_side], index_in_row.view(np.uint64), side_counts[row_of_side].view(np.uint64)
        )

        is_reply = (index_in_row > 0) | (side_counts[row_of_side] == 1)
        has_short_reply = np.bincount(row_of_side, is_reply & (words.counts < SHORT_REPLY), len(rows)) > 0

        def row_hashes(side_hashes: Hashes) -> Hashes:
            sums = np.zeros(len(rows), np.uint64)
            # The salt is mixed in twice, or the sum would stay the same when two sides are swapped.
            np.add.at(sums, row_of_side, mixed(salts, side_hashes, salts))
            return mixed(sums, structures)

        side_hashes = words.whole()
        caseless = row_hashes(side_hashes)
        prompt_hashes = mixed(salts[first_side], side_hashes[first_side], structures)
        # One letter can be the whole point of a short reply: "5 mW" is not "5 MW".
        is_literal = has_short_reply[row_of_side]
        side_hashes[is_literal] = Words.of(list(compress(texts, is_literal)), literal=True).whole()
        has_answer = has_short_reply & (side_counts == 2)
        has_answer[has_answer] = [is_answer(row.sides[1]) for row in compress(rows, has_answer)]
        short_reply_prompt = np.where(has_answer, prompt_hashes, 0)

        row_is_shingled = ~has_short_reply & bool(self.ngram)
        side_is_shingled = row_is_shingled[row_of_side]
        ngrams, side_of_ngram = words.ngrams(self.ngram or 1, side_is_shingled, salts)
        sizes, shingles = self._rarest_first(ngrams, side_of_ngram, len(row_of_side))
        sizes = sizes[side_is_shingled]
        return Signatures(
            numbers=np.array([row.number for row in rows], np.int64),
            exact=row_hashes(side_hashes),
            caseless=caseless,
            short_reply_prompt=short_reply_prompt.astype(np.uint64),
            side_counts=np.where(row_is_shingled, side_counts, 0),
            sizes=sizes,
            shingles=shingles,
            sketches=sketch(sizes, shingles),
        )

    def _rarest_first(self, ngrams: Hashes, side_of_ngram: Counts, sides: int) -> tuple[Counts, Hashes]:
        """Sorts and deduplicates each side's shingles. Returns the size of each side, and the shingles."""
        keys = ngrams >> np.uint64(64 - _HASH_BITS)
        if self.frequencies is not None:
            keys |= self.frequencies[_frequency_slots(keys)].astype(np.uint64) << np.uint64(_HASH_BITS)
        keys |= side_of_ngram.view(np.uint64) << _SIDE_SHIFT
        keys.sort()
        keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
        bounds = np.searchsorted(keys, np.arange(sides + 1, dtype=np.uint64) << _SIDE_SHIFT)
        return np.diff(bounds), keys & np.uint64((1 << _HASH_BITS) - 1)


def _hash_texts(texts: list[str]) -> Hashes:
    hashes = {text: hash_bytes(text.encode(errors="surrogatepass")) for text in set(texts)}
    return np.array([hashes[text] for text in texts], np.uint64)


def _frequency_slots(shingles: Hashes) -> Counts:
    return shingles.view(np.int64) & ((1 << _FREQUENCY_TABLE_BITS) - 1)
