"""Finds the first token at which two sequences differ."""

from collections.abc import Sequence

from soup_tui.engine.serving.parity.report import Difference
from soup_tui.engine.serving.parity.vocabulary import Vocabulary

_TOKENS_BEFORE = 8
_TOKENS_AFTER = 6


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of their common prefix."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(first), len(second)))


def first_difference(ours: list[int], server: list[int], vocabulary: Vocabulary) -> Difference | None:
    if ours == server:
        return None
    index = shared_length(ours, server)
    return Difference(
        token=index + 1,
        before=vocabulary.decode(ours[max(index - _TOKENS_BEFORE, 0) : index]),
        ours=list(map(vocabulary.piece, ours[index : index + _TOKENS_AFTER])),
        server=list(map(vocabulary.piece, server[index : index + _TOKENS_AFTER])),
    )
