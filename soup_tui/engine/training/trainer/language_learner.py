"""A language model or a reward model that learns from the masker's tokens."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

import peft
import torch
from safetensors.torch import load_file

from soup_tui.engine.inference.adapter_files import ADAPTER_WEIGHTS
from soup_tui.engine.inference.answering import AnswerCallback, answer_requests
from soup_tui.engine.inference.loading import load_model
from soup_tui.engine.inference.request_types import ModelRequest
from soup_tui.engine.inference.sequence_scorer import SequenceScorer
from soup_tui.engine.training.batching import Item
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.base import Losses
from soup_tui.engine.training.trainer.acceleration import accelerate_model
from soup_tui.engine.training.trainer.batch_runner import BatchRunner, autocast, free_device_memory
from soup_tui.engine.training.trainer.learner import Learner, LearnerInputs
from soup_tui.engine.training.trainer.model_setup import DTYPES, set_up_model, upcast_trained_weights
from soup_tui.engine.training.trainer.reference import Entry, ReferenceLogProbs, places_of
from soup_tui.engine.training.trainer.saving import ModelSaver
from soup_tui.engine.training.trainer.sharding import gather_weights, shard_model

if TYPE_CHECKING:
    from soup_tui.engine.training.tasks.token_task import TokenTask

_SAMPLES_SEARCHED_FOR_STOP_TOKENS = 500


class LanguageLearner(Learner):
    def __init__(self, task: "TokenTask", inputs: LearnerInputs) -> None:
        super().__init__(inputs)
        self._task = task
        config = inputs.config
        plan = inputs.plan
        device = inputs.processes.device
        first_items = self.items(
            inputs.train, range(min(len(inputs.train), _SAMPLES_SEARCHED_FOR_STOP_TOKENS))
        )
        sequences = (sequence for item in first_items for sequence in item.sequences)
        self._setup = set_up_model(config, plan, device, sequences, inputs.checkpoint)
        self.model = self._setup.model.eval()
        if not task.uses_base_dropout:
            _disable_base_dropout(self.model)
        if plan.fsdp:
            shard_model(self.model, inputs.processes, DTYPES[plan.precision])
        else:
            upcast_trained_weights(self.model)
        with autocast(plan):
            self.scorer = SequenceScorer(self.model, device, shares_prefixes=config.training.share_prefixes)
        accelerate_model(self.model, config, plan)
        if self.scorer.is_padding_free:
            self.layout = "shared" if self.scorer.shares_prefixes else "concatenated"
        elif plan.prefix_saving:
            self.notes.append(
                "A trial showed that this model cannot share prefixes exactly, so it is padded."
            )
        self._references: dict[Samples, ReferenceLogProbs] = {}

    def items(self, samples: Samples, batch: Sequence[int]) -> list[Item]:
        return [item for index in batch for item in self._task.items(samples, index)]

    # Losses

    def prepare(
        self,
        runner: BatchRunner,
        batches: Iterable[tuple[Samples, list[int]]],
        folder: Path,
        on_progress: Callable[[str, float], None],
    ) -> None:
        if not self._task.has_reference_model:
            return
        for name, samples in (("train", self.inputs.train), ("validation", self.inputs.validation)):
            if samples:
                # They must come from the weights that are trained, and a run may step down to quantized ones.
                path = folder / f"reference-{name}-{self.inputs.plan.quantization}.npy"
                self._references[samples] = ReferenceLogProbs(len(samples), path)
        pending = [(samples, batch) for samples, batch in batches if not self._references[samples].is_stored]
        for done, (samples, batch) in enumerate(pending):
            on_progress("scoring the base model", done / len(pending))
            reference = self._references[samples]
            for items in (self.items(samples, batch), self._mismatched_items(samples, batch)):
                if items:
                    reference.add(runner.run(items, self._log_probs))
        self.inputs.processes.wait_for_all()
        for reference in self._references.values():
            if self.inputs.processes.is_main and not reference.is_stored:
                reference.save()

    def estimate_kl(self, runner: BatchRunner, samples: Samples, batch: Sequence[int]) -> float:
        mismatched = self._mismatched_items(samples, batch)
        if not mismatched:
            return 0.0
        log_probs = [value for *_, value in runner.run(mismatched, self._log_probs)]
        return max(fmean(log_probs) - fmean(self._references[samples].of(mismatched)), 0)

    def _mismatched_items(self, samples: Samples, batch: Sequence[int]) -> list[Item]:
        return [item for index in batch for item in self._task.mismatched_items(samples, index)]

    def _log_probs(self, items: list[Item]) -> list[Entry]:
        with torch.no_grad(), autocast(self.inputs.plan):
            values = self._task.score(self.scorer, items).values.tolist()
        return [(*place, value) for place, value in zip(places_of(items), values, strict=True)]

    def losses(self, samples: Samples, items: list[Item], kl: float) -> Losses:
        reference = self._references.get(samples)
        with autocast(self.inputs.plan):
            scores = self._task.score(self.scorer, items)
        if reference:
            scores = scores._replace(reference=scores.values.new_tensor(reference.of(items)))
        return self._task.losses(scores, items, kl)

    def answer(self, requests: Sequence[ModelRequest], on_answer: AnswerCallback) -> None:
        with autocast(self.inputs.plan):
            answer_requests(self.scorer, requests, on_answer)

    # Weights

    def enable_gradient_checkpointing(self) -> None:
        if self.model.supports_gradient_checkpointing:
            self.model.activation_checkpointing_enable()

    def save_weights(self, checkpoint: Path) -> None:
        adapter = self._setup.adapter
        weights = None
        if self.inputs.plan.fsdp:
            weights = gather_weights(adapter or self.model, self.inputs.processes, trained_only=bool(adapter))
        if not self.inputs.processes.is_main:
            return
        self._setup.tokenizer.save_pretrained(checkpoint)
        if adapter:
            # By default PEFT would ask the Hub whether the vocabulary has changed.
            adapter.save_pretrained(checkpoint, state_dict=weights, save_embedding_layers=False)
        else:
            self.model.save_pretrained(checkpoint, state_dict=weights)

    def load_weights(self, checkpoint: Path) -> None:
        if self._setup.adapter:
            peft.set_peft_model_state_dict(self._setup.adapter, load_file(checkpoint / ADAPTER_WEIGHTS))
        else:
            saved = load_model(str(checkpoint), scores=not self._task.generates_text, dtype="auto")
            self.model.load_state_dict(saved.state_dict())

    def save_model(self, checkpoint: Path, folder: Path) -> None:
        saver = ModelSaver(self._task, self.inputs, self._setup)
        # Merging and measuring need the memory.
        del self.model, self.scorer, self._setup
        free_device_memory()
        self.notes += saver.save(checkpoint, folder)


def _disable_base_dropout(model: torch.nn.Module) -> None:
    """Its noise would swamp the small differences between two log-probabilities."""
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Dropout) and "lora_dropout" not in name:
            module.p = 0.0
        if isinstance(getattr(module, "attention_dropout", None), float):
            module.attention_dropout = 0.0
