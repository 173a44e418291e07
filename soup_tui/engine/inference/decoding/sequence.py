"""A request to generate, its state during decoding, and the choice of its next token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from soup_tui.engine.inference.prefix_tree import Tokens

# Sampling is limited to the likeliest tokens, as small models soon write nonsense without that.
_TOP_K = 50


@dataclass(frozen=True)
class GenerationRequest:
    """One prompt to complete. A temperature of 0 means greedy decoding."""

    prompt_ids: list[int]
    max_new_tokens: int
    temperature: float = 0.0
    seed: int = 0
    # Tokens that end the completion, besides the EOS tokens in the model's generation config.
    extra_stop_ids: frozenset[int] = frozenset()
    # Other ways to go on from the prompt, such as a reference reply, to score while the prompt is computed.
    continuations: tuple[list[int], ...] = ()


class Completion(NamedTuple):
    """The generated tokens before the stop token, and that token. It is None if a length limit came first."""

    token_ids: list[int]
    stop_id: int | None
    # For each continuation, the log-probability of each of its tokens that fits in the model's context.
    continuation_log_probs: tuple[list[float], ...] = ()


class DecodingSequence:
    """The state of one request. `on_token` is called after each token that is added."""

    def __init__(
        self,
        request: GenerationRequest,
        model_stop_ids: frozenset[int],
        context_length: int,
        on_token: Callable[["DecodingSequence"], None],
    ) -> None:
        room = max(context_length - len(request.prompt_ids), 0) if request.prompt_ids else 0
        self.request = request
        self.stop_ids = model_stop_ids | request.extra_stop_ids
        self.max_new_tokens = min(request.max_new_tokens, room)
        self.continuations = [tokens[:room] for tokens in request.continuations]
        self.continuation_log_probs: tuple[list[float], ...] = ()
        self.generated: list[int] = []
        self._rng = torch.Generator().manual_seed(request.seed)
        self._on_token = on_token

    @property
    def length(self) -> int:
        return len(self.request.prompt_ids) + len(self.generated)

    @property
    def max_length(self) -> int:
        """The most tokens that the model will see at once, for the completion or for a continuation."""
        return len(self.request.prompt_ids) + max([self.max_new_tokens, *map(len, self.continuations)])

    @property
    def tokens_left(self) -> int:
        return self.max_new_tokens - len(self.generated)

    @property
    def has_stopped(self) -> bool:
        return bool(self.generated) and self.generated[-1] in self.stop_ids

    @property
    def is_finished(self) -> bool:
        return self.has_stopped or self.tokens_left <= 0

    @property
    def unscored_continuations(self) -> list[list[int]]:
        return [] if self.continuation_log_probs else self.continuations

    def tokens(self) -> Tokens:
        """The prompt and what has been generated, from which decoding can start again."""
        return np.array(self.request.prompt_ids + self.generated, np.int64)

    def add_token(self, top_logits: Tensor, top_tokens: list[int]) -> None:
        """Add the likeliest of these tokens or, at a temperature, a sample by the Gumbel-max trick."""
        choice = 0
        if self.request.temperature:
            noise = -torch.empty(len(top_tokens)).exponential_(generator=self._rng).log()
            choice = int((top_logits + noise * self.request.temperature).argmax())
        self.generated.append(top_tokens[choice])
        self._on_token(self)

    def completion(self) -> Completion:
        if self.has_stopped:
            return Completion(self.generated[:-1], self.generated[-1], self.continuation_log_probs)
        return Completion(list(self.generated), None, self.continuation_log_probs)


def add_next_tokens(sequences: Sequence[DecodingSequence], logits: Tensor) -> None:
    """Give each unfinished sequence its next token, from its row of the logits."""
    if any(sequence.request.temperature for sequence in sequences):
        top_logits, top_tokens = logits.topk(min(_TOP_K, logits.shape[1]))
    else:
        top_logits, top_tokens = logits.max(dim=1, keepdim=True)
    rows = zip(sequences, top_logits.float().cpu(), top_tokens.tolist(), strict=True)
    for sequence, own_logits, own_tokens in rows:
        if not sequence.is_finished:
            sequence.add_token(own_logits, own_tokens)
