"""Embeds token sequences with a language model, as RDS+ does. For a ModelProcess.

See Ivison et al. 2025, "Large-Scale Data Selection for Instruction Tuning".
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.staging import staged
from soup_tui.engine.core.vectors import Vectors, normalised, write_vectors
from soup_tui.engine.inference.loading import cached_language_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.inference.token_loss import batches_of


def _embed(model_ref: ModelRef, device: str, token_ids: Iterable[NDArray[np.int64]]) -> Iterator[Vectors]:
    """The position-weighted mean of each sequence's last hidden states, a batch of unit vectors at a time.

    The weight of token i is i, because in a causal model a later token has seen more of the sequence.
    """
    import torch

    scorer = cached_language_model(model_ref, device).scorer
    for sequences in batches_of(scorer, (TokenSequence(ids, ids) for ids in token_ids)):
        with torch.inference_mode():
            means = []
            for states in scorer.last_hidden_states(sequences):
                weights = torch.arange(1, len(states) + 1, dtype=torch.float32, device=states.device)
                means.append((weights / weights.sum()) @ states.float())
        yield normalised(torch.stack(means).cpu().numpy())


def embed_sequences(model_ref: ModelRef, device: str, token_ids: list[list[int]]) -> Vectors:
    return np.concatenate(list(_embed(model_ref, device, map(np.array, token_ids))))


def embed_token_cache(
    model_ref: ModelRef,
    device: str,
    cache: Path,
    indexes: NDArray[np.int64],
    output: Path,
    progress: Progress,
) -> None:
    """Embed the sequences at these indexes of a token cache, and write their vectors to a file."""
    from soup_tui.engine.masking.cache import TokenCache

    progress.update("loading the model", 0, 1)
    column = TokenCache.read(cache).table()["input_ids"]
    token_ids = (column[index].values.to_numpy().astype(np.int64) for index in indexes.tolist())
    done = 0
    with staged(output) as file:
        for vectors in _embed(model_ref, device, token_ids):
            write_vectors(file, vectors)
            done += len(vectors)
            progress.update("embedding", done, len(indexes))
