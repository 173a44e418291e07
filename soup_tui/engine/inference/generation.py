"""The generator: batched greedy decoding or seeded sampling from a loaded language model.

Each request has its own random number generator, so its completion does not depend on the rest of the batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from transformers import GenerationConfig, PreTrainedModel

from soup_tui.engine.inference.loading import stop_ids

# Sampling is limited to the likeliest tokens, as small models soon write nonsense without that.
_TOP_K = 50
_UNLIMITED_CONTEXT = 1 << 20

# Called after each step with a request's index and all the tokens that it has generated so far.
TokenCallback = Callable[[int, list[int]], None]


@dataclass(frozen=True)
class GenerationRequest:
    """One prompt to complete. A temperature of 0 means greedy decoding."""

    prompt_ids: list[int]
    max_new_tokens: int
    temperature: float = 0.0
    seed: int = 0
    # Tokens that end the completion, besides the EOS tokens in the model's generation config.
    extra_stop_ids: frozenset[int] = frozenset()


class Completion(NamedTuple):
    """The generated tokens before the stop token, and that token. It is None if a length limit came first."""

    token_ids: list[int]
    stop_id: int | None


def generate(
    model: PreTrainedModel,
    requests: Sequence[GenerationRequest],
    pad_id: int | None,
    on_tokens: TokenCallback | None = None,
    on_completion: Callable[[int, Completion], None] | None = None,
) -> list[Completion]:
    """Complete any number of requests. A prompt that fills the context gets an empty completion.

    `on_completion` is called with each request's index as it finishes.
    """
    context_length = getattr(model.config.get_text_config(), "max_position_embeddings", _UNLIMITED_CONTEXT)
    model_stop_ids = frozenset(stop_ids(model))
    sequences = [
        _Sequence(index, request, model_stop_ids, context_length) for index, request in enumerate(requests)
    ]
    # A prompt that leaves no room is kept out of the batch, which it would only widen.
    batch = [sequence for sequence in sequences if not sequence.is_finished]
    if batch:
        _decode(model, batch, pad_id or 0, on_tokens)
    for sequence in sequences if on_completion else ():
        on_completion(sequence.index, sequence.completion())
    return [sequence.completion() for sequence in sequences]


class _Sequence:
    """The state of one request during decoding."""

    def __init__(
        self, index: int, request: GenerationRequest, model_stop_ids: frozenset[int], context_length: int
    ) -> None:
        self.index = index
        self.request = request
        self.stop_ids = model_stop_ids | request.extra_stop_ids
        self.max_new_tokens = min(request.max_new_tokens, context_length - len(request.prompt_ids))
        self.rng = torch.Generator().manual_seed(request.seed)
        self.generated: list[int] = []

    @property
    def has_stopped(self) -> bool:
        return bool(self.generated) and self.generated[-1] in self.stop_ids

    @property
    def is_finished(self) -> bool:
        return self.has_stopped or len(self.generated) >= self.max_new_tokens

    def gumbel_noise(self, size: int) -> torch.Tensor:
        """Noise to add to the logits, after which the highest is a sample at the request's temperature."""
        if not self.request.temperature:
            return torch.zeros(size)
        return -torch.empty(size).exponential_(generator=self.rng).log() * self.request.temperature

    def completion(self) -> Completion:
        if self.has_stopped:
            return Completion(self.generated[:-1], self.generated[-1])
        return Completion(self.generated, None)


def _decode(
    model: PreTrainedModel, batch: list[_Sequence], pad_id: int, on_tokens: TokenCallback | None
) -> None:
    """Run the model until every sequence is finished, and append each new token to its sequence.

    transformers samples a whole batch from one global generator. It is therefore asked for greedy decoding,
    over logits to which each sequence has added its own noise.
    """

    def add_noise(_input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        top_k = min(_TOP_K, logits.shape[1])
        top_logits, top_tokens = logits.float().topk(top_k)
        noise = torch.stack([sequence.gumbel_noise(top_k) for sequence in batch])
        noisy_logits = top_logits + noise.to(top_logits)
        return torch.full_like(logits, -torch.inf).scatter(1, top_tokens, noisy_logits.to(logits))

    def record_step(input_ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
        for sequence, token in zip(batch, input_ids[:, -1].tolist(), strict=True):
            if not sequence.is_finished:
                sequence.generated.append(token)
                if on_tokens:
                    on_tokens(sequence.index, list(sequence.generated))
        return torch.tensor([sequence.is_finished for sequence in batch], device=input_ids.device)

    width = max(len(sequence.request.prompt_ids) for sequence in batch)
    input_ids = []
    attention_mask = []
    for sequence in batch:
        prompt_ids = sequence.request.prompt_ids
        padding = width - len(prompt_ids)
        input_ids.append([pad_id] * padding + prompt_ids)
        attention_mask.append([0] * padding + [1] * len(prompt_ids))

    is_sampling = any(sequence.request.temperature for sequence in batch)
    shared_stop_ids = frozenset.intersection(*(sequence.stop_ids for sequence in batch))
    model.generate(
        torch.tensor(input_ids, device=model.device),
        attention_mask=torch.tensor(attention_mask, device=model.device),
        generation_config=GenerationConfig(
            max_new_tokens=max(sequence.max_new_tokens for sequence in batch),
            do_sample=False,
            num_beams=1,
            eos_token_id=sorted(shared_stop_ids) or None,
            pad_token_id=pad_id,
        ),
        logits_processor=[add_noise] if is_sampling else [],
        stopping_criteria=[record_step],
    )
