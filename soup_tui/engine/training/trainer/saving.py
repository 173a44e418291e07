"""Saves a checkpoint as a run's result: an adapter, or whole weights in a type that keeps what was learnt."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from peft import LoraConfig, PeftModel
from transformers import PreTrainedModel
from transformers.utils import cached_file

from soup_tui.engine.inference.adapter_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from soup_tui.engine.inference.architecture import is_multimodal
from soup_tui.engine.inference.loading import load_model, load_model_config
from soup_tui.engine.inference.sequence_scorer import SequenceScorer
from soup_tui.engine.masking.tokenizer import model_location
from soup_tui.engine.training.batching import Item, token_count
from soup_tui.engine.training.tasks.base import SequenceScores
from soup_tui.engine.training.trainer.learner import LearnerInputs
from soup_tui.engine.training.trainer.lora import untie_if_adapted
from soup_tui.engine.training.trainer.model_setup import ModelSetup
from soup_tui.engine.training.trainer.upcasting import computing_in_fp32

if TYPE_CHECKING:
    from soup_tui.engine.training.tasks.token_task import TokenTask

# Where the adapter is kept beside merged weights.
_ADAPTER_FOLDER = "adapter"
# What a server needs to load a multimodal model, even for text.
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json")
_HALF_PRECISION_NAMES = {torch.bfloat16: "bf16", torch.float16: "fp16"}
# A saved model is to keep 98% of its gain. The margin is for measuring that on a few rows.
_MIN_KEPT_GAIN = 0.99
_TOKENS_TO_MEASURE = 4096


class ModelSaver:
    """Holds none of the trained model, which can therefore be freed before `save`."""

    def __init__(
        self, task: "TokenTask", inputs: LearnerInputs, setup: ModelSetup, *, is_padding_free: bool
    ) -> None:
        self._task = task
        self._inputs = inputs
        self._config = inputs.config
        self._tokenizer = setup.tokenizer
        self._has_new_tokens = setup.has_new_tokens
        self._is_padding_free = is_padding_free
        self._generation_config = setup.model.generation_config if task.generates_text else None
        # An adapter is loaded with its base's vocabulary, head and stop tokens, whatever is saved beside it.
        self._should_merge = self._config.training.merge
        if self._should_merge is None:
            can_merge = inputs.plan.quantization != "none" or not getattr(setup.model, "is_quantized", False)
            self._should_merge = can_merge and (setup.has_new_tokens or not task.generates_text)

    def save(self, checkpoint: Path, folder: Path) -> list[str]:
        """Write the result to the folder, and return notes on it."""
        self._save_tokenizer_and_configs(folder)
        if self._config.training.lora.r:
            adapter_folder = folder
            if self._should_merge:
                adapter_folder = folder / _ADAPTER_FOLDER
                self._save_tokenizer_and_configs(adapter_folder)
            for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS):
                shutil.copyfile(checkpoint / name, adapter_folder / name)
            if not self._should_merge:
                return self._notes_on_adapter()
        model, notes = self._whole_model(checkpoint)
        if self._generation_config:
            model.generation_config = self._generation_config
        model.save_pretrained(folder)
        return notes

    def _notes_on_adapter(self) -> list[str]:
        if not self._has_new_tokens:
            return []
        return [
            "The adapter has tokens that its base lacks. To use it, load the base, resize its embeddings "
            "to this folder's tokenizer, and take the stop tokens from this folder."
        ]

    def _save_tokenizer_and_configs(self, folder: Path) -> None:
        self._tokenizer.save_pretrained(folder)
        if self._generation_config:
            # Its own save refuses the harmless contradictions that many published models have.
            self._generation_config.to_json_file(folder / "generation_config.json")
        if not is_multimodal(load_model_config(self._config.base)):
            return
        for name in _PROCESSOR_FILES:
            path = cached_file(
                model_location(self._config.base),
                name,
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
            )
            if path:
                shutil.copyfile(path, folder / name)

    def _whole_model(self, checkpoint: Path) -> tuple[PreTrainedModel, list[str]]:
        """The model in its base's half precision, unless rounding to that would undo part of the training."""
        base = self._load(self._config.base, "auto", checkpoint)
        dtype = base.dtype
        if dtype not in _HALF_PRECISION_NAMES:
            return self._rounded(checkpoint, dtype), []
        items = self._items_to_measure()
        base_scores = self._scores(base, items)
        if self._config.training.lora.r:
            exact = PeftModel.from_pretrained(base, checkpoint, torch_device="cpu").get_base_model()
        else:
            exact = self._load(str(checkpoint), torch.float32)
        exact_scores = self._scores(exact, items)
        del base, exact
        rounded = self._rounded(checkpoint, dtype)
        base_loss, exact_loss, rounded_loss = (
            self._loss(scores, base_scores, items)
            for scores in (base_scores, exact_scores, self._scores(rounded, items))
        )
        gain = abs(base_loss - exact_loss)
        kept = 1 - (rounded_loss - exact_loss) / gain if gain else 1.0
        name = _HALF_PRECISION_NAMES[dtype]
        if kept >= _MIN_KEPT_GAIN:
            return rounded, [f"Saved in {name}, which keeps {min(kept, 1):.1%} of the gain in loss."]
        del rounded
        note = f"Saved in fp32, as {name} would keep only {max(kept, 0):.1%} of the gain in loss."
        return self._rounded(checkpoint, torch.float32), [note]

    def _rounded(self, checkpoint: Path, dtype: torch.dtype) -> PreTrainedModel:
        """The trained weights in this type. An adapter is added in fp32, and the sum is rounded once."""
        if not self._config.training.lora.r:
            return self._load(str(checkpoint), dtype)
        base = self._load(self._config.base, dtype, checkpoint)
        untie_if_adapted(base, LoraConfig.from_pretrained(checkpoint))
        return PeftModel.from_pretrained(base, checkpoint, torch_device="cpu").merge_and_unload()

    def _load(self, name: str, dtype: torch.dtype | str, tuned: Path | None = None) -> PreTrainedModel:
        """A model on the CPU with no quantization, as quantized weights would round an adapter away."""
        has_score_head = not self._task.generates_text
        # The embeddings of new tokens are drawn as they were for training.
        torch.manual_seed(self._config.training.seed)
        model = load_model(
            name,
            len(self._tokenizer),
            scores=has_score_head,
            tuned=tuned,
            dtype=dtype,
            device_map={"": "cpu"},
        )
        if getattr(model, "is_quantized", False):
            model = model.dequantize()
        if has_score_head:
            model.config.get_text_config().pad_token_id = self._tokenizer.pad_token_id
        return model

    def _items_to_measure(self) -> list[Item]:
        samples = self._inputs.validation or self._inputs.train
        items: list[Item] = []
        for index in range(len(samples)):
            for item in self._task.items(samples, index):
                if items and token_count([*items, item]) > _TOKENS_TO_MEASURE:
                    return items
                items.append(item)
        return items

    def _scores(self, model: PreTrainedModel, items: list[Item]) -> SequenceScores:
        device = self._inputs.processes.device
        scorer = SequenceScorer(model.eval(), device, is_padding_free=self._is_padding_free)
        with torch.no_grad(), computing_in_fp32(model, device):
            if self._is_padding_free:
                return self._task.score(scorer, items)
            parts = [self._task.score(scorer, [item]) for item in items]
        return SequenceScores(*map(torch.cat, zip(*parts, strict=True)))

    def _loss(self, scores: SequenceScores, base_scores: SequenceScores, items: list[Item]) -> float:
        losses = self._task.losses(scores._replace(reference=base_scores.values), items, 0.0).values
        weights = losses.new_tensor([row.weight for item in items for row in item.rows])
        return float(losses @ weights / weights.sum())
