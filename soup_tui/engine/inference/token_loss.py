"""A language model's loss on each token, and the perplexity of plain texts. For a ModelProcess."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.loading import LanguageModel, cached_language_model
from soup_tui.engine.inference.model_ref import model_named
from soup_tui.engine.inference.prefix_tree import TokenSequence, shared_length, trained_positions
from soup_tui.engine.masking.tokenizer import without_surrogates

if TYPE_CHECKING:
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer

_TOKENS_PER_BATCH = 1024
_MAX_BATCH_SIZE = 64


def token_losses(language_model: LanguageModel, rows: Iterable[Record]) -> Iterator[NDArray[np.float32]]:
    """For each row of input_ids and labels, the loss of every token. It is NaN where a token is masked."""
    import torch

    scorer = language_model.scorer
    all_sequences = (TokenSequence(np.array(row["input_ids"]), np.array(row["labels"])) for row in rows)
    for sequences in batches_of(scorer, all_sequences):
        with torch.inference_mode():
            scores = scorer.token_scores(sequences)
        for sequence, log_probs in zip(sequences, scores.log_probs.cpu().split(scores.counts), strict=True):
            losses = np.full(len(sequence.labels), np.nan, np.float32)
            losses[trained_positions(sequence.labels)] = -log_probs.numpy()
            yield losses


def batches_of(scorer: "SequenceScorer", sequences: Iterable[TokenSequence]) -> Iterator[list[TokenSequence]]:
    """Group consecutive sequences into forward passes. A model that would be padded takes one at a time.

    A prefix that they share is computed once, so it does not count against the batch's size.
    """
    batch: list[TokenSequence] = []
    tokens = 0
    for sequence in sequences:
        own_tokens = len(sequence.input_ids)
        if batch and scorer.shares_prefixes:
            own_tokens -= shared_length(batch[-1].input_ids, sequence.input_ids)
        is_full = tokens + own_tokens > _TOKENS_PER_BATCH or len(batch) == _MAX_BATCH_SIZE
        if batch and (is_full or not scorer.is_padding_free):
            yield batch
            batch = []
            tokens = 0
        batch.append(sequence)
        tokens += own_tokens
    if batch:
        yield batch


def perplexities(name: str, texts: list[str]) -> list[float]:
    """The perplexity of each text, with no chat template. A long text is scored in windows."""
    language_model = cached_language_model(model_named(name))
    tokenizer = language_model.masker.tokenizer
    context_length = getattr(
        language_model.model.config.get_text_config(), "max_position_embeddings", _TOKENS_PER_BATCH
    )
    window_size = min(context_length, _TOKENS_PER_BATCH)

    # With BOS or EOS in front, the text's own first token is predicted too.
    start_id = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    prefix = [] if start_id is None else [start_id]
    encoded = tokenizer(list(map(without_surrogates, texts)), add_special_tokens=False, verbose=False)
    sequences = [prefix + ids for ids in encoded["input_ids"]]

    windows = []
    text_indices = []
    for text_index, ids in enumerate(sequences):
        # Windows overlap by one token, as the first token of each is not predicted.
        for start in range(0, len(ids) - 1, window_size - 1):
            window = ids[start : start + window_size]
            windows.append({"input_ids": window, "labels": window})
            text_indices.append(text_index)

    total_losses = np.zeros(len(texts))
    for text_index, losses in zip(text_indices, token_losses(language_model, windows), strict=True):
        total_losses[text_index] += np.nansum(losses)
    predicted_tokens = [max(len(ids) - 1, 1) for ids in sequences]
    return list(np.exp(total_losses / predicted_tokens).tolist())
