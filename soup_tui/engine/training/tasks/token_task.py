"""The base of the tasks that train a language model on the masker's token ids and labels."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.text import count
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.masking.settings import MaskOptions
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, Task, TaskRows

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from soup_tui.engine.core.progress import Progress
    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer
    from soup_tui.engine.training.batching import Item
    from soup_tui.engine.training.memory import ModelShape
    from soup_tui.engine.training.plan import Plan, TrainingWorkload
    from soup_tui.engine.training.rows.samples import Samples
    from soup_tui.engine.training.trainer.learner import Learner, LearnerInputs

# Every task reads max_length.
_MASK_KEYS = [f"data.{field.name}" for field in fields(MaskOptions) if field.name != "max_length"]
_MODEL_KEYS = [f"training.{key}" for key in ("merge", "fsdp", "share_prefixes", "use_liger", "torch_compile")]
_SAMPLES_TO_ESTIMATE_SAVING = 512


class TokenTask(Task):
    """A task whose trainer is given tokens and no text, so that it cannot label them differently."""

    shared_keys: ClassVar[tuple[str, ...]] = (*_MASK_KEYS, "data.tokenized_path", *_MODEL_KEYS)
    can_train_on_prompts: ClassVar[bool] = False
    # Whether the loss compares the model with its base.
    has_reference_model: ClassVar[bool] = False
    # Whether any dropout in the base model stays on.
    uses_base_dropout: ClassVar[bool] = False

    def validate_config(self) -> None:
        if self.config.data.trains_everything and not self.can_train_on_prompts:
            raise InputError(
                f"task: {self.name} scores the replies only, so data.train_on_responses_only cannot be "
                "false. Remove that key."
            )
        if self.config.data.sequence_per_reply and Kind.CHAT not in self.kinds:
            raise InputError(
                f"data.sequence_per_reply is for conversations, not task: {self.name}. Remove it."
            )
        super().validate_config()

    def read_rows(self, data: "Dataset", scratch: Path, progress: "Progress", limit: int | None) -> TaskRows:
        from soup_tui.engine.training.rows.token_cache import tokens_for

        cache = tokens_for(data, self.config, progress, limit)
        return TaskRows(cache.table(), cache.tally, cache.key)

    def sequence_lengths(self, sequences: "pa.Table") -> "NDArray[np.int64]":
        from soup_tui.engine.training.rows.sequences import lengths_of_all_sides

        return lengths_of_all_sides(sequences)

    def count_trained_tokens(self, rows: "pa.Table", sequences: "pa.Table") -> int:
        from soup_tui.engine.training.rows.sequences import count_trained_tokens

        return count_trained_tokens(rows)

    def prefix_saving(self, samples: "Samples", plan: "Plan") -> float:
        """Measured on some batches that are drawn like the run's own, and split as they would be."""
        import numpy as np

        from soup_tui.engine.training.batching import divide, micro_batches, shared_token_count, token_count

        order = np.arange(len(samples))
        if not self.config.data.is_trained_in_order:
            order = np.random.default_rng(self.config.training.seed).permutation(order)
        saved = 0
        total = 0
        for start in range(0, min(len(order), _SAMPLES_TO_ESTIMATE_SAVING), plan.effective_batch_size):
            batch = order[start : start + plan.effective_batch_size].tolist()
            items = [item for index in batch for item in self.items(samples, index)]
            total += token_count(items)
            for part in divide(items, "shared", plan.processes):
                parts = micro_batches(part, "shared", plan.micro_batch_tokens, plan.batch_size)
                saved += sum(map(shared_token_count, parts))
        return saved / total

    def inspect_model(self, samples: "Samples") -> "ModelShape":
        from soup_tui.engine.training.rows.sequences import longest_sequence
        from soup_tui.engine.training.trainer.model_shape import inspect_language_model

        return inspect_language_model(self.config, longest_sequence(samples.table))

    def build_learner(self, inputs: "LearnerInputs") -> "Learner":
        from soup_tui.engine.training.trainer.language_learner import LanguageLearner

        return LanguageLearner(self, inputs)

    @abstractmethod
    def items(self, samples: "Samples", index: int) -> list["Item"]:
        """The parts of a sample that each have a loss."""

    def mismatched_items(self, samples: "Samples", index: int) -> list["Item"]:
        """Any sequences from which the KL divergence from the base model is to be estimated."""
        return []

    def score(self, scorer: "SequenceScorer", items: Sequence["Item"]) -> SequenceScores:
        """The forward pass. The reference log-probabilities are filled in afterwards."""
        scores = scorer.token_scores([sequence for item in items for sequence in item.sequences])
        values = scores.sums()
        return SequenceScores(
            values, values.new_tensor(scores.counts).clamp(min=1), values.new_zeros(len(values))
        )

    @abstractmethod
    def losses(self, scores: SequenceScores, items: Sequence["Item"], kl: float) -> Losses:
        """A loss for each item, from the scores of their sequences."""

    def workload_facts(self, workload: "TrainingWorkload") -> list[str]:
        return [count(workload.trained_tokens, "trained token")]
