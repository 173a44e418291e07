"""Kahneman-Tversky optimization: learns from single replies that are labelled desirable or not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from soup_tui.engine.core.options import option
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.training.tasks.base import Losses, SequenceScores, TaskOptions
from soup_tui.engine.training.tasks.token_task import TokenTask

if TYPE_CHECKING:
    from soup_tui.engine.inference.prefix_tree import TokenSequence
    from soup_tui.engine.training.batching import Item
    from soup_tui.engine.training.rows.samples import Samples

# A row's mismatched replies come from the row this share of the file further on. The next row often has the
# same prompt, and so does the one half a file away, if the desirable replies are listed first.
_MISMATCH_DISTANCE = 0.382


@dataclass(frozen=True, kw_only=True)
class KtoOptions(TaskOptions):
    kto_beta: float = option("KTO's beta. A higher one keeps closer to the base model.", 0.1, minimum=0.0001)


class KtoTask(TokenTask):
    """A pair counts as a desirable reply and an undesirable one. A batch's loss is the mean over replies."""

    name = "kto"
    kinds = (Kind.LABELLED, Kind.PREFERENCE)
    options = KtoOptions
    lora_learning_rate = 5e-5
    full_learning_rate = 1e-6
    epochs = 1
    has_reference_model = True

    def items(self, samples: "Samples", index: int) -> list["Item"]:
        from soup_tui.engine.training.rows.samples import item_of_sides

        item = item_of_sides(samples, index)
        desirable = (True, False) if len(item.sequences) == 2 else (samples[index]["desirable"],)
        rows = tuple(row._replace(weight=len(desirable)) for row in item.rows)
        return [replace(item, rows=rows, desirable=desirable)]

    def mismatched_items(self, samples: "Samples", index: int) -> list["Item"]:
        """The row's prompt with another row's replies.

        That is always the same row, so that the base model need only score them once.
        """
        from soup_tui.engine.training.rows.samples import item_of_sides, sides_of

        item = item_of_sides(samples, index)
        distance = max(round(len(samples) * _MISMATCH_DISTANCE), 1)
        others = sides_of(samples[(index + distance) % len(samples)])
        longest = self.config.data.max_length
        sequences = tuple(
            _with_reply_of(other, own, longest) for own, other in zip(item.sequences, others, strict=False)
        )
        lengths = tuple(len(sequence.input_ids) for sequence in sequences)
        return [replace(item, sequences=sequences, lengths=lengths, first_slot=len(item.sequences))]

    def losses(self, scores: SequenceScores, items: Sequence["Item"], kl: float) -> Losses:
        import torch

        beta = self.config.training.kto_beta
        signs = scores.values.new_tensor(
            [1 if desirable else -1 for item in items for desirable in item.desirable]
        )
        reply_losses = 1 - (signs * beta * (scores.log_ratios - kl)).sigmoid()
        sides = [len(item.sequences) for item in items]
        losses = torch.stack([own.mean() for own in reply_losses.split(sides)])
        margins = torch.stack([own.sum() for own in (signs * beta * scores.log_ratios).split(sides)])
        return Losses(losses, margins)


def _with_reply_of(other: "TokenSequence", own: "TokenSequence", longest: int | None) -> "TokenSequence":
    import numpy as np

    from soup_tui.engine.inference.prefix_tree import TokenSequence, trained_positions

    own_start = trained_positions(own.labels)[0]
    other_start = trained_positions(other.labels)[0]
    columns = zip(own, other, strict=True)
    return TokenSequence(
        *(np.concatenate([prompt[:own_start], reply[other_start:]])[:longest] for prompt, reply in columns)
    )
