"""Embeds texts with a causal language model, as its mean hidden state halfway up. For a ModelProcess."""

from collections.abc import Iterator

import numpy as np

from soup_tui.engine.core.vectors import Vectors, normalised
from soup_tui.engine.inference.loading import cached_language_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.inference.token_loss import batches_of

_MAX_TOKENS = 96


def mean_hidden_states(model_ref: ModelRef, device: str, texts: list[str]) -> Iterator[Vectors]:
    """A vector for the start of each text. Tokens have equal weight, as a few have far larger states."""
    import torch

    _, masker, scorer = cached_language_model(model_ref, device)
    token_ids = (np.array(masker.encode_prompt(text or " ")[:_MAX_TOKENS]) for text in texts)
    for sequences in batches_of(scorer, (TokenSequence(ids, ids) for ids in token_ids)):
        with torch.inference_mode():
            states = scorer.middle_states(sequences)
        for own in states:
            yield normalised(own.float().cpu().numpy()).mean(axis=0)
