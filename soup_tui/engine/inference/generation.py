"""The generator: batched greedy decoding or seeded sampling from a loaded language model.

Each request has its own random number generator, so its completion does not depend on the rest of the batch.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from transformers import PreTrainedModel

from soup_tui.engine.core.errors import is_out_of_memory
from soup_tui.engine.inference.decoding.continuous import decode_continuously
from soup_tui.engine.inference.decoding.limits import Limits, limits_for
from soup_tui.engine.inference.decoding.padded import decode_padded, score_continuations
from soup_tui.engine.inference.decoding.sequence import Completion, DecodingSequence, GenerationRequest
from soup_tui.engine.inference.decoding.support import cache_bytes_per_token, max_batched_length
from soup_tui.engine.inference.loading import stop_ids

__all__ = ["Completion", "GenerationRequest", "TokenCallback", "generate"]

_UNLIMITED_CONTEXT = 1 << 20

# Called after each step with a request's index and all the tokens that it has generated so far.
TokenCallback = Callable[[int, list[int]], None]


def generate(
    model: PreTrainedModel,
    requests: Sequence[GenerationRequest],
    pad_id: int | None,
    on_tokens: TokenCallback | None = None,
    on_completion: Callable[[int, Completion], None] | None = None,
) -> list[Completion]:
    """Complete any number of requests. A prompt that is empty or fills the context gets an empty completion.

    `on_completion` is called with each request's index as it finishes. Either callback may raise to cancel.
    """
    if hasattr(model, "get_base_model"):
        # PEFT's layers are in the model itself, and its wrapper would only hide the generation config.
        model = model.get_base_model()

    def report(indices: list[int], sequence: DecodingSequence) -> None:
        for index in indices:
            if on_tokens and sequence.generated:
                on_tokens(index, list(sequence.generated))
            if on_completion and sequence.is_finished:
                on_completion(index, sequence.completion())

    model_stop_ids = frozenset(stop_ids(model))
    context_length = context_length_of(model)
    sequences = []
    sequence_of: dict[int, DecodingSequence] = {}
    with _for_inference(model):
        for indices in _identical_requests(requests):
            sequence = DecodingSequence(
                requests[indices[0]], model_stop_ids, context_length, partial(report, indices)
            )
            sequences.append(sequence)
            sequence_of |= dict.fromkeys(indices, sequence)
            if sequence.is_finished:
                score_continuations(model, sequence)
                report(indices, sequence)
        _decode_within_memory(model, sequences, pad_id or 0)
    return [sequence_of[index].completion() for index in range(len(requests))]


def context_length_of(model: PreTrainedModel) -> int:
    return getattr(model.config.get_text_config(), "max_position_embeddings", _UNLIMITED_CONTEXT)


def _identical_requests(requests: Sequence[GenerationRequest]) -> list[list[int]]:
    """The indices of the requests, with those together that must get the same completion."""
    indices: dict[Hashable, list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        sampling = (request.temperature, request.seed) if request.temperature else None
        tokens = tuple(map(tuple, [request.prompt_ids, *request.continuations]))
        indices[tokens, request.max_new_tokens, request.extra_stop_ids, sampling].append(index)
    return list(indices.values())


@contextmanager
def _for_inference(model: PreTrainedModel) -> Iterator[None]:
    """Turn off dropout and gradients, and leave a model that is being trained as it was."""
    training_modules = [module for module in model.modules() if module.training]
    for module in training_modules:
        module.training = False
    try:
        # Compiled layers would be compiled again for each new kind of input.
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            yield
    finally:
        for module in training_modules:
            module.training = True


def _decode_within_memory(model: PreTrainedModel, sequences: list[DecodingSequence], pad_id: int) -> None:
    """After running out of memory, go on from the tokens so far with half as large a batch."""
    limits = limits_for(model.device)
    while unfinished := [sequence for sequence in sequences if not sequence.is_finished]:
        try:
            _decode(model, unfinished, limits, pad_id)
        except RuntimeError as error:
            if not is_out_of_memory(error) or limits.sequences == 1 or len(unfinished) == 1:
                raise
            limits = limits.halved()


def _decode(model: PreTrainedModel, sequences: list[DecodingSequence], limits: Limits, pad_id: int) -> None:
    max_length = min(context_length_of(model), max_batched_length(model))
    bytes_per_token = cache_bytes_per_token(model)
    batchable = [sequence for sequence in sequences if sequence.max_length <= max_length]
    if bytes_per_token and batchable:
        decode_continuously(model, batchable, limits, bytes_per_token)
    others = [sequence for sequence in sequences if not sequence.is_finished]
    decode_padded(model, others, limits, pad_id, max_length)
