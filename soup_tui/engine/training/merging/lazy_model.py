"""A model that computes in fp32, and reads each weight only for the operation that uses it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from transformers import PreTrainedModel

from soup_tui.engine.training.merging.skeleton import Skeleton
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, row_blocks


def lazy_model(skeleton: Skeleton, weights: Tensors, device: torch.device) -> PreTrainedModel:
    """For forward passes without gradients. A parameter that `weights` lacks is zero."""
    device = torch.empty(0, device=device).device  # With its index, as real tensors have it.

    def make_weight(name: str, meta: Tensor) -> Tensor:
        if name not in weights.specs:
            return torch.zeros_like(meta, device=device)
        weight = _LazyWeight(weights, name, meta, device)
        # Norms and biases are small, and fused kernels may want their memory.
        return weight if meta.dim() > 1 else weight.read()

    model = skeleton.filled(make_weight)
    for name, buffer in list(model.named_non_persistent_buffers()):
        module_name, _, own_name = name.rpartition(".")
        setattr(model.get_submodule(module_name), own_name, buffer.to(device))
    return model


class _LazyWeight(Tensor):  # type: ignore[misc]
    """A tensor with a shape and no values, which any operation on it first reads.

    Unlike a hook on each layer, this also serves a module that uses its children's weights itself.
    """

    def __new__(cls, _weights: Tensors, _name: str, meta: Tensor, device: torch.device) -> Self:
        weight: Self = Tensor._make_wrapper_subclass(cls, meta.shape, dtype=meta.dtype, device=device)
        return weight

    def __init__(self, weights: Tensors, name: str, _meta: Tensor, _device: torch.device) -> None:
        self._weights = weights
        self._name = name

    def read(self, rows: slice = ALL_ROWS) -> Tensor:
        # It is moved before it is upcast, which halves what goes to a GPU.
        return self._weights.read(self._name, rows).to(self.device).to(self.dtype).contiguous()

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., object],
        _types: object,
        arguments: Sequence[Tensor] = (),
        options: Mapping[str, Tensor] | None = None,
    ) -> object:
        """The two operations on the largest tensors, the embeddings and the head, go block by block."""
        options = options or {}
        with torch._C.DisableTorchFunctionSubclass():
            has_lazy_weight = len(arguments) > 1 and isinstance(arguments[1], cls)
            if has_lazy_weight and function is functional.linear:
                return _linear(*arguments, **options)
            if has_lazy_weight and function is functional.embedding and options.get("max_norm") is None:
                return _embedding(arguments[0], arguments[1])
            return function(*arguments, **options)

    @classmethod
    def __torch_dispatch__(
        cls,
        operation: Callable[..., object],
        _types: object,
        arguments: Sequence[object] = (),
        options: Mapping[str, object] | None = None,
    ) -> object:
        real_arguments, real_options = tree_map_only(cls, cls.read, (arguments, options or {}))
        return operation(*real_arguments, **real_options)


def _linear(inputs: Tensor, weight: _LazyWeight, bias: Tensor | None = None) -> Tensor:
    outputs = inputs.new_empty(*inputs.shape[:-1], len(weight))
    for rows in row_blocks(weight.shape):
        outputs[..., rows] = functional.linear(inputs, weight.read(rows))
    return outputs if bias is None else outputs.add_(bias)


def _embedding(ids: Tensor, table: _LazyWeight) -> Tensor:
    outputs = torch.empty(*ids.shape, table.shape[1], dtype=table.dtype, device=table.device)
    for rows in row_blocks(table.shape):
        start, stop, _ = rows.indices(len(table))
        is_in_rows = (start <= ids) & (ids < stop)
        if is_in_rows.any():
            outputs[is_in_rows] = table.read(rows)[ids[is_in_rows] - start]
    return outputs
