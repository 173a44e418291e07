"""What a checkpoint's config and modules say about it. No architecture is known here by name."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS

# A model's own class, or one of the Auto classes, which have no common base.
ModelClass = Any

_ADAPTER_KEY_PREFIX = "base_model.model."
_ATTENTION_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention"}
# Formats that are for serving only. transformers can load them in full precision instead.
_DEQUANTIZING_CONFIGS = {
    "mxfp4": "Mxfp4Config",
    "fp8": "FineGrainedFP8Config",
    "mxfp8": "FineGrainedFP8Config",
}


def causal_class(config: PreTrainedConfig, tuned: Path | None = None) -> ModelClass:
    """The class to load a language model by: its checkpoint's own, as vLLM and TRL load it.

    For a multimodal checkpoint, AutoModelForCausalLM gives a text-only class or none. That class names its
    layers differently, so it is used only for `tuned` weights that were trained on it.
    """
    own_class = getattr(transformers, (config.architectures or [""])[0], None)
    if (
        own_class is None
        or not is_multimodal(config)
        or not own_class.can_generate()
        or config.is_encoder_decoder
    ):
        return AutoModelForCausalLM
    if tuned is None:
        return own_class
    if (tuned / ADAPTER_CONFIG).exists():
        fits = adapter_fits(tuned, dict(build_on_meta(own_class, config).named_modules()))
    else:
        fits = not (tuned / "config.json").exists() or (
            AutoConfig.from_pretrained(tuned, trust_remote_code=False).model_type == config.model_type
        )
    return own_class if fits else AutoModelForCausalLM


def build_on_meta(model_class: ModelClass, config: PreTrainedConfig) -> PreTrainedModel:
    """A model with all its modules and shapes, and no weights."""
    build = getattr(model_class, "from_config", None) or model_class._from_config
    with torch.device("meta"):
        return build(config)


def adapter_fits(adapter: Path, module_names: Iterable[str]) -> bool:
    """Whether a model has a layer that the adapter adapts. If not, PEFT would leave the model as it is."""
    if not (adapter / ADAPTER_WEIGHTS).exists():
        return True
    with safe_open(adapter / ADAPTER_WEIGHTS, "pt") as weights:
        keys = weights.keys()
    adapted = {key.removeprefix(_ADAPTER_KEY_PREFIX).partition(".lora_")[0] for key in keys}
    return not adapted.isdisjoint(module_names)


def is_multimodal(config: PreTrainedConfig) -> bool:
    return config.get_text_config() is not config


def language_model(model: PreTrainedModel) -> PreTrainedModel:
    """The part of a model that reads text, without its head or any towers for images and audio."""
    return model.get_decoder() if is_multimodal(model.config) else model.base_model


def language_modules(model: PreTrainedModel) -> dict[str, torch.nn.Module]:
    """The modules of the language model, by their full names."""
    members = set(language_model(model).modules())
    members.discard(model.get_output_embeddings())
    return {name: module for name, module in model.named_modules() if module in members}


def has_recurrent_layers(model: PreTrainedModel) -> bool:
    """Whether anything but plain attention mixes tokens, such as a state-space layer or a convolution."""
    layer_types = getattr(model.config.get_text_config(), "layer_types", None) or ()
    has_convolution = any(isinstance(module, torch.nn.Conv1d) for module in language_modules(model).values())
    return has_convolution or not set(layer_types) <= _ATTENTION_LAYER_TYPES


def transformer_layers(model: torch.nn.Module) -> list[torch.nn.Module]:
    """The repeated blocks of a model and of its towers."""
    marked = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    if marked:
        return marked
    lists = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList)]
    return list(lists[0]) if lists else []


def stored_quantization(config: PreTrainedConfig) -> str | None:
    """How a checkpoint's weights are quantized: 4bit or 8bit for bitsandbytes, or else the method's name."""
    settings = config.to_dict().get("quantization_config")
    if not settings:
        return None
    if settings.get("load_in_4bit"):
        return "4bit"
    if settings.get("load_in_8bit"):
        return "8bit"
    method = settings.get("quant_method")
    return str(getattr(method, "value", method))


def is_dequantized_on_load(quantization: str | None) -> bool:
    return quantization in _DEQUANTIZING_CONFIGS


def dequantizing_options(config: PreTrainedConfig) -> dict[str, object]:
    """The keywords for `from_pretrained` that turn a serving format into weights that can be trained."""
    name = _DEQUANTIZING_CONFIGS.get(stored_quantization(config) or "")
    return {"quantization_config": getattr(transformers, name)(dequantize=True)} if name else {}
