"""Decides whether continuous batching gives the same result for a model as its own `generate` does."""

import sys
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.core.errors import is_out_of_memory
from soup_tui.engine.inference.attention_routing import AttendingMask, attending_with, original_attention
from soup_tui.engine.inference.decoding.attention import attend_to_cache, hidden_keys
from soup_tui.engine.inference.decoding.continuous import next_token_logits
from soup_tui.engine.inference.decoding.kv_cache import KeysValues, cache_dtype
from soup_tui.engine.inference.tree_support import TRIAL_ERRORS, prepare_for_trees

_PROBE_TOKEN = 11
_PROBE_LENGTH = 4
# Wide enough for a GPU that multiplies fp32 as TF32.
_TOLERANCE = 0.02

_trial_results: WeakKeyDictionary[PreTrainedModel, int | None] = WeakKeyDictionary()


def cache_bytes_per_token(model: PreTrainedModel) -> int | None:
    """The size of the model's keys and values, or None if it cannot be decoded over our cache."""
    if not prepare_for_trees(model, model.device):
        return None
    if model not in _trial_results:
        _trial_results[model] = _try_one_step(model)
    return _trial_results[model]


def max_batched_length(model: PreTrainedModel) -> int:
    """The longest sequence that leaves its batch alone. Past it, LongRoPE rescales the whole batch."""
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return sys.maxsize


class _LayerTrial(NamedTuple):
    agrees: bool
    bytes_per_token: int


def _try_one_step(model: PreTrainedModel) -> int | None:
    layers: list[_LayerTrial] = []
    tokens = torch.tensor([_PROBE_TOKEN], device=model.device)
    positions = torch.tensor([_PROBE_LENGTH - 1], device=model.device)
    try:
        with attending_with(partial(_TrialMask, layers, positions)):
            next_token_logits(model, tokens, positions)
    except TRIAL_ERRORS as error:
        if is_out_of_memory(error):
            raise
        return None
    if not layers or not all(layer.agrees for layer in layers):
        return None
    return sum(layer.bytes_per_token for layer in layers)


class _TrialMask(AttendingMask):
    """Compares our attention with each layer's own, on made-up states in fp32."""

    def __init__(
        self, layers: list[_LayerTrial], positions: Tensor, implementation: str, options: dict[str, Any]
    ) -> None:
        self._layers = layers
        self._implementation = implementation
        # Some models' rules look up each token of the input, and raise an error for those in a cache.
        self._nothing_hidden = torch.zeros_like(hidden_keys(positions, 1, _PROBE_LENGTH - 1, options))
        self._rng = torch.Generator().manual_seed(0)

    def attend(
        self, module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        queries = self._made_up(query, 1)
        states = KeysValues(self._made_up(key, _PROBE_LENGTH), self._made_up(value, _PROBE_LENGTH))
        prefix = KeysValues(*(each[0, :, :1] for each in states))
        rows = KeysValues(*(each[:, :, 1:] for each in states))
        ours = attend_to_cache(queries[:, :, 0], prefix, rows, self._nothing_hidden, options)[None]
        with torch.autocast(query.device.type, enabled=False):
            own, _ = original_attention(self._implementation, module)(
                module, queries, *states, None, **options
            )
        size = (key.numel() + value.numel()) * cache_dtype(value).itemsize
        self._layers.append(_LayerTrial(torch.allclose(ours, own, atol=_TOLERANCE), size))
        return ours.to(value.dtype)

    def _made_up(self, states: Tensor, tokens: int) -> Tensor:
        _, heads, _, head_size = states.shape
        return torch.randn(1, heads, tokens, head_size, generator=self._rng).to(states.device)
