"""Tokenizes a text in pieces, so that no token spans two and each piece begins as a text of its own does."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from tokenizers import Tokenizer


@dataclass(frozen=True)
class JoinedEncoding:
    """The tokens of several pieces. It stands in for a tokenizers.Encoding, whose merge loses offsets."""

    ids: list[int]
    offsets: list[tuple[int, int]]

    def __len__(self) -> int:
        return len(self.ids)

    def token_to_chars(self, index: int) -> tuple[int, int]:
        return self.offsets[index]


def encode_separately(backend: Tokenizer, text: str, cuts: Iterable[int], bos_token: str) -> JoinedEncoding:
    """Tokenize the text between these character offsets.

    A leading BOS is a piece too, as if it were added.
    """
    bos_end = len(bos_token) if text.startswith(bos_token) else 0
    ids = []
    offsets = []
    for start, end in pairwise(sorted({0, bos_end, *cuts, len(text)})):
        encoding = backend.encode(text[start:end], add_special_tokens=False)
        ids += encoding.ids
        offsets += [(start + first, start + last) for first, last in encoding.offsets]
    return JoinedEncoding(ids, offsets)
