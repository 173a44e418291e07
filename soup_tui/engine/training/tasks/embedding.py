"""Embedding models, trained with sentence-transformers. The rows have no mask, so the trainer gets text."""

import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.metrics.case import Output
from soup_tui.engine.training.tasks.base import (
    BatchSizes,
    Hyperparameters,
    SequenceBuilder,
    Task,
    TaskOptions,
    TaskRows,
)

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from soup_tui.engine.core.progress import Progress
    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.training.memory import ModelShape
    from soup_tui.engine.training.plan import Plan, TrainingWorkload
    from soup_tui.engine.training.rows.samples import Samples
    from soup_tui.engine.training.trainer.learner import Learner, LearnerInputs

Size = TypeVar("Size", int, "NDArray[np.int64]")

_TEXT_COLUMNS = ("anchor", "positive", "negative")
_WRONG_KIND = Issue("wrong_kind", "it is not an embedding row")
# Lengths are estimated from the text, as the model tokenizes it only while training.
_BYTES_PER_TOKEN = 4
_SPECIAL_TOKENS_PER_TEXT = 2
# The contrastive loss takes a batch's other rows as negatives, so it wants large batches and drops a
# partial one. Leaving an epoch several batches limits how many rows that loses.
_MIN_CONTRASTIVE_BATCH_SIZE = 2
_MAX_AUTO_BATCH_SIZE = 32
_MIN_BATCHES_PER_EPOCH = 4
_ORIGIN_COLUMNS = ("row", "dataset")


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(TaskOptions):
    embedding_loss: Literal["contrastive", "triplet", "cosine"] = option(
        "contrastive uses in-batch negatives, triplet each row's negative, and cosine its score.",
        "contrastive",
    )


