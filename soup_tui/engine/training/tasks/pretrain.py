"""Continued pretraining: next-token prediction on every token of plain text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.training.tasks.base import SequenceBuilder
from soup_tui.engine.training.tasks.sft import SftTask

if TYPE_CHECKING:
    import pyarrow as pa

    from soup_tui.engine.training.plan import TrainingWorkload


class PretrainTask(SftTask):
    """A long document is masked whole and then split, so that none of it is truncated."""

    name = "pretrain"
    kinds = (Kind.TEXT, Kind.PRE_TOKENIZED)
    mask_overrides: ClassVar[Mapping[str, object]] = {"max_length": None, "train_on_responses_only": False}
    epochs = 1
    uses_chat_template = False

    def validate_config(self) -> None:
        super().validate_config()
        if self.config.data.drop_long_rows:
            raise InputError(
                "task: pretrain splits a long document, so data.drop_long_rows has no effect. Remove it."
            )

    def sequence_builder(
        self, rows: "pa.Table", workload: "TrainingWorkload", notes: list[str]
    ) -> SequenceBuilder:
        from soup_tui.engine.training.rows.sequences import split_long_rows

        build = super().sequence_builder(rows, workload, notes)
        max_length = self.config.data.max_length
        if not max_length:
            return build
        return lambda chunk: build(split_long_rows(chunk, max_length))
