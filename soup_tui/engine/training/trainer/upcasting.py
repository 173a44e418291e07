"""Runs a model in fp32 on a device that need only hold one of its layers."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import torch

from soup_tui.engine.inference.architecture import transformer_layers


@contextmanager
def computing_in_fp32(model: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Upcast each layer onto the device for its own forward pass only. The model is left as it was."""
    layers = transformer_layers(model)
    in_layers = {tensor for layer in layers for tensor in _tensors(layer)}
    layer_stacks: list[ExitStack] = []

    def before(layer: torch.nn.Module, _inputs: object) -> None:
        layer_stacks.append(ExitStack())
        layer_stacks[-1].enter_context(_upcast(_tensors(layer), device))

    def after(_layer: torch.nn.Module, _inputs: object, _output: object) -> None:
        layer_stacks.pop().close()

    with ExitStack() as stack:
        stack.enter_context(_upcast((each for each in _tensors(model) if each not in in_layers), device))
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(before))
            stack.enter_context(layer.register_forward_hook(after, always_call=True))
        yield


def _tensors(module: torch.nn.Module) -> list[torch.Tensor]:
    return [*module.parameters(), *module.buffers()]


@contextmanager
def _upcast(tensors: Iterable[torch.Tensor], device: torch.device) -> Iterator[None]:
    originals = [(tensor, tensor.data) for tensor in tensors]
    try:
        for tensor, data in originals:
            moved = data.to(device)
            tensor.data = moved.float() if moved.is_floating_point() else moved
        yield
    finally:
        for tensor, data in originals:
            tensor.data = data
