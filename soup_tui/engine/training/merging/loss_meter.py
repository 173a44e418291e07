"""Measures how much of a run's gain over its base survives in the weights that were written."""

from dataclasses import dataclass

import torch
from torch import Tensor

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.sequence_scorer import SequenceScorer
from soup_tui.engine.training.batching import Item
from soup_tui.engine.training.merging.lazy_model import lazy_model
from soup_tui.engine.training.merging.measured_rows import batches_to_measure
from soup_tui.engine.training.merging.skeleton import Skeleton
from soup_tui.engine.training.merging.tensors import Tensors
from soup_tui.engine.training.rows.samples import Samples
from soup_tui.engine.training.tasks.base import SequenceScores
from soup_tui.engine.training.tasks.token_task import TokenTask

# A saved model is to keep 98% of its gain. The margin is for measuring that on a few rows.
MIN_KEPT_GAIN = 0.99
# Keeping less than this, on at least so many rows, needs no further measuring.
_CLEARLY_TOO_LITTLE = 0.9
_MIN_ROWS_TO_REJECT = 8


@dataclass(frozen=True)
class Comparison:
    """Mean losses on the same `rows`, in the first `batches`.

    `rounding_error` is the mean distance between a row's merged and tuned loss, in either direction.
    """

    batches: int
    rows: int
    base_loss: float
    tuned_loss: float
    merged_loss: float
    rounding_error: float

    @property
    def kept_gain(self) -> float:
        """If training raised the loss on these rows, it is the part of that change which is kept."""
        gain = self.base_loss - self.tuned_loss
        kept = (self.base_loss - self.merged_loss) / gain if gain else 1.0
        return max(0.0, min(kept, 1.0))

    @property
    def surely_keeps_gain(self) -> bool:
        """Whether enough would be kept even if rounding had harmed every row that it changed."""
        return self.rounding_error <= (1 - MIN_KEPT_GAIN) * abs(self.base_loss - self.tuned_loss)

    @property
    def surely_loses_gain(self) -> bool:
        return self.rows >= _MIN_ROWS_TO_REJECT and self.kept_gain < _CLEARLY_TOO_LITTLE


class LossMeter:
    """Computes the run's own loss, in fp32. It scores each set of weights on each batch only once."""

    def __init__(
        self,
        task: TokenTask,
        samples: Samples,
        skeleton: Skeleton,
        base: Tensors,
        device: torch.device,
        progress: Progress,
    ) -> None:
        self._task = task
        self._skeleton = skeleton
        self._base = base
        self._device = device
        self._progress = progress
        vocabulary = len(skeleton.model.get_input_embeddings().weight)
        self._batches = batches_to_measure(task, samples, vocabulary, device)
        self._scores: dict[tuple[Tensors, int], SequenceScores] = {}

    def compare(self, tuned: Tensors, merged: Tensors) -> Comparison:
        """Measure batch after batch, until they run out or it is clear whether the gain is kept."""
        for batches in range(1, len(self._batches) + 1):
            items = self._items(batches)
            base_losses, tuned_losses, merged_losses = (
                self._row_losses(weights, batches) for weights in (self._base, tuned, merged)
            )
            comparison = Comparison(
                batches=batches,
                rows=len({(row.dataset, row.row) for item in items for row in item.rows}),
                base_loss=_mean(base_losses, items),
                tuned_loss=_mean(tuned_losses, items),
                merged_loss=_mean(merged_losses, items),
                rounding_error=_mean((merged_losses - tuned_losses).abs(), items),
            )
            if comparison.surely_keeps_gain or comparison.surely_loses_gain:
                break
        return comparison

    def loss(self, weights: Tensors, batches: int, reference: Tensors) -> float:
        """The loss on the first batches. A preference loss compares the weights with `reference`."""
        return _mean(self._row_losses(weights, batches, reference), self._items(batches))

    def _items(self, batches: int) -> list[Item]:
        return [item for batch in self._batches[:batches] for item in batch]

    def _row_losses(self, weights: Tensors, batches: int, reference: Tensors | None = None) -> Tensor:
        losses = []
        for index, items in enumerate(self._batches[:batches]):
            scores = self._score(weights, index)
            if self._task.has_reference_model:
                scores = scores._replace(reference=self._score(reference or self._base, index).values)
            losses.append(self._task.losses(scores, items, 0.0).values)
        return torch.cat(losses).cpu().double()

    def _score(self, weights: Tensors, index: int) -> SequenceScores:
        if (weights, index) not in self._scores:
            model = lazy_model(self._skeleton, weights, self._device)
            for module in model.modules():
                module.register_forward_pre_hook(lambda *_: self._report_progress(index))
            # The trial for prefix trees needs gradients, which would keep every weight in memory.
            scorer = SequenceScorer(model, self._device, is_padding_free=False)
            with torch.no_grad():
                self._scores[weights, index] = self._task.score(scorer, self._batches[index])
        return self._scores[weights, index]

    def _report_progress(self, batch_index: int) -> None:
        self._progress.update("measuring the loss", batch_index, len(self._batches))


def _mean(losses: Tensor, items: list[Item]) -> float:
    weights = losses.new_tensor([row.weight for item in items for row in item.rows])
    return float(losses @ weights / weights.sum())
