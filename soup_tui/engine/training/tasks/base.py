"""What a training task must say about itself. Code outside this package knows a task only through this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.metrics.case import Output

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray
    from torch import Tensor

    from soup_tui.engine.core.findings import Tally
    from soup_tui.engine.core.progress import Progress
    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.training.config import Config
    from soup_tui.engine.training.memory import ModelShape
    from soup_tui.engine.training.plan import Plan, TrainingWorkload
    from soup_tui.engine.training.rows.samples import Samples
    from soup_tui.engine.training.trainer.learner import Learner, LearnerInputs

_DEFAULT_ACCUMULATION_STEPS = 4
# batch_size: auto counts as the largest of these that leaves an epoch this many steps.
_AUTO_BATCH_SIZES = (4, 2, 1)
_MIN_STEPS_PER_EPOCH = 32

SequenceBuilder = Callable[["pa.Table"], "pa.Table"]


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    """The base of a task's own keys under `training:` in soup.yaml."""


class TaskRows(NamedTuple):
    """One dataset as a task reads it.

    `table` has a `row` column with each row's number, and a `content` column with its content key.
    `key` is JSON that changes whenever the table would, and goes into the run's fingerprint.
    """

    table: "pa.Table"
    tally: "Tally"
    key: object


class Hyperparameters(NamedTuple):
    """The keys of `training:` whose defaults depend on the task."""

    lr: float
    epochs: float
    gradient_accumulation_steps: int


class BatchSizes(NamedTuple):
    """The samples in one optimizer step, and the most in one forward pass."""

    effective: int
    micro: int


class SequenceScores(NamedTuple):
    """The result of a forward pass, with one entry for each sequence.

    `values` are log-probabilities or rewards, `tokens` count the trained ones, and `reference` has the base
    model's log-probabilities.
    """

    values: "Tensor"
    tokens: "Tensor"
    reference: "Tensor"

    @property
    def mean_log_probs(self) -> "Tensor":
        return self.values / self.tokens

    @property
    def log_ratios(self) -> "Tensor":
        """How much likelier each sequence has become than it is under the base model."""
        return self.values - self.reference


class Losses(NamedTuple):
    """A loss for each row of a micro-batch.

    A reward margin is positive where the model ranks a row rightly.
    """

    values: "Tensor"
    margins: "Tensor | None" = None


class Task(ABC):
    """A value of `task:` in soup.yaml, bound to one config.

    A row is a record of a dataset. A sample is what a batch counts: a row, a pair, a pack of rows or a
    piece of a document.
    """

    name: ClassVar[str]
    # The kinds of row that it trains on, the usual one first.
    kinds: ClassVar[tuple[Kind, ...]]
    options: ClassVar[type[TaskOptions]] = TaskOptions
    # Keys that it shares with some other tasks. A task that lists a key neither here nor in its options
    # refuses it, unless no task lists it.
    shared_keys: ClassVar[tuple[str, ...]] = ()
    # Mask settings that replace those of the config.
    mask_overrides: ClassVar[Mapping[str, object]] = {}
    # The defaults. docs/training.md says where they come from.
    lora_learning_rate: ClassVar[float]
    full_learning_rate: ClassVar[float]
    epochs: ClassVar[float]
    supports_quantization: ClassVar[bool] = True
    # What the trained model can be asked for, and whether its prompts go through its chat template.
    outputs: ClassVar[frozenset[Output]] = frozenset({Output.REPLY, Output.LIKELIHOODS})
    uses_chat_template: ClassVar[bool] = True

    def __init__(self, config: "Config") -> None:
        self.config = config

    @property
    def generates_text(self) -> bool:
        return Output.REPLY in self.outputs

    # The config

    @classmethod
    def config_keys(cls) -> set[str]:
        """The keys of soup.yaml that this task reads and some others do not."""
        return {*cls.shared_keys, *(f"training.{field.name}" for field in fields(cls.options))}

    def validate_config(self) -> None:
        """Raise InputError for settings that this task cannot honour."""
        training = self.config.training
        if training.is_quantized and not self.supports_quantization:
            raise InputError(f"training.quantization is not supported for task: {self.name}. Remove it.")

    def default_hyperparameters(self) -> Hyperparameters:
        lr = self.lora_learning_rate if self.config.training.lora.r else self.full_learning_rate
        return Hyperparameters(lr, self.epochs, _DEFAULT_ACCUMULATION_STEPS)

    # Preparing rows

    @abstractmethod
    def read_rows(self, data: "Dataset", scratch: Path, progress: "Progress", limit: int | None) -> TaskRows:
        """Read a dataset into a memory-mapped table, stopping soon after `limit` rows."""

    def sequence_builder(
        self, rows: "pa.Table", workload: "TrainingWorkload", notes: list[str]
    ) -> SequenceBuilder:
        """The function that turns a chunk of rows into the samples that the trainer gets.

        `rows` are all those of the run. What the task decides from them goes into `workload` and `notes`.
        """
        return lambda chunk: chunk

    @abstractmethod
    def sequence_lengths(self, sequences: "pa.Table") -> "NDArray[np.int64]":
        """The number of tokens in each sample, summed over its sequences."""

    def longest_item(self, sequences: "pa.Table") -> int:
        """The tokens of the longest part of a sample that has to be in one forward pass."""
        return int(self.sequence_lengths(sequences).max())

    @abstractmethod
    def count_trained_tokens(self, rows: "pa.Table", sequences: "pa.Table") -> int:
        """The tokens that count towards the loss in a chunk of rows, from which `sequences` were built."""

    def min_validation_rows(self, workload: "TrainingWorkload") -> int:
        """With fewer held-out rows than this, the run has no validation loss."""
        return 1

    # Batches

    @property
    def min_batch_size(self) -> int:
        """The fewest samples that one forward pass may have."""
        return 1

    def batch_sizes(self, workload: "TrainingWorkload", named_processes: int) -> BatchSizes:
        """They depend on the config and the data, and never on the machine.

        So a batch size per device is multiplied only by processes that the config or a launcher names.
        """
        training = self.config.training
        accumulation_steps = self.config.hyperparameters.gradient_accumulation_steps
        if training.batch_size != "auto":
            effective = training.batch_size * accumulation_steps * named_processes
            return BatchSizes(training.effective_batch_size or effective, training.batch_size)
        batches_per_epoch = _MIN_STEPS_PER_EPOCH * accumulation_steps
        size = next((size for size in _AUTO_BATCH_SIZES if size * batches_per_epoch <= workload.sequences), 1)
        effective = training.effective_batch_size or size * accumulation_steps
        return BatchSizes(effective, effective)

    def steps_per_epoch(self, workload: "TrainingWorkload", plan: "Plan") -> int:
        return math.ceil(workload.sequences / plan.effective_batch_size)

    def prefix_saving(self, samples: "Samples", plan: "Plan") -> float:
        """The share of tokens that need not be computed, as they repeat a prefix in their batch."""
        return 0.0

    # Training. These import torch.

    @abstractmethod
    def inspect_model(self, samples: "Samples") -> "ModelShape":
        """Build the model without its weights, and raise InputError if it could not be trained."""

    @abstractmethod
    def build_learner(self, inputs: "LearnerInputs") -> "Learner":
        """Load the model. This runs only in a training process."""

    # Reporting

    def workload_facts(self, workload: "TrainingWorkload") -> list[str]:
        """What to add to the note that counts the run's rows, such as "90 trained tokens"."""
        return []
