"""Vectorised 64-bit hashing of the words and n-grams of many texts at once."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.words import spaced, spaced_literally

Hashes = NDArray[np.uint64]
Counts = NDArray[np.int64]

_SPACE = ord(" ")
# Turns all ASCII white space into spaces. The second table also lowercases ASCII letters.
_SPACING_TABLE = bytes(_SPACE if byte < 128 and chr(byte).isspace() else byte for byte in range(256))
_LOWERCASE_TABLE = _SPACING_TABLE.lower()
_MULTIPLIERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], np.uint64)
# Mask `n` keeps the first `n` bytes of an 8-byte chunk.
_BYTE_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
# Longer words are rare, and are hashed one at a time.
_LONG_WORD_BYTES = 64


def hash_bytes(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=8).digest())


def mixed(values: Hashes, *others: Hashes | np.uint64) -> Hashes:
    """Combine several arrays of hashes into one, element by element. The order of the arrays matters."""
    result: Hashes = values * _MULTIPLIERS[0]
    for other in others:
        result ^= result >> np.uint64(29)
        result += other
        result *= _MULTIPLIERS[1]
    return result


class Words(NamedTuple):
    """The hashed words of several texts, in order, and how many words each text has."""

    hashes: Hashes
    counts: Counts

    @classmethod
    def of(cls, texts: Sequence[str], *, literal: bool = False) -> "Words":
        """Split the texts into normalised words, and hash each word 8 bytes at a time.

        Words that are `literal` keep their letter case and characters.
        """
        space = spaced_literally if literal else spaced
        table = _SPACING_TABLE if literal else _LOWERCASE_TABLE
        encoded = [(text if text.isascii() else space(text)).encode(errors="surrogatepass") for text in texts]
        blob = b" ".join([b"", *encoded, b" " * 8]).translate(table)
        in_word = np.frombuffer(blob, np.uint8) != _SPACE
        edges = (in_word[1:] != in_word[:-1]).nonzero()[0] + 1
        starts = edges[::2].copy()
        lengths = edges[1::2] - edges[::2]
        # An overlapping view: element `i` is the 8 bytes that begin at byte `i`.
        chunks = np.ndarray((len(blob) - 7,), "<u8", blob, strides=(1,))
        hashes = mixed(chunks[starts] & _BYTE_MASKS[np.minimum(lengths, 8)], lengths.view(np.uint64))
        unfinished = (lengths > 8).nonzero()[0]
        for offset in range(8, _LONG_WORD_BYTES, 8):
            rest = (
                chunks[starts[unfinished] + offset] & _BYTE_MASKS[np.minimum(lengths[unfinished] - offset, 8)]
            )
            hashes[unfinished] = mixed(hashes[unfinished], rest)
            unfinished = unfinished[lengths[unfinished] > offset + 8]
        hashes[unfinished] = [
            hash_bytes(blob[starts[index] : starts[index] + lengths[index]]) for index in unfinished.tolist()
        ]
        hashes ^= hashes >> np.uint64(32)
        ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)) + 1)
        return cls(hashes, np.diff(np.searchsorted(starts, ends), prepend=0))

    def whole(self) -> Hashes:
        """Return one hash for each text, which depends on its words and their order."""
        ends = np.cumsum(self.counts)
        positions = np.arange(len(self.hashes)) - np.repeat(ends - self.counts, self.counts)
        terms = (self.hashes + positions.view(np.uint64) * _MULTIPLIERS[2]) * _MULTIPLIERS[0]
        terms ^= terms >> np.uint64(31)
        sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms * _MULTIPLIERS[1])])
        return np.asarray(sums[ends] - sums[ends - self.counts], np.uint64)

    def ngrams(self, size: int, wanted: NDArray[np.bool_], salts: Hashes) -> tuple[Hashes, Counts]:
        """Return the hash of each word n-gram in the wanted texts, and the index of the text that it is from.

        A text of fewer than `size` words counts as one n-gram.
        """
        hashes = self.hashes[np.repeat(wanted, self.counts)]
        text_of_word = np.repeat(wanted.nonzero()[0], self.counts[wanted])
        total = max(len(hashes) - size + 1, 0)
        text_of_gram = text_of_word[:total]
        in_one_text = text_of_gram == text_of_word[size - 1 :][:total]
        grams = mixed(salts[text_of_gram], *(hashes[shift : shift + total] for shift in range(size)))
        grams = grams[in_one_text]
        text_of_gram = text_of_gram[in_one_text]

        short_texts = (wanted & (self.counts < size)).nonzero()[0]
        if not len(short_texts):
            return grams, text_of_gram
        short_grams = mixed(salts[short_texts], self.whole()[short_texts])
        return np.append(grams, short_grams), np.append(text_of_gram, short_texts)