class EmbeddingTask(Task):
    """`TrainingWorkload.embedding_loss` is the loss that is trained.

    The rows may not allow the configured one.
    """

    name = "embedding"
    kinds = (Kind.EMBEDDING,)
    options = EmbeddingOptions
    lora_learning_rate = 2e-4
    full_learning_rate = 2e-5
    epochs = 2
    supports_quantization = False
    outputs = frozenset({Output.RANKS})

    def validate_config(self) -> None:
        training = self.config.training
        size = training.effective_batch_size if training.batch_size == "auto" else training.batch_size
        if size and size < self.min_batch_size:
            raise InputError(
                "The contrastive loss compares the rows of a batch with each other. "
                f"Set training.batch_size to {self.min_batch_size} or more."
            )
        super().validate_config()

    def default_hyperparameters(self) -> Hyperparameters:
        # Its batches are large already.
        return super().default_hyperparameters()._replace(gradient_accumulation_steps=1)

    def read_rows(self, data: "Dataset", scratch: Path, progress: "Progress", limit: int | None) -> TaskRows:
        import pyarrow as pa

        from soup_tui.engine.masking.cache import data_key

        key = data_key(data, progress, limit)[0]
        texts = [(name, pa.large_string()) for name in _TEXT_COLUMNS]
        schema = pa.schema([*texts, ("score", pa.float32()), ("row", pa.int64()), ("content", pa.int64())])
        path = str(scratch / f"{secrets.token_hex(6)}.arrow")
        tally = Tally()
        with pa.ipc.new_stream(path, schema) as writer:
            for batch in data.batches(progress, stop=limit):
                records: list[dict[str, object]] = []
                for row in batch:
                    if row.example is not None and row.example.kind is not Kind.EMBEDDING:
                        tally.add(row.number, [_WRONG_KIND])
                        continue
                    tally.add(row.number, row.issues)
                    if row.example and row.usable:
                        records += _triplets(row.number, row.example)
                writer.write_table(pa.Table.from_pylist(records, schema))
                progress.update("reading", batch.done, 1)
        return TaskRows(pa.ipc.open_stream(pa.memory_map(path)).read_all(), tally, key)

    def sequence_builder(
        self, rows: "pa.Table", workload: "TrainingWorkload", notes: list[str]
    ) -> SequenceBuilder:
        workload.embedding_loss = _choose_loss(rows, self.config.training.embedding_loss, notes)
        if workload.embedding_loss == "cosine":
            return _scored_pairs
        columns = ["anchor", "positive"] if rows["negative"].null_count else list(_TEXT_COLUMNS)
        return lambda chunk: chunk.select([*columns, *_ORIGIN_COLUMNS])

    def sequence_lengths(self, sequences: "pa.Table") -> "NDArray[np.int64]":
        import numpy as np
        import pyarrow.compute as pc

        lengths = np.zeros(len(sequences), np.int64)
        for column in text_columns(sequences):
            lengths += estimated_tokens(pc.binary_length(sequences[column]).to_numpy())
        return lengths

    def count_trained_tokens(self, rows: "pa.Table", sequences: "pa.Table") -> int:
        return int(self.sequence_lengths(sequences).sum())

    def min_validation_rows(self, workload: "TrainingWorkload") -> int:
        return _MIN_CONTRASTIVE_BATCH_SIZE if _is_contrastive(workload) else 1

    @property
    def min_batch_size(self) -> int:
        return _MIN_CONTRASTIVE_BATCH_SIZE if self.config.training.embedding_loss == "contrastive" else 1

    def batch_sizes(self, workload: "TrainingWorkload", named_processes: int) -> BatchSizes:
        training = self.config.training
        if not _is_contrastive(workload) and training.batch_size != "auto":
            return super().batch_sizes(workload, named_processes)
        # The rows of one forward pass are each other's negatives, so their number is no mere split.
        accumulation_steps = self.config.hyperparameters.gradient_accumulation_steps
        if training.batch_size != "auto":
            size = training.batch_size
            effective = size * accumulation_steps * named_processes
        else:
            largest = min(_MAX_AUTO_BATCH_SIZE, workload.sequences // _MIN_BATCHES_PER_EPOCH)
            size = training.effective_batch_size or max(largest, _MIN_CONTRASTIVE_BATCH_SIZE)
            effective = size * accumulation_steps
        sizes = BatchSizes(training.effective_batch_size or effective, size)
        if _is_contrastive(workload):
            _require_full_groups(sizes, workload.sequences)
        return sizes

    def steps_per_epoch(self, workload: "TrainingWorkload", plan: "Plan") -> int:
        if not _is_contrastive(workload):
            return super().steps_per_epoch(workload, plan)
        rows_in_full_groups = workload.sequences - workload.sequences % plan.batch_size
        return math.ceil(rows_in_full_groups / plan.effective_batch_size)

    def inspect_model(self, samples: "Samples") -> "ModelShape":
        from soup_tui.engine.training.trainer.model_shape import inspect_encoder

        return inspect_encoder(self.config)

    def build_learner(self, inputs: "LearnerInputs") -> "Learner":
        from soup_tui.engine.training.trainer.embedding_learner import EmbeddingLearner

        return EmbeddingLearner(inputs)


def text_columns(samples: "pa.Table") -> list[str]:
    """The columns to embed, starting with the anchor."""
    return [name for name in samples.column_names if name not in ("score", *_ORIGIN_COLUMNS)]


def estimated_tokens(text_bytes: Size) -> Size:
    return text_bytes // _BYTES_PER_TOKEN + _SPECIAL_TOKENS_PER_TEXT


def _is_contrastive(workload: "TrainingWorkload") -> bool:
    return workload.embedding_loss == "contrastive"


def _require_full_groups(sizes: BatchSizes, rows: int) -> None:
    if sizes.micro < _MIN_CONTRASTIVE_BATCH_SIZE:
        raise InputError(
            "Not every row has a negative, so the loss is contrastive and needs in-batch negatives. "
            f"Set training.batch_size to {_MIN_CONTRASTIVE_BATCH_SIZE} or more."
        )
    if rows < sizes.micro:
        raise InputError(
            f"The contrastive loss takes full batches only, and {rows:,} rows do not fill one. "
            "Lower training.batch_size, or add rows."
        )
    if sizes.effective % sizes.micro:
        raise InputError(
            "The contrastive loss takes full batches only. "
            "Make training.effective_batch_size a multiple of training.batch_size."
        )


def _triplets(number: int, example: Example) -> Iterator[dict[str, object]]:
    """As many records for a row as it takes to use each of its positives and negatives."""
    from soup_tui.engine.formats.content_key import content_key

    positives = [turn.text for turn in example.chosen]
    negatives = [turn.text for turn in example.rejected]
    content = content_key(example)
    for index in range(max(len(positives), len(negatives))):
        yield {
            "anchor": example.turns[0].text,
            "positive": positives[index % len(positives)],
            "negative": negatives[index % len(negatives)] if negatives else None,
            "score": example.score,
            "row": number,
            "content": content,
        }


def _choose_loss(rows: "pa.Table", configured: str, notes: list[str]) -> str:
    """The loss that these rows allow. A departure from the config is added to `notes`."""
    import pyarrow.compute as pc

    lowest, highest = pc.min_max(rows["score"]).as_py().values()
    has_scores = lowest is not None
    if configured == "cosine":
        if has_scores and not -1 <= lowest <= highest <= 1:
            raise InputError(
                f"The scores go from {lowest:g} to {highest:g}, but a cosine similarity is from -1 to 1. "
                "Scale them to that range."
            )
        return configured
    if has_scores and lowest <= highest / 2:
        raise InputError(
            f"Some rows have low scores, but the {configured} loss treats every pair as a match. "
            "Set training.embedding_loss: cosine."
        )
    without_negative = rows["negative"].null_count
    if 0 < without_negative < len(rows):
        notes.append("Not every row has a negative, so none is used.")
    if without_negative and configured == "triplet":
        notes.append("Without negatives, triplet falls back to the contrastive loss.")
        return "contrastive"
    return configured


def _scored_pairs(rows: "pa.Table") -> "pa.Table":
    """Pairs for the cosine loss. A positive without a score gets 1, and a negative gets 0."""
    import pyarrow as pa

    names = ["anchor", "other", "score", *_ORIGIN_COLUMNS]
    scores = rows["score"].fill_null(1.0)
    positives = pa.table([rows["anchor"], rows["positive"], scores, rows["row"], rows["dataset"]], names)
    rows = rows.filter(rows["negative"].is_valid())
    zeros = pa.repeat(pa.scalar(0, pa.float32()), len(rows))
    negatives = pa.table([rows["anchor"], rows["negative"], zeros, rows["row"], rows["dataset"]], names)
    return pa.concat_tables([positives, negatives])
