"""Rows as the learner sees them: the embeddings and the words of their prompts and replies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy import sparse

from soup_tui.engine.duplicates.rule import sides_of
from soup_tui.engine.formats.example import Example
from soup_tui.engine.masking.tokenizer import without_surrogates
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.items import without_middle
from soup_tui.engine.selection.suspects.probe import Features, text_features

_MAX_CHARACTERS = 6000
# A verdict is mostly about the reply.
_PROMPT_WEIGHT = 0.5


class Item(NamedTuple):
    """What a reviewer reads in a row. `rejected` is a pair's other reply, and `label` a KTO row's."""

    prompt: str
    reply: str
    rejected: str
    label: bool | None

    @classmethod
    def of(cls, example: Example) -> "Item":
        """Of a conversation, this takes the latest prompt and what follows it."""
        prompt, _ = example.prompt_and_replies()
        latest = replace(example, turns=example.turns[max(len(prompt) - 1, 0) :])
        texts = {
            side: without_surrogates(without_middle(text, _MAX_CHARACTERS))
            for side, text in sides_of(latest).texts.items()
        }
        reply = texts.get("chosen") or texts.get("reply") or texts.get("text", "")
        called = [call.name for turn in latest.turns + latest.chosen for call in turn.calls]
        reply = without_surrogates(" ".join([reply, *called]))
        return cls(texts.get("prompt", ""), reply, texts.get("rejected", ""), example.label)


def item_features(items: Sequence[Item], encoders: Encoders) -> Features:
    """Return a dense and a sparse matrix, each with a row for each item."""
    prompts = [item.prompt for item in items] if any(item.prompt for item in items) else []
    replies = [item.reply for item in items]
    if any(item.rejected for item in items):
        dense, words = text_features([*replies, *(item.rejected for item in items)], encoders, prompts * 2)
        chosen = slice(len(items))
        rejected = slice(len(items), None)
        # What the replies share shows that both are bad, and how they differ that they should be swapped.
        parts = [
            ((dense[chosen] + dense[rejected]) / 2, (words[chosen] + words[rejected]) / 2),
            (dense[chosen] - dense[rejected], words[chosen] - words[rejected]),
        ]
    else:
        dense, words = text_features(replies, encoders, prompts)
        parts = [(dense, words)]
        if any(item.label is not None for item in items):
            # A label is wrong on a bad reply that is called good, and on a good one that is called bad. A
            # linear model can learn both at once only if the label gives the features their sign.
            signs = np.array([[1 if item.label else -1] for item in items], np.float32)
            parts.append((np.hstack([dense * signs, signs]), sparse.csr_array(words.multiply(signs))))
    if prompts:
        dense, words = text_features(prompts, encoders)
        parts.append((_PROMPT_WEIGHT * dense, _PROMPT_WEIGHT * words))

    all_words = sparse.csr_array(sparse.hstack([words for _, words in parts]), dtype=np.float32)
    # A word of only one row says nothing about the others, and most words are such.
    is_shared = np.bincount(all_words.indices, minlength=all_words.shape[1]) > 1
    return np.hstack([dense for dense, _ in parts], dtype=np.float32), all_words[:, is_shared]
