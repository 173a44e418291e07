"""Builds a run's model and adapter on the meta device, so that a dry run finds what would fail to start."""

import warnings
from contextlib import suppress

import torch
from peft import inject_adapter_in_model
from transformers import AutoModel, PreTrainedModel
from transformers.pytorch_utils import Conv1D
from transformers.quantizers import AutoHfQuantizer
from transformers.utils import has_file

from soup_tui.engine.core.errors import InputError, first_line, require_extra
from soup_tui.engine.inference.architecture import (
    build_on_meta,
    has_recurrent_layers,
    is_dequantized_on_load,
    language_modules,
    stored_quantization,
)
from soup_tui.engine.inference.loading import ModelKind, load_model_config, load_on_meta
from soup_tui.engine.inference.tree_support import looks_tree_compatible
from soup_tui.engine.masking.tokenizer import model_location
from soup_tui.engine.training.config import BITSANDBYTES_FORMATS, Config
from soup_tui.engine.training.memory import ModelShape
from soup_tui.engine.training.trainer.lora import fused_experts, peft_config
from soup_tui.engine.training.trainer.model_setup import add_adapter

_WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Routing copies each token to its experts and back, on top of what they compute.
_EXPERT_OVERHEAD = 2


def inspect_language_model(config: Config, longest_sequence: int) -> ModelShape:
    model = load_on_meta(config.base, scores=not config.training_task.generates_text)
    if model.config.is_encoder_decoder:
        raise InputError(f"{config.base} is an encoder-decoder model. Name a decoder-only language model.")
    _require_trainable_quantization(config, model)
    _require_positions(config, model, longest_sequence)
    require_weights(config.base)
    if config.training.use_liger:
        _require_liger_kernels(config, model)
    shape = measure(model)
    if not config.training.lora.r:
        return shape
    with torch.device("meta"), warnings.catch_warnings(action="ignore"):
        add_adapter(config, model, new_tokens=())
    return shape._replace(adapter_parameters=count_trained_parameters(model))


def inspect_encoder(config: Config) -> ModelShape:
    """The same for the transformer inside an embedding model."""
    try:
        model = build_on_meta(AutoModel, load_model_config(config.base, ModelKind.EMBEDDING))
    except ValueError as error:
        raise InputError(
            f"{config.base} cannot be loaded as an embedding model: {first_line(error)}"
        ) from error
    require_weights(config.base)
    shape = measure(model)._replace(can_share_prefixes=False)
    if not config.training.lora.r:
        return shape
    with torch.device("meta"):
        inject_adapter_in_model(peft_config(config, model, "FEATURE_EXTRACTION"), model)
    return shape._replace(adapter_parameters=count_trained_parameters(model))


def count_trained_parameters(model: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)


def measure(model: PreTrainedModel) -> ModelShape:
    """The shape of a model that has no adapter yet."""
    text_config = model.config.get_text_config()
    modules = language_modules(model)
    linear = [module.weight for module in modules.values() if isinstance(module, torch.nn.Linear | Conv1D)]
    width = sum(sum(weight.shape) for weight in linear)
    expert_width = sum(sum(weight.shape[1:]) for weight in fused_experts(modules).values())
    width += expert_width * (getattr(text_config, "num_experts_per_tok", None) or 1) * _EXPERT_OVERHEAD
    layers = text_config.num_hidden_layers
    is_eager = text_config._attn_implementation == "eager"
    return ModelShape(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        linear_parameters=sum(weight.numel() for weight in linear),
        linear_width=width,
        layers=layers,
        vocab_size=text_config.vocab_size,
        eager_heads=layers * getattr(text_config, "num_attention_heads", 0) if is_eager else 0,
        is_recurrent=has_recurrent_layers(model),
        can_share_prefixes=looks_tree_compatible(model),
        can_checkpoint=bool(model.supports_gradient_checkpointing),
        stored_quantization=stored_quantization(model.config),
    )


def require_weights(name: str) -> None:
    # Only a clear answer counts: if the Hub cannot be reached, the weights may still be in the cache.
    with suppress(OSError):
        if not any(has_file(model_location(name), file) for file in _WEIGHT_FILES):
            raise InputError(
                f"{name} has no weights in safetensors or PyTorch format. Check the config's base."
            )


def _require_trainable_quantization(config: Config, model: PreTrainedModel) -> None:
    method = stored_quantization(model.config)
    if method is None or method in BITSANDBYTES_FORMATS or is_dequantized_on_load(method):
        return
    refusal = f"{config.base} is stored in {method}"
    try:
        quantizer = AutoHfQuantizer.from_config(model.config.quantization_config, pre_quantized=True)
        quantizer.validate_environment(device_map=None)
    except (ImportError, RuntimeError, ValueError) as error:
        raise InputError(f"{refusal}: {first_line(error)} Name the unquantized model.") from error
    if not quantizer.is_trainable or not config.training.lora.r or config.training.merge:
        raise InputError(
            f"{refusal}, whose weights this run cannot train or merge. Name the unquantized model."
        )


def _require_liger_kernels(config: Config, model: PreTrainedModel) -> None:
    require_extra("liger", "training.use_liger", "liger_kernel")
    from liger_kernel.transformers.monkey_patch import MODEL_TYPE_TO_APPLY_LIGER_FN

    if model.config.model_type not in MODEL_TYPE_TO_APPLY_LIGER_FN:
        raise InputError(f"Liger has no kernels for {config.base}. Remove training.use_liger.")


def _require_positions(config: Config, model: PreTrainedModel, longest_sequence: int) -> None:
    """A model with learned positions has no embedding for a later one."""
    limit = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    if not limit or longest_sequence <= limit:
        return
    has_position_table = any(
        isinstance(module, torch.nn.Embedding)
        and module is not model.get_input_embeddings()
        and limit <= module.num_embeddings < longest_sequence + limit
        for module in language_modules(model).values()
    )
    if has_position_table:
        raise InputError(
            f"{config.base} takes at most {limit:,} tokens, and the longest row has {longest_sequence:,}. "
            f"Set data.max_length: {limit}."
        )
