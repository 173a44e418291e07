"""Adds an adapter to a base model's weights, one at a time and in fp32.

PEFT loads the adapter and merges its layers. But it holds a weight twice to do so, which for an embedding
table can be more than the whole model. So plain LoRA and trained tokens are added here, by blocks of rows.
"""

import copy
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, Self

import torch
from peft import PeftModel
from peft.tuners import lora
from peft.tuners.lora import LoraLayer
from peft.tuners.trainable_tokens import TrainableTokensLayer
from peft.utils import ModulesToSaveWrapper
from safetensors import SafetensorError
from torch import Tensor

from soup_tui.engine.core.errors import InputError, first_line, is_out_of_memory
from soup_tui.engine.inference.adapter_files import ADAPTER_WEIGHTS
from soup_tui.engine.training.merging.skeleton import Skeleton
from soup_tui.engine.training.merging.tensors import ALL_ROWS, Tensors, TensorSpec, read_by_rows, take_rows

_ADAPTER_NAME = "default"


class _TrainedTokens(NamedTuple):
    """Rows that replace those of an embedding table."""

    ids: Tensor
    embeddings: Tensor


class MergedWeights(Tensors):
    """A base's weights with an adapter added. `changed` names those that differ from the base's."""

    def __init__(self, base: Tensors, skeleton: Skeleton, adapter: Path) -> None:
        self._base = base
        self._read_merged = read_by_rows(self._merge)
        self._lora_layers: dict[str, LoraLayer] = {}
        self._trained_tokens: dict[str, _TrainedTokens] = {}
        self._replaced: dict[str, Tensor] = {}

        model = skeleton.filled(_placeholder)
        # Taken first, as PEFT's wrappers change the names. Tied weights have several.
        names_of: dict[Tensor, list[str]] = defaultdict(list)
        for name, weight in model.named_parameters(remove_duplicate=False):
            names_of[weight].append(name)
        for module in _load_adapter(model, adapter).modules():
            self._add_module(module, names_of)

        self.changed = {*self._lora_layers, *self._trained_tokens, *self._replaced}
        replaced = {name: TensorSpec(tuple(each.shape), each.dtype) for name, each in self._replaced.items()}
        self.specs = base.specs | replaced
        if missing := self.changed - self.specs.keys():
            raise InputError(
                f"The adapter changes {min(missing)}, which the base model lacks. "
                "Restore the model that the run was trained on."
            )

    def _add_module(self, module: torch.nn.Module, names_of: dict[Tensor, list[str]]) -> None:
        if isinstance(module, LoraLayer):
            weight = getattr(module.get_base_layer(), _adapted_attribute(module))
            self._lora_layers |= dict.fromkeys(names_of[weight], module)
        elif isinstance(module, TrainableTokensLayer):
            ids = torch.tensor(module.token_indices[_ADAPTER_NAME])
            tokens = _TrainedTokens(ids, module.trainable_tokens_delta[_ADAPTER_NAME].detach())
            self._trained_tokens |= dict.fromkeys(names_of[module.get_base_layer().weight], tokens)
        elif isinstance(module, ModulesToSaveWrapper):
            trained = module.modules_to_save[_ADAPTER_NAME].state_dict()
            for own_name, weight in module.original_module.named_parameters():
                if own_name in trained:
                    self._replaced |= dict.fromkeys(names_of[weight], trained[own_name])

    def on_base(self, base: Tensors) -> Self:
        """The same adapter on other weights."""
        other = copy.copy(self)
        other._base = base
        other._read_merged = read_by_rows(other._merge)
        return other

    def read(self, name: str, rows: slice = ALL_ROWS) -> Tensor:
        if name in self._replaced:
            return take_rows(self._replaced[name], rows)
        weight = (
            self._read_with_lora(name, rows) if name in self._lora_layers else self._base.read(name, rows)
        )
        if name not in self._trained_tokens:
            return weight
        ids, embeddings = self._trained_tokens[name]
        start, stop, _ = rows.indices(self.specs[name].shape[0])
        is_in_rows = (start <= ids) & (ids < stop)
        return weight.float().index_copy(0, ids[is_in_rows] - start, embeddings[is_in_rows])

    def _read_with_lora(self, name: str, rows: slice) -> Tensor:
        layer = self._lora_layers[name]
        factors = _plain_factors(layer)
        if factors is None:
            return self._read_merged(name, rows)
        left, right = factors
        weight = self._base.read(name, rows).to(torch.float32, copy=True)
        return weight.addmm_(left[rows], right, alpha=layer.scaling[_ADAPTER_NAME])

    def _merge(self, name: str) -> Tensor:
        """Lend the weight to PEFT's layer, which merges into it, and then leave the layer as it was."""
        layer = self._lora_layers[name]
        parameter = getattr(layer.get_base_layer(), _adapted_attribute(layer))
        placeholder = parameter.data
        parameter.data = self._base.read(name).to(torch.float32, copy=True)
        with torch.no_grad():
            layer.merge()
        merged = parameter.data
        parameter.data = placeholder
        layer.merged_adapters.clear()
        return merged


def _plain_factors(layer: LoraLayer) -> tuple[Tensor, Tensor] | None:
    """The matrices whose scaled product is the layer's whole update, or None if it is not that simple."""
    if layer.lora_variant:
        return None
    if isinstance(layer, lora.Embedding):
        return layer.lora_embedding_A[_ADAPTER_NAME].data.T, layer.lora_embedding_B[_ADAPTER_NAME].data.T
    if isinstance(layer, lora.Linear) and not layer.fan_in_fan_out:
        return layer.lora_B[_ADAPTER_NAME].weight.data, layer.lora_A[_ADAPTER_NAME].weight.data
    return None


def _adapted_attribute(layer: LoraLayer) -> str:
    """A layer for fused experts names the parameter that it adapts."""
    return getattr(layer, "parameter_name", "weight")


def _placeholder(_name: str, meta: Tensor) -> Tensor:
    """A tensor that takes no memory. Beside a meta tensor, PEFT would not load the adapter's values."""
    zeros = torch.zeros((), dtype=meta.dtype).expand(meta.shape)
    return torch.nn.Parameter(zeros, requires_grad=False) if isinstance(meta, torch.nn.Parameter) else zeros


def _load_adapter(model: torch.nn.Module, adapter: Path) -> PeftModel:
    # PEFT would look for a missing file on the Hub.
    if not (adapter / ADAPTER_WEIGHTS).exists():
        raise InputError(f"{adapter} has no {ADAPTER_WEIGHTS}. Restore it, or name another checkpoint.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return PeftModel.from_pretrained(model, adapter, torch_device="cpu", strict_adapter_check="error")
    except (ValueError, RuntimeError, KeyError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The adapter in {adapter} is damaged or does not fit its base model. "
            f"PEFT said: {first_line(error)[:200]}"
        ) from error
