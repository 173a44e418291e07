"""Decodes any model with transformers' own `generate`, in padded batches of similar lengths."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel

from soup_tui.engine.inference.decoding.limits import Limits
from soup_tui.engine.inference.decoding.sequence import DecodingSequence, add_next_tokens
from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.inference.sequence_scorer import SequenceScorer
from soup_tui.engine.masking.encoded import IGNORED

# A finished sequence stays in its batch until the last one ends, so batches are smaller than the limit.
_SHARE_OF_SEQUENCES = 8
# A batch's prompts are computed in one pass, which may be this many times the usual size.
_PREFILL_PASSES = 4


def decode_padded(
    model: PreTrainedModel, sequences: list[DecodingSequence], limits: Limits, pad_id: int, max_length: int
) -> None:
    """Run the model until every sequence is finished. Only a batch of one grows past `max_length`."""
    for batch in _batches(model, sequences, limits, max_length):
        for sequence in batch:
            score_continuations(model, sequence)
        _decode_batch(model, batch, pad_id)


def score_continuations(model: PreTrainedModel, sequence: DecodingSequence) -> None:
    """Score a sequence's continuations in forward passes of their own."""
    if not sequence.unscored_continuations:
        return
    scorer = SequenceScorer(model, model.device, is_padding_free=False)
    prompt_ids = sequence.request.prompt_ids
    log_probs = []
    for tokens in sequence.continuations:
        labelled = TokenSequence(
            np.array(prompt_ids + tokens), np.array([IGNORED] * len(prompt_ids) + tokens)
        )
        log_probs.append(scorer.token_scores([labelled]).log_probs.tolist() if tokens else [])
    sequence.continuation_log_probs = tuple(log_probs)


def _bytes_per_token(model: PreTrainedModel) -> int:
    """A generous guess at the size of the cache: a key and a value of the hidden size in every layer."""
    layers = getattr(model.config.get_text_config(), "num_hidden_layers", 1)
    return int(2 * layers * model.get_input_embeddings().weight.shape[1] * model.dtype.itemsize)


def _batches(
    model: PreTrainedModel, sequences: list[DecodingSequence], limits: Limits, max_length: int
) -> Iterator[list[DecodingSequence]]:
    bytes_per_token = _bytes_per_token(model)
    # A model that cannot be told positions may count the padding, or read it as text.
    allows_padding = "position_ids" in inspect.signature(type(model).forward).parameters
    batch: list[DecodingSequence] = []
    for sequence in sorted(sequences, key=lambda each: each.length):
        size = len(batch) + 1
        final_length = sequence.length + max(each.tokens_left for each in [*batch, sequence])
        if batch and (
            size > limits.sequences // _SHARE_OF_SEQUENCES
            or size * sequence.length > limits.prefill_tokens * _PREFILL_PASSES
            or size * final_length * bytes_per_token > limits.cache_bytes
            or final_length > max_length
            or (sequence.length > batch[0].length and not allows_padding)
        ):
            yield batch
            batch = []
        batch.append(sequence)
    if batch:
        yield batch


def _decode_batch(model: PreTrainedModel, batch: list[DecodingSequence], pad_id: int) -> None:
    """transformers samples a whole batch from one global generator, so we choose the tokens for it."""

    def force_our_tokens(_input_ids: Tensor, logits: Tensor) -> Tensor:
        add_next_tokens(batch, logits)
        chosen = torch.tensor([[sequence.generated[-1]] for sequence in batch], device=logits.device)
        return torch.full_like(logits, -torch.inf).scatter_(1, chosen, 0.0)

    def are_finished(input_ids: Tensor, *_: object, **__: object) -> Tensor:
        return torch.tensor([sequence.is_finished for sequence in batch], device=input_ids.device)

    width = max(sequence.length for sequence in batch)
    input_ids = np.full((len(batch), width), pad_id)
    attention_mask = np.zeros_like(input_ids)
    for row, sequence in enumerate(batch):
        input_ids[row, -sequence.length :] = sequence.tokens()
        attention_mask[row, -sequence.length :] = 1

    max_new_tokens = max(sequence.tokens_left for sequence in batch)
    with _without_generation_config(model):
        model.generate(
            torch.from_numpy(input_ids).to(model.device),
            attention_mask=torch.from_numpy(attention_mask).to(model.device),
            generation_config=GenerationConfig(max_new_tokens=max_new_tokens, pad_token_id=pad_id),
            logits_processor=[force_our_tokens],
            stopping_criteria=[are_finished],
        )


@contextmanager
def _without_generation_config(model: PreTrainedModel) -> Iterator[None]:
    """Whatever is not set for a call, such as a repetition penalty, would be taken from the model's own."""
    own_config = model.generation_config
    model.generation_config = GenerationConfig()
    try:
        yield
    finally:
        model.generation_config = own_config
