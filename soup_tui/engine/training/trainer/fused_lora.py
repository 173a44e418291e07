"""LoRA's arithmetic with no temporaries as large as a layer's input or output."""

from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import LoraLayer
from torch import Tensor


def fuse_lora_layers(model: torch.nn.Module, *, uses_autocast: bool) -> None:
    """Speed up the plain LoRA layers. Those with dropout, DoRA or quantized weights keep PEFT's own code."""
    for layer in model.modules():
        if not isinstance(layer, LoraLayer):
            continue
        # PEFT casts each input to fp32, which autocast would only cast back.
        layer.cast_input_dtype_enabled = not uses_autocast
        [adapter] = layer.active_adapters
        is_plain = (
            type(layer) is LoraLinear
            and type(layer.base_layer) is torch.nn.Linear
            and isinstance(layer.lora_dropout[adapter], torch.nn.Identity)
            and adapter not in layer.lora_variant
        )
        if is_plain:
            layer.__class__ = _FusedLoraLayer


class _FusedLoraLayer(LoraLinear):  # type: ignore[misc]
    def forward(self, inputs: Tensor) -> Tensor:
        [adapter] = self.active_adapters
        base = self.base_layer
        dtype = base.weight.dtype
        outputs = _LoraLinear.apply(
            inputs.reshape(-1, inputs.shape[-1]).to(dtype),
            base.weight,
            base.bias,
            self.lora_A[adapter].weight.to(dtype),
            self.lora_B[adapter].weight.to(dtype),
            self.scaling[adapter],
        )
        return outputs.view(*inputs.shape[:-1], outputs.shape[-1])


class _LoraLinear(torch.autograd.Function):  # type: ignore[misc]
    """x Wᵀ + scale · x Aᵀ Bᵀ, with W frozen. Each sum is accumulated inside a matrix product."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None, a: Tensor, b: Tensor, scale: float
    ) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            low_rank = (inputs @ a.T).mul_(scale)
            outputs = torch.nn.functional.linear(inputs, weight, bias).addmm_(low_rank, b.T)
        context.save_for_backward(inputs, weight, a, b, low_rank)
        context.scale = scale
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, a, b, low_rank = context.saved_tensors
        with torch.autocast(inputs.device.type, enabled=False):
            low_rank_gradient = (gradient @ b).mul_(context.scale)
            input_gradient = None
            if context.needs_input_grad[0]:
                input_gradient = (gradient @ weight).addmm_(low_rank_gradient, a)
            return input_gradient, None, None, low_rank_gradient.T @ inputs, gradient.T @ low_rank, None
