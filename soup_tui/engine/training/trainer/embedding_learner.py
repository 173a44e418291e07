"""A sentence-transformers model that learns from texts."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import torch
from datasets import Dataset as ArrowDataset
from peft import inject_adapter_in_model
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors.torch import load_file, save_file
from sentence_transformers.base.sampler import NoDuplicatesBatchSampler
from sentence_transformers.util import batch_to_device
from torch.nn.functional import cross_entropy, normalize

from soup_tui.engine.inference.answering import AnswerCallback, rank_passages
from soup_tui.engine.inference.loading import load_sentence_transformer
from soup_tui.engine.inference.request_types import ModelRequest, RankingRequest
from soup_tui.engine.training.batching import Item, WeightedRow
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.base import Losses
from soup_tui.engine.training.tasks.embedding import estimated_tokens, text_columns
from soup_tui.engine.training.trainer.batch_runner import autocast
from soup_tui.engine.training.trainer.learner import Learner, LearnerInputs
from soup_tui.engine.training.trainer.lora import peft_config

_CHECKPOINT_WEIGHTS = "trained.safetensors"
# The values that sentence-transformers' own losses are usually given.
_CONTRASTIVE_SCALE = 20.0
_TRIPLET_MARGIN = 0.5


class EmbeddingLearner(Learner):
    """For the contrastive loss, `Plan.batch_size` rows form a group, and are each other's negatives."""

    def __init__(self, inputs: LearnerInputs) -> None:
        super().__init__(inputs)
        config = inputs.config
        self._loss_name = inputs.workload.embedding_loss
        self._group_size = inputs.plan.batch_size if self._loss_name == "contrastive" else 1
        self._columns = text_columns(inputs.train.table)
        self.model = load_sentence_transformer(config.base, "cpu").float()
        if config.data.max_length:
            self.model.max_seq_length = min(self.model.max_seq_length, config.data.max_length)
        tokenizer = self.model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if config.training.lora.r:
            encoder = self.model.transformers_model
            inject_adapter_in_model(peft_config(config, encoder, "FEATURE_EXTRACTION"), encoder)
        self.model.to(inputs.processes.device)

    def batches(self, epoch: int) -> Iterator[list[int]]:
        if self._group_size == 1:
            yield from super().batches(epoch)
            return
        groups = self._groups(self.inputs.train, self._group_size, epoch)
        groups_per_step = self.inputs.plan.effective_batch_size // self._group_size
        while batch := [index for group in islice(groups, groups_per_step) for index in group]:
            yield batch

    def validation_batches(self, size: int) -> list[list[int]]:
        samples = self.inputs.validation
        if self._group_size == 1 or not samples:
            return super().validation_batches(size)
        groups = self._groups(samples, self._group_size, epoch=0, drop_last=False)
        return [group for group in groups if len(group) > 1]

    def _groups(
        self, samples: Samples, size: int, epoch: int, *, drop_last: bool = True
    ) -> Iterator[list[int]]:
        """Shuffled groups in which no text occurs twice, as it would then be its own negative."""
        texts = ArrowDataset(samples.table.select(self._columns), fingerprint="texts")
        sampler = NoDuplicatesBatchSampler(
            texts, size, drop_last, generator=torch.Generator(), seed=self.inputs.config.training.seed
        )
        sampler.set_epoch(epoch)
        yield from sampler

    def items(self, samples: Samples, batch: Sequence[int]) -> list[Item]:
        items = []
        for start in range(0, len(batch), self._group_size):
            group = tuple(batch[start : start + self._group_size])
            records = [samples[index] for index in group]
            rows = tuple(WeightedRow(record.get("dataset", 0), record.get("row", 0), 1) for record in records)
            lengths = tuple(
                min(estimated_tokens(len(record[column].encode())), self.model.max_seq_length)
                for record in records
                for column in self._columns
            )
            items.append(Item(samples=group, rows=rows, lengths=lengths))
        return items

    def losses(self, samples: Samples, items: list[Item], kl: float) -> Losses:
        records = [samples[index] for item in items for index in item.samples]
        anchors, *others = (self._embed([record[column] for record in records]) for column in self._columns)
        if self._loss_name == "contrastive":
            sizes = [len(item.samples) for item in items]
            groups = zip(*(column.split(sizes) for column in (anchors, *others)), strict=True)
            return Losses(torch.cat([_contrastive_losses(*group) for group in groups]))
        similarities = [(anchors * other).sum(1) for other in others]
        if self._loss_name == "triplet":
            positive, negative = similarities
            return Losses((negative - positive + _TRIPLET_MARGIN).relu())
        targets = anchors.new_tensor([record["score"] for record in records])
        return Losses((similarities[0] - targets).square())

    def answer(self, requests: Sequence[ModelRequest], on_answer: AnswerCallback) -> None:
        for index, request in enumerate(requests):
            assert isinstance(request, RankingRequest)
            on_answer(index, rank_passages(self.model, request))

    def _embed(self, texts: list[str]) -> torch.Tensor:
        features = batch_to_device(self.model.preprocess(texts), self.inputs.processes.device)
        with autocast(self.inputs.plan):
            embeddings = self.model(features)["sentence_embedding"]
        return normalize(embeddings.float())

    def enable_gradient_checkpointing(self) -> None:
        if self.model.transformers_model.supports_gradient_checkpointing:
            self.model.transformers_model.activation_checkpointing_enable()

    def save_weights(self, checkpoint: Path) -> None:
        if self.inputs.processes.is_main:
            trained = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
            save_file(trained, checkpoint / _CHECKPOINT_WEIGHTS)

    def load_weights(self, checkpoint: Path) -> None:
        self.model.load_state_dict(load_file(checkpoint / _CHECKPOINT_WEIGHTS), strict=False)

    def save_model(self, checkpoint: Path, folder: Path) -> None:
        """Save the model in fp32 with any adapter merged in, so that it loads like any other."""
        self.load_weights(checkpoint)
        encoder = self.model.transformers_model
        for name, layer in list(encoder.named_modules()):
            if isinstance(layer, BaseTunerLayer):
                layer.merge()
                encoder.set_submodule(name, layer.get_base_layer())
        vars(encoder).pop("peft_config", None)
        self.model.save_pretrained(str(folder), create_model_card=False)


def _contrastive_losses(anchors: torch.Tensor, *candidates: torch.Tensor) -> torch.Tensor:
    """Each anchor is to pick its own positive from all the group's positives and negatives."""
    scores = anchors @ torch.cat(candidates).T * _CONTRASTIVE_SCALE
    return cross_entropy(scores, torch.arange(len(anchors), device=anchors.device), reduction="none")
