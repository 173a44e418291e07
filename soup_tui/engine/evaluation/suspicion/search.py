"""Ranks a dataset's rows with the user's models, and keeps the ranking until anything in it changes."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import polars as pl

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.files import cache_folder
from soup_tui.engine.core.progress import Progress, Status
from soup_tui.engine.core.staging import staged
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.duplicates.row_vectors import BY_WORDS
from soup_tui.engine.evaluation.suspicion.models import Models
from soup_tui.engine.evaluation.suspicion.recorded_losses import RunLosses
from soup_tui.engine.inference.cached_outputs import CachedOutputs
from soup_tui.engine.inference.embeddings.embedder import Embedder, EmbedOptions
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.model_version import model_version
from soup_tui.engine.selection.suspects.features import Encoders
from soup_tui.engine.selection.suspects.label_columns import LabelColumn
from soup_tui.engine.selection.suspects.ranking import Checked, Ranked, Ranker
from soup_tui.engine.storage.origins import fingerprint

# Raise this when the same rows and models would be ranked differently.
_VERSION = 2


def rank_rows(
    data: Dataset, models: Models, label_column: LabelColumn | None, options: EmbedOptions, progress: Progress
) -> Ranked:
    """The dataset's latest ranking if it still holds, and otherwise a new one."""
    path = cache_folder() / "suspects" / f"{data.index.stamp}.parquet"
    reading = (data.decisions_digest(), data.format and data.format.name, data.reader.mapping, label_column)

    def key() -> str:
        embedding = options.embed_model != BY_WORDS and model_version(options.embed_model)
        return fingerprint(_VERSION, reading, models.version, embedding)

    if saved := _read_ranking(path, key()):
        return saved
    ranked = _rank(data, models, label_column, options, progress)
    with staged(path) as file:
        # The key is worked out again, because a model's version is unknown until it has been downloaded.
        ranked.table.write_parquet(file, metadata={"key": key(), "checked": json.dumps(ranked.checked)})
    return ranked


def _read_ranking(path: Path, key: str) -> Ranked | None:
    try:
        metadata = pl.read_parquet_metadata(path)
        if metadata.get("key") != key:
            return None
        checked = {name: Checked(*values) for name, values in json.loads(metadata["checked"]).items()}
        return Ranked(pl.read_parquet(path, glob=False), checked)
    except (OSError, pl.exceptions.PolarsError):
        return None


def _rank(
    data: Dataset, models: Models, label_column: LabelColumn | None, options: EmbedOptions, progress: Progress
) -> Ranked:
    losses = RunLosses(models.run) if models.run else None
    if losses and not any(map(losses.evidence, data.rows(progress))):
        raise InputError(
            f"{losses.run_name} recorded no loss for any row of {data.name}. "
            "Name the data that it trained on, or name a model and no run."
        )
    blocks = _BlockProgress(progress)
    with ExitStack() as stack:
        process = stack.enter_context(ModelProcess())
        embedder = None if options.embed_model == BY_WORDS else stack.enter_context(Embedder(options))
        reader = None
        if models.language_model:
            reader = CachedOutputs(models.language_model, options.device, process)
        ranker = Ranker(
            data,
            Encoders(embedder, reader, blocks.progress),
            label_column,
            models.reward(options.device, process, blocks.progress),
            losses.evidence if losses else None,
        )
        return ranker.rank(blocks.start)


class _BlockProgress:
    """Names the block in each stage, as every block goes through all the stages."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer
        self._prefix = ""
        self.progress = replace(outer, on_status=self._report)

    def start(self, block: int, blocks: int) -> None:
        self._prefix = f"part {block:,} of {blocks:,}: " if blocks > 1 else ""

    def _report(self, status: Status) -> None:
        self._outer.update(self._prefix + status.stage, status.fraction, 1)
