"""Turns `training.lora` into PEFT's adapter, with the layers to adapt named one by one."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import peft
import torch
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.inference.architecture import language_modules

if TYPE_CHECKING:
    from soup_tui.engine.training.config import Config

_EVERY_LINEAR_LAYER = ("auto", "all-linear")


def peft_config(
    config: "Config", model: PreTrainedModel, task_type: str, new_tokens: Collection[int] = ()
) -> peft.LoraConfig:
    lora = config.training.lora
    modules, parameters = _targets(config, model)
    embeddings = _embedding_layers(model)
    if new_tokens and not set(embeddings).isdisjoint(modules):
        # PEFT cannot train single rows of a layer that it adapts, so the adapter learns the new tokens.
        modules = sorted({*modules, *embeddings})
        new_tokens = ()
    return peft.LoraConfig(
        task_type=task_type,
        r=lora.r,
        lora_alpha=lora.alpha,
        lora_dropout=lora.dropout,
        target_modules=_shortest_suffixes(modules, model),
        target_parameters=parameters or None,
        use_dora=lora.use_dora,
        use_rslora=lora.use_rslora,
        trainable_token_indices=_trainable_tokens(model, new_tokens),
    )


def _targets(config: "Config", model: PreTrainedModel) -> tuple[list[str], list[str]]:
    """The full names of the modules to adapt, and of the weights of any fused experts to adapt."""
    modules = language_modules(model)
    linear = [name for name, module in modules.items() if isinstance(module, torch.nn.Linear | Conv1D)]
    experts = list(fused_experts(modules))
    adaptable = [*linear, *_embedding_layers(model)]
    chosen_modules: list[str] = []
    chosen_experts: list[str] = []
    for target in config.training.lora.target_modules:
        if target in _EVERY_LINEAR_LAYER:
            chosen_modules += [name for name in linear if _is_adapted_by_default(name, model)]
            continue
        # A name that other trainers' configs list for every model means the dense layers, if there are any.
        named_modules = _with_suffix(target, adaptable)
        named_experts = [] if named_modules else _with_suffix(target, experts)
        if not named_modules and not named_experts:
            choices = [name.rpartition(".")[2] for name in linear]
            choices += [".".join(name.split(".")[-2:]) for name in experts]
            raise InputError(
                f"training.lora.target_modules: {config.base} has no {target} to adapt. "
                f"Choose from {', '.join(dict.fromkeys(choices))}."
            )
        chosen_modules += named_modules
        chosen_experts += named_experts
    return sorted(set(chosen_modules)), sorted(set(chosen_experts))


def _embedding_layers(model: PreTrainedModel) -> list[str]:
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    return [name for name, module in model.named_modules() if module in layers]


def adapts_embeddings(model: PreTrainedModel, adapter: peft.LoraConfig) -> bool:
    """Whether the adapter has a LoRA layer on the input embeddings or on the head."""
    return any(_with_suffix(target, _embedding_layers(model)) for target in adapter.target_modules or ())


def _shortest_suffixes(names: list[str], model: PreTrainedModel) -> list[str]:
    """Suffixes that match these modules and no others.

    Unlike full names, they also fit the text-only class of a multimodal model.
    """

    def suffixes(name: str) -> list[str]:
        parts = name.split(".")
        return [".".join(parts[start:]) for start in reversed(range(len(parts)))]

    others = {name for name, _ in model.named_modules()} - set(names)
    # PEFT would take a bare gate_proj to mean the fused experts too, which once had layers of such names.
    expert_modules = {name.rpartition(".")[0] for name in fused_experts(dict(model.named_modules()))}
    own_names = {name.rpartition(".")[2] for name in names}
    others |= {f"{module}.{own_name}" for module in expert_modules for own_name in own_names}
    taken = {suffix for name in others for suffix in suffixes(name)}
    return sorted(
        {next((suffix for suffix in suffixes(name) if suffix not in taken), name) for name in names}
    )


def fused_experts(modules: dict[str, torch.nn.Module]) -> dict[str, torch.nn.Parameter]:
    """The weights that each hold one matrix for every expert, by their full names."""
    return {
        f"{module_name}.{name}": parameter
        for module_name, module in modules.items()
        for name, parameter in module.named_parameters(recurse=False)
        if parameter.dim() == 3 and "expert" in f"{module_name} {type(module).__name__}".lower()
    }


def _with_suffix(target: str, names: list[str]) -> list[str]:
    return [name for name in names if f".{name}".endswith(f".{target}")]


def _is_adapted_by_default(name: str, model: PreTrainedModel) -> bool:
    """Whether a linear layer is one that every token passes through, and that works with an adapter."""
    *path, own_name = name.split(".")
    if "experts" in path or "router" in (*path, own_name):
        return False
    parent = model.get_submodule(".".join(path))
    is_router = own_name == "gate" and hasattr(parent, "experts")
    # The fused kernel of a state-space layer reads this weight itself, and would skip an adapter.
    is_read_by_kernel = (
        own_name in ("out_proj", "dt_proj", "x_proj") and hasattr(parent, "A_log") and hasattr(parent, "D")
    )
    return not is_router and not is_read_by_kernel


def _trainable_tokens(model: PreTrainedModel, new_tokens: Collection[int]) -> dict[str, list[int]] | None:
    """The embedding rows to train with the adapter, by layer name.

    No adapter can teach a token whose own input and output embeddings were never trained.
    """
    if not new_tokens:
        return None
    input_layer = model.get_input_embeddings()
    output_layer = model.get_output_embeddings()
    layers = [input_layer]
    if output_layer is not None and output_layer.weight is not input_layer.weight:
        layers.append(output_layer)
    return {name: sorted(new_tokens) for name, module in model.named_modules() if module in layers}
