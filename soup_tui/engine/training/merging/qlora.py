"""Repeats the quantization of a QLoRA run, to measure its model as it was trained."""

import torch
from torch import Tensor
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.quantizers.base import get_keys_to_not_convert

from soup_tui.engine.training.merging.skeleton import weight_names
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, read_by_rows


class QloraWeights(Tensors):
    """A model's weights with the error that quantizing them for QLoRA added."""

    def __init__(self, weights: Tensors, model: PreTrainedModel, quantization: str) -> None:
        self._weights = weights
        self._quantization = quantization
        self.specs = weights.specs
        self._transposed = weight_names(model, Conv1D)
        skipped = {f"{layer}.weight" for layer in get_keys_to_not_convert(model)}
        self._quantized = (weight_names(model, torch.nn.Linear) | self._transposed) - skipped
        self._read_quantized = read_by_rows(self._quantize)

    def _quantize(self, name: str) -> Tensor:
        from bitsandbytes import functional

        weight = self._weights.read(name)
        is_transposed = name in self._transposed
        weight = weight.T.contiguous() if is_transposed else weight
        if self._quantization == "4bit":
            packed, state = functional.quantize_4bit(weight, quant_type="nf4", compress_statistics=True)
            weight = functional.dequantize_4bit(packed, state)
        else:
            packed, scales, _ = functional.int8_vectorwise_quant(weight.half())
            weight = functional.int8_vectorwise_dequant(packed, scales)
        return weight.T if is_transposed else weight

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        return self._read_quantized(name, rows) if name in self._quantized else self._weights.read(name, rows)
