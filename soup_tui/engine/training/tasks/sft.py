"""Supervised fine-tuning: next-token prediction on the tokens that the mask trains."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.training.tasks.base import Losses, SequenceBuilder, SequenceScores, TaskRows
from soup_tui.engine.training.tasks.token_task import TokenTask

if TYPE_CHECKING:
    import pyarrow as pa

    from soup_tui.engine.core.progress import Progress
    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.training.batching import Item
    from soup_tui.engine.training.plan import TrainingWorkload
    from soup_tui.engine.training.rows.samples import Samples


class SftTask(TokenTask):
    """A batch's loss is the mean over its trained tokens."""

    name = "sft"
    kinds: ClassVar[tuple[Kind, ...]] = (
        Kind.CHAT,
        Kind.COMPLETION,
        Kind.SEGMENTS,
        Kind.PRE_TOKENIZED,
        Kind.TEXT,
    )
    shared_keys = (*TokenTask.shared_keys, "training.packing")
    lora_learning_rate = 2e-4
    full_learning_rate = 2e-5
    epochs: ClassVar[float] = 2
    can_train_on_prompts = True
    uses_base_dropout = True

    def read_rows(self, data: "Dataset", scratch: Path, progress: "Progress", limit: int | None) -> TaskRows:
        from soup_tui.engine.training.rows.sequences import join_sequences_of_rows

        rows = super().read_rows(data, scratch, progress, limit)
        # A conversation's sequences are trained in one step, where they share their history.
        if self.config.data.sequence_per_reply:
            return rows._replace(table=join_sequences_of_rows(rows.table))
        return rows

    def sequence_builder(
        self, rows: "pa.Table", workload: "TrainingWorkload", notes: list[str]
    ) -> SequenceBuilder:
        from soup_tui.engine.training.rows.sequences import pack

        if not self.config.training.packing:
            return super().sequence_builder(rows, workload, notes)
        if not self.config.data.max_length:
            raise InputError("training.packing needs a length to fill. Set data.max_length.")
        return partial(pack, max_length=self.config.data.max_length)

    def longest_item(self, sequences: "pa.Table") -> int:
        from soup_tui.engine.training.rows.sequences import longest_sequence

        return longest_sequence(sequences)

    def items(self, samples: "Samples", index: int) -> list["Item"]:
        from soup_tui.engine.inference.prefix_tree import trained_positions
        from soup_tui.engine.training.batching import Item, WeightedRow
        from soup_tui.engine.training.rows.samples import joined_sequences

        return [
            Item(
                samples=(index,),
                rows=(WeightedRow(dataset, row, len(trained_positions(sequence.labels))),),
                lengths=(len(sequence.input_ids),),
                sequences=(sequence,),
            )
            for dataset, row, sequence in joined_sequences(samples[index])
        ]

    def losses(self, scores: SequenceScores, items: Sequence["Item"], kl: float) -> Losses:
        return Losses(-scores.mean_log_probs)
