"""Lets us compute a model's attention ourselves, over a prefix tree or over a KV cache.

Where a model would build a mask, it gets an `AttendingMask`, which it hands on to its attention layers.
Outside `attending_with`, the model behaves as it did before.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

# The implementations that transformers chooses by default, and our names for them.
_ROUTED_IMPLEMENTATIONS = {"sdpa": "tree_sdpa", "eager": "tree_eager"}


class AttendingMask(ABC):
    """Stands in for the mask of one kind of layer, and computes the attention of those layers."""

    @abstractmethod
    def attend(
        self, module: torch.nn.Module, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        """States are (1, heads, tokens, head size), and the result is (1, tokens, heads, head size)."""

    def __getitem__(self, index: tuple[slice, ...]) -> "AttendingMask":
        """Gemma 4 slices its masks to the positions whose logits are wanted, which for us are all."""
        if any(part not in (slice(None), slice(0, None)) for part in index):
            raise IndexError("This mask cannot be cut.")
        return self


# Takes the model's own implementation, and the options that it would have built its mask from.
MaskFactory = Callable[[str, dict[str, Any]], AttendingMask]

_mask_factory: ContextVar[MaskFactory | None] = ContextVar("mask_factory", default=None)


def route_attention(model: PreTrainedModel) -> bool:
    """Route the language model's attention through this module. Return whether the model allows that."""
    config = model.config.get_text_config()
    if config._attn_implementation in _ROUTED_IMPLEMENTATIONS:
        # A vision tower has its own config, and keeps its own attention.
        config._attn_implementation_internal = _ROUTED_IMPLEMENTATIONS[config._attn_implementation]
    return config._attn_implementation in _ROUTED_IMPLEMENTATIONS.values()


@contextmanager
def attending_with(factory: MaskFactory | None) -> Iterator[None]:
    """For a forward pass with masks from this factory or, with None, with the model's own."""
    token = _mask_factory.set(factory)
    try:
        yield
    finally:
        _mask_factory.reset(token)


def original_attention(
    implementation: str, module: torch.nn.Module
) -> Callable[..., tuple[Tensor, Tensor | None]]:
    """Each architecture has an eager attention of its own, with any soft cap or attention sinks."""
    attention: Callable[..., tuple[Tensor, Tensor | None]]
    if implementation == "eager":
        attention = sys.modules[type(module).__module__].eager_attention_forward
    else:
        attention = AttentionInterface()[implementation]
    return attention


def compute_dtype(states: Tensor) -> torch.dtype:
    """The type in which these states are multiplied, which autocast may lower."""
    device = states.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else states.dtype


def _make_mask(implementation: str, **options: Any) -> AttendingMask | Tensor | None:
    factory = _mask_factory.get()
    if factory is None:
        return AttentionMaskInterface()[implementation](**options)
    return factory(implementation, options)


def _attend(
    implementation: str,
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: AttendingMask | Tensor | None,
    **options: Any,
) -> tuple[Tensor, Tensor | None]:
    """The attention interface of transformers."""
    if not isinstance(attention_mask, AttendingMask):
        attention = original_attention(implementation, module)
        return attention(module, query, key, value, attention_mask, **options)
    if options.get("position_bias") is not None:
        raise NotImplementedError("A position bias is laid out for one sequence, and not for several.")
    return attention_mask.attend(module, query, key, value, options), None


for _original, _name in _ROUTED_IMPLEMENTATIONS.items():
    AttentionInterface.register(_name, partial(_attend, _original))
    AttentionMaskInterface.register(_name, partial(_make_mask, _original))
