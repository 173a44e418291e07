"""A run's model without its weights. It gives the names and shapes of tensors, and the forward pass."""

import copy
from collections.abc import Callable
from pathlib import Path

import torch
from peft import LoraConfig
from torch import Tensor
from transformers import PreTrainedModel

from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG
from soup_tui.engine.inference.loading import load_on_meta
from soup_tui.engine.masking.tokenizer import load_tokenizer
from soup_tui.engine.training.trainer.lora import adapts_embeddings


class Skeleton:
    """`model` is on the meta device, in fp32.

    `changed_settings` says how its config differs from the base's.
    """

    def __init__(self, base: str, weights: Path, *, has_score_head: bool) -> None:
        self.has_score_head = has_score_head
        self.model = load_on_meta(base, scores=has_score_head, tuned=weights).float().eval()
        self._text_config = self.model.config.get_text_config()
        self._base_settings = self._text_config.to_dict()
        tokenizer = load_tokenizer(str(weights))
        if len(tokenizer) > len(self.model.get_input_embeddings().weight):
            self.model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        if has_score_head:  # It scores the last token that is not padding.
            self._text_config.pad_token_id = tokenizer.pad_token_id
        self.was_untied = False
        is_adapter = (weights / ADAPTER_CONFIG).exists()
        # Merging into one of a tied pair would change both.
        if is_adapter and adapts_embeddings(self.model, LoraConfig.from_pretrained(weights)):
            self.untie_head()

    @property
    def changed_settings(self) -> dict[str, object]:
        settings = self._text_config.to_dict()
        return {key: value for key, value in settings.items() if value != self._base_settings.get(key)}

    def untie_head(self) -> None:
        head = self.model.get_output_embeddings()
        if head is None or head.weight is not self.model.get_input_embeddings().weight:
            return
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
        self.model.config.tie_word_embeddings = False
        self._text_config.tie_word_embeddings = False
        self.was_untied = True

    def filled(self, make_weight: Callable[[str, Tensor], Tensor]) -> PreTrainedModel:
        """A copy with the tensors that a function makes from each name and meta tensor.

        Buffers that are in no checkpoint, such as rotary frequencies, are computed.
        """
        model = copy.deepcopy(self.model)
        for name, buffer in list(model.named_non_persistent_buffers()):
            _set_tensor(model, name, torch.zeros_like(buffer, device="cpu"))
        model.initialize_weights()
        made: dict[Tensor, Tensor] = {}
        for name, meta in model.state_dict(keep_vars=True).items():
            if meta not in made:  # Tied weights stay tied.
                made[meta] = make_weight(name, meta)
            _set_tensor(model, name, made[meta])
        return model


def _set_tensor(model: torch.nn.Module, name: str, tensor: Tensor) -> None:
    """Unlike `setattr`, this takes any tensor as a parameter."""
    module_name, _, own_name = name.rpartition(".")
    module = model.get_submodule(module_name)
    owner = module._parameters if own_name in module._parameters else module._buffers
    owner[own_name] = tensor


def weight_names(model: torch.nn.Module, layer_class: type) -> set[str]:
    """The names of the weights of all layers of exactly this class."""
    return {f"{name}.weight" for name, module in model.named_modules() if type(module) is layer_class}
