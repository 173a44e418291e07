"""Loads a language model and its tokenizer for training: precision, quantization, stop tokens and adapter."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import peft
import torch
from transformers import BitsAndBytesConfig, PreTrainedModel, PreTrainedTokenizerBase

from soup_tui.engine.core.errors import InputError, first_line
from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.architecture import is_multimodal, language_model
from soup_tui.engine.inference.loading import load_model, stop_ids
from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.inference.stop_tokens import trained_stop_tokens
from soup_tui.engine.masking.settings import masker_for
from soup_tui.engine.masking.template_defaults import with_defaults
from soup_tui.engine.training.trainer.lora import peft_config

if TYPE_CHECKING:
    from soup_tui.engine.training.config import Config
    from soup_tui.engine.training.plan import Plan

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


@dataclass(frozen=True)
class ModelSetup:
    """A loaded model.

    Any adapter is inside `model`; `adapter` is PEFT's wrapper, which saves and loads it.
    """

    model: PreTrainedModel
    adapter: peft.PeftModel | None
    tokenizer: PreTrainedTokenizerBase
    has_new_tokens: bool


def set_up_model(
    config: "Config",
    plan: "Plan",
    device: torch.device,
    some_sequences: Iterable[TokenSequence],
    checkpoint: Path | None,
) -> ModelSetup:
    """The model as it is before the first step. A `checkpoint` only says which layers that run adapts."""
    has_score_head = not config.training_task.generates_text
    masker = masker_for(config.mask_settings)
    # A copy, since every masker for this model shares the tokenizer.
    tokenizer = copy.deepcopy(masker.tokenizer)
    # Saved with the model, so that inference uses the template that was trained with.
    if templates := masker.template or tokenizer.chat_template:
        tokenizer.chat_template = with_defaults(templates, masker.options.template_variables)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
    options = _loading_options(config, plan, device)
    model = load_model(config.base, len(tokenizer), scores=has_score_head, tuned=checkpoint, **options)

    new_tokens = set(range(masker.first_new_token, len(tokenizer)))
    if has_score_head:  # It scores the last token that is not padding.
        model.config.get_text_config().pad_token_id = tokenizer.pad_token_id
    elif stop_tokens := trained_stop_tokens(some_sequences, masker):
        base_stop_tokens = stop_ids(model)
        new_tokens |= set(stop_tokens) - set(base_stop_tokens)
        model.generation_config.eos_token_id = list(dict.fromkeys([*stop_tokens, *base_stop_tokens]))
        tokenizer.eos_token = tokenizer.convert_ids_to_tokens(stop_tokens[0])

    adapter = None
    if config.training.lora.r:
        adapter = add_adapter(config, model, new_tokens, checkpoint)
    else:
        _freeze_towers(model)
    return ModelSetup(model, adapter, tokenizer, bool(new_tokens))


def add_adapter(
    config: "Config", model: PreTrainedModel, new_tokens: Collection[int], checkpoint: Path | None = None
) -> peft.PeftModel:
    if checkpoint and (checkpoint / ADAPTER_CONFIG).exists():
        adapter_config = peft.LoraConfig.from_pretrained(checkpoint)
        adapter_config.inference_mode = False
    else:
        task_type = "CAUSAL_LM" if config.training_task.generates_text else "SEQ_CLS"
        adapter_config = peft_config(config, model, task_type, new_tokens)
    target_modules = copy.copy(adapter_config.target_modules)
    try:
        adapter = peft.get_peft_model(model, adapter_config)
    except ValueError as error:
        raise InputError(
            f"{config.base} cannot take this adapter. Check training.lora. PEFT said: {first_line(error)}"
        ) from error
    # PEFT shortens a long list, to names that would also match the experts when the adapter is loaded.
    adapter.active_peft_config.target_modules = target_modules
    return adapter


def upcast_trained_weights(module: torch.nn.Module) -> None:
    """Small updates vanish in half precision, so weights that are trained are kept in fp32."""
    for parameter in module.parameters():
        if parameter.requires_grad and parameter.dtype != torch.float32:
            parameter.data = parameter.data.float()


def _freeze_towers(model: PreTrainedModel) -> None:
    """Freeze the parts of a multimodal model that text never reaches."""
    if not is_multimodal(model.config):
        return
    model.base_model.requires_grad_(False)
    for part in (language_model(model), model.get_output_embeddings()):
        if part is not None:
            part.requires_grad_(True)


def _loading_options(config: "Config", plan: "Plan", device: torch.device) -> dict[str, object]:
    """The keywords for `from_pretrained`."""
    dtype = DTYPES[plan.precision]
    options: dict[str, object] = {"dtype": dtype, "device_map": {"": device}}
    if not config.training.lora.r:
        options["dtype"] = "auto" if plan.fsdp else torch.float32
    if plan.fsdp:
        # The weights stay mapped from their files until each layer is sharded.
        options["device_map"] = {"": "cpu"}
    if plan.quantization != "none" and not plan.stored_quantization:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=plan.quantization == "4bit",
            load_in_8bit=plan.quantization == "8bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
        )
    return options
