"""Finds the tokens at which a model that is trained on these rows should stop generating."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.masking.encoded import IGNORED

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker

# A template may put a line break and an EOS token after the last reply.
_MAX_TOKENS_AFTER_FINAL_REPLY = 2
# A token that ends this many times fewer replies than the commonest is only where a reply was truncated.
_RARE_STOP_TOKEN_RATIO = 50


def trained_stop_tokens(sequences: Iterable[TokenSequence], masker: "Masker") -> list[int]:
    """The tokens that end final replies, commonest first.

    An earlier reply may end in another token, and a token that also occurs inside a reply would cut it short.
    Both are true of the token that closes a reasoning channel.
    """
    endings: Counter[int] = Counter()
    inside_replies: set[int] = set()
    for sequence in sequences:
        trained = np.flatnonzero(sequence.labels != IGNORED)
        if not len(trained):
            continue
        spans = np.split(sequence.labels[trained], np.flatnonzero(np.diff(trained) > 1) + 1)
        replies = [_without_trailing_space(span.tolist(), masker) for span in spans]
        # Where the prompts are trained too, one span holds many turns.
        if not masker.options.trains_everything:
            inside_replies.update(token for reply in replies for token in _before_ending(reply, masker))
        is_final = len(sequence.labels) - 1 - trained[-1] <= _MAX_TOKENS_AFTER_FINAL_REPLY
        if is_final and replies[-1][-1] in masker.stop_ids:
            endings[replies[-1][-1]] += 1
    commonest = max(endings.values(), default=0)
    return [
        token
        for token, times in endings.most_common()
        if times * _RARE_STOP_TOKEN_RATIO >= commonest and token not in inside_replies
    ]


def _without_trailing_space(reply: list[int], masker: "Masker") -> list[int]:
    ends_in_space = not masker.backend.decode(reply[-1:], skip_special_tokens=False).strip()
    return reply[:-1] if ends_in_space and len(reply) > 1 else reply


def _before_ending(reply: list[int], masker: "Masker") -> list[int]:
    """A reply without the run of special tokens that closes it."""
    end = len(reply)
    while end and reply[end - 1] in masker.stop_ids:
        end -= 1
    return reply[:end]
