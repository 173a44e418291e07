"""What the training loop needs of a model: its batches, its losses, and how it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from soup_tui.engine.inference.answering import AnswerCallback
from soup_tui.engine.inference.request_types import ModelRequest
from soup_tui.engine.training.batching import Item, Layout
from soup_tui.engine.training.config import Config
from soup_tui.engine.training.plan import Plan, TrainingWorkload
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.base import Losses
from soup_tui.engine.training.trainer.batch_runner import BatchRunner
from soup_tui.engine.training.trainer.distributed import Processes


@dataclass(frozen=True)
class LearnerInputs:
    """What a learner is built from. `checkpoint` is the one that the run will resume from, if any."""

    config: Config
    plan: Plan
    workload: TrainingWorkload
    processes: Processes
    train: Samples
    validation: Samples | None
    checkpoint: Path | None


class Learner(ABC):
    model: torch.nn.Module
    layout: Layout = "padded"

    def __init__(self, inputs: LearnerInputs) -> None:
        self.inputs = inputs
        # What the run's notes should say of how the model was set up or saved.
        self.notes: list[str] = []

    def batches(self, epoch: int) -> Iterator[list[int]]:
        """The training samples of each step of an epoch. They depend on the config alone."""
        config = self.inputs.config
        size = len(self.inputs.train)
        if config.data.is_trained_in_order:
            order = torch.arange(size)
        else:
            order = torch.randperm(
                size, generator=torch.Generator().manual_seed(config.training.seed + epoch)
            )
        return (batch.tolist() for batch in order.split(self.inputs.plan.effective_batch_size))

    def validation_batches(self, size: int) -> list[list[int]]:
        assert self.inputs.validation
        return [batch.tolist() for batch in torch.arange(len(self.inputs.validation)).split(size)]

    @abstractmethod
    def items(self, samples: Samples, batch: Sequence[int]) -> list[Item]: ...

    def prepare(  # noqa: B027 - most have nothing to do
        self,
        runner: BatchRunner,
        batches: Iterable[tuple[Samples, list[int]]],
        folder: Path,
        on_progress: Callable[[str, float], None],
    ) -> None:
        """Do what needs the untrained model. `batches` cover every sample that the run will see."""

    def estimate_kl(self, runner: BatchRunner, samples: Samples, batch: Sequence[int]) -> float:
        """The KL divergence from the base model over a whole batch, for a loss that needs it."""
        return 0.0

    @abstractmethod
    def losses(self, samples: Samples, items: list[Item], kl: float) -> Losses:
        """The losses of one micro-batch."""

    @abstractmethod
    def answer(self, requests: Sequence[ModelRequest], on_answer: AnswerCallback) -> None:
        """Answer an evaluation's requests with the weights as they are now."""

    @abstractmethod
    def enable_gradient_checkpointing(self) -> None: ...

    @abstractmethod
    def save_weights(self, checkpoint: Path) -> None:
        """Write the weights in a form that `load_weights` and `save_model` read. Every process calls this."""

    @abstractmethod
    def load_weights(self, checkpoint: Path) -> None: ...

    @abstractmethod
    def save_model(self, checkpoint: Path, folder: Path) -> None:
        """Save a checkpoint as the run's result. The learner cannot be trained afterwards."""
