"""Reads a base model that is stored quantized: by bitsandbytes, or in fp8 or mxfp4."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.inference.architecture import is_dequantized_on_load
from soup_tui.engine.training.config import BITSANDBYTES_FORMATS
from soup_tui.engine.training.merging.skeleton import weight_names
from soup_tui.engine.training.merging.tensors import (
    ALL_ROWS,
    Tensors,
    TensorSpec,
    main_float_type,
    read_by_rows,
)

_4BIT_STATE = ".quant_state.bitsandbytes__"
_4BIT_PARTS = ("absmax", "quant_map", "nested_absmax", "nested_quant_map")


class _PackedWeight(NamedTuple):
    """A weight that is stored as several tensors, its `parts`. Some of these may be absent."""

    name: str
    shape: tuple[int, ...]
    parts: tuple[str, ...]
    unpack: Callable[[], Tensor]


class Dequantized(Tensors):
    """A checkpoint with the tensors that it would have if it had not been quantized."""

    def __init__(self, files: Tensors, method: str | None, model: PreTrainedModel) -> None:
        self._files = files
        self._packed = {weight.name: weight for weight in _packed_weights(files, method)}
        self._read_packed = read_by_rows(self._unpack)
        parts = {part for weight in self._packed.values() for part in weight.parts}
        self.specs = {name: spec for name, spec in files.specs.items() if name not in parts}
        dtype = main_float_type(self.specs.values())
        # bitsandbytes turns a Conv1D into a linear layer, whose weight is the transpose.
        self._transposed = weight_names(model, Conv1D) if method in BITSANDBYTES_FORMATS else set()
        for name, weight in self._packed.items():
            shape = weight.shape[::-1] if name in self._transposed else weight.shape
            self.specs[name] = TensorSpec(shape, dtype)

    def _unpack(self, name: str) -> Tensor:
        weight = self._packed[name].unpack()
        return weight.T if name in self._transposed else weight

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        return self._read_packed(name, rows) if name in self._packed else self._files.read(name, rows)


def _packed_weights(files: Tensors, method: str | None) -> Iterator[_PackedWeight]:
    if method is None:
        return
    if method not in BITSANDBYTES_FORMATS and not is_dequantized_on_load(method):
        raise InputError(
            f"The base model is stored in {method}, which an adapter cannot be merged into. "
            "Serve the adapter with that base, or train on the unquantized model."
        )
    describe = {"4bit": _4bit_weight, "8bit": _8bit_weight, "mxfp4": _mxfp4_weight}.get(method, _fp8_weight)
    for name in files.specs:
        if weight := describe(files, name):
            yield weight


def _4bit_weight(files: Tensors, state_name: str) -> _PackedWeight | None:
    name, is_state, _ = state_name.partition(_4BIT_STATE)
    if not is_state:
        return None
    statistics = [state_name, *(f"{name}.{part}" for part in _4BIT_PARTS)]

    def unpack() -> Tensor:
        from bitsandbytes.functional import QuantState, dequantize_4bit

        stored = {part: files.read(part) for part in statistics if part in files.specs}
        return dequantize_4bit(files.read(name), QuantState.from_dict(stored, torch.device("cpu")))

    shape = json.loads(files.read(state_name).numpy().tobytes())["shape"]
    return _PackedWeight(name, tuple(shape), (name, *statistics), unpack)


def _8bit_weight(files: Tensors, scales: str) -> _PackedWeight | None:
    layer, _, own_name = scales.rpartition(".")
    if own_name != "SCB":
        return None
    name = f"{layer}.weight"

    def unpack() -> Tensor:
        from bitsandbytes.functional import int8_vectorwise_dequant

        return int8_vectorwise_dequant(files.read(name), files.read(scales))

    return _PackedWeight(name, files.specs[name].shape, (name, scales, f"{layer}.weight_format"), unpack)


def _mxfp4_weight(files: Tensors, blocks: str) -> _PackedWeight | None:
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    name = blocks.removesuffix("_blocks")
    scales = f"{name}_scales"
    if name == blocks or scales not in files.specs:
        return None

    def unpack() -> Tensor:
        # One expert at a time, as unpacking takes several times the memory of its result.
        experts = zip(files.read(blocks).split(1), files.read(scales).split(1), strict=True)
        return torch.cat([convert_moe_packed_tensors(*expert) for expert in experts])

    expert_count, outputs, groups, bytes_per_group = files.specs[blocks].shape
    inputs = groups * bytes_per_group * 2
    return _PackedWeight(name, (expert_count, inputs, outputs), (blocks, scales), unpack)


def _fp8_weight(files: Tensors, name: str) -> _PackedWeight | None:
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize

    layer, _, own_name = name.rpartition(".")
    scale_names = [f"{name}_scale_inv"]
    unused = [f"{name}_activation_scale"]
    if own_name == "weight":
        scale_names += [f"{layer}.scale", f"{layer}.qscale_weight"]
        unused += [f"{layer}.activation_scale", f"{layer}.qscale_act"]
    scales = next((each for each in scale_names if each in files.specs), None)
    shape, dtype = files.specs[name]
    if scales is None or dtype.itemsize > 1:
        return None

    def unpack() -> Tensor:
        stored = {"weight": files.read(name), "weight_scale_inv": files.read(scales)}
        return Fp8Dequantize(None).convert(stored)["weight"]

    if dtype == torch.int8:  # Each byte holds two 4-bit values.
        shape = (*shape[:-1], shape[-1] * 2)
    return _PackedWeight(name, shape, (name, scales, *unused), unpack)
