"""The active-sample command, which picks the rows that a reward model is least certain about."""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.findings import Issue, Tally
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.output import WriteOptions, check_target, write
from soup_tui.engine.data.output_chunks import at_positions
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.duplicates.row_vectors import RowVectors
from soup_tui.engine.duplicates.signatures import Signer
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.inference.embeddings.embedder import EmbedOptions
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.reward_model import rewards
from soup_tui.engine.selection.kmeans import assign_clusters, fit_centroids, rank_in_cluster
from soup_tui.engine.selection.topics import default_cluster_count
from soup_tui.engine.storage.embedded_lists import embedded_list

# A diverse sample is drawn from a pool of the most uncertain rows that is this many times the budget.
_POOL_FACTOR = 10
_MIN_CLUSTERS = 8
_REWARD_BATCH_SIZE = 16
_EMBEDDING_BATCH_SIZE = 256
# Subtraction leaves noise beyond this, as in 0.19999999999999996.
_DECIMALS = 12
_UNSCORED = Issue("unscored", "left out, as it has neither rm_score nor rm_scores", False)


@dataclass(frozen=True, kw_only=True)
class _SamplingOptions:
    budget: int = option("How many rows to choose.", 100, minimum=1, maximum=100_000)
    output: Path | None = option(
        "Write the chosen rows to this file, most uncertain first.",
        None,
        short="-o",
        role="output",
        purpose="main_output",
    )
    logits: bool = option("The scores are logits, rather than probabilities from 0 to 1.", False)
    reward_model: str | None = option(
        "Score the rows that have no score with this model.", None, aliases=("--model",)
    )
    diverse: bool = option("Spread the budget over clusters of the rows' embeddings.", False)


@dataclass(frozen=True, kw_only=True)
class ActiveSampleOptions(EmbedOptions, WriteOptions, _SamplingOptions):
    def __post_init__(self) -> None:
        has_embedding_options = (
            self.embed_model != EmbedOptions.embed_model or self.device != EmbedOptions.device
        )
        if has_embedding_options and not self.diverse:
            raise InputError(
                f"{option_name('embed_model')} and {option_name('device')} have no effect "
                f"without {option_name('diverse', True)}."
            )


@dataclass(frozen=True, kw_only=True)
class ActiveSampleResult(Result):
    output: str | None
    # The number and the uncertainty of each chosen row.
    chosen: list[tuple[int, float]] = field(repr=False)

    def to_json(self) -> Record:
        return super().to_json() | {
            "chosen": [{"row": row, "uncertainty": value} for row, value in self.chosen]
        }


class _ScoredRow(NamedTuple):
    position: int
    uncertainty: float


def _sigmoid(logit: float) -> float:
    # Unlike exp, tanh cannot overflow.
    return (1 + math.tanh(logit / 2)) / 2


def _binary_uncertainty(probability: float) -> float:
    """Returns 1 for a probability of 0.5, falling to 0 at both ends."""
    return 1 - abs(2 * probability - 1)


def _score_values(row: Row) -> Any:
    """Returns the row's rm_scores, or else its rm_score in a list. In a CSV file, a list is text."""
    scores = lookup(row.record, "rm_scores")
    if not scores:
        return [lookup(row.record, "rm_score")]
    if isinstance(scores, str):
        return embedded_list(scores) or [scores]
    return scores


def _uncertainty(row: Row, *, logits: bool) -> float | None:
    """Computes a row's uncertainty from the scores in it, or returns None if it has none."""
    values = _score_values(row)
    if values in ([None], [""]):
        return None
    try:
        scores = [float(str(value)) for value in values]
    except (TypeError, ValueError):
        raise InputError(
            f"Row {row.number:,} has a score that is not a number. Fix its rm_score or rm_scores."
        ) from None
    if not all(math.isfinite(score) and (logits or 0 <= score <= 1) for score in scores):
        raise InputError(
            f"Row {row.number:,} has a score outside 0 to 1. "
            f"If the scores are logits, pass {option_name('logits', True)}."
        )
    probabilities = list(map(_sigmoid, scores)) if logits else scores
    if len(probabilities) == 1:
        return _binary_uncertainty(probabilities[0])
    return max(probabilities) - min(probabilities)


def _read_uncertainties(logits: bool, batch: Batch) -> list[tuple[int, int, float | None]]:
    return [(row.position, row.number, _uncertainty(row, logits=logits)) for row in batch]


def _score_with_model(
    data: Dataset, model: str, process: ModelProcess, positions: list[int], progress: Progress
) -> Iterator[_ScoredRow]:
    rows = (row for row in map(data.row_at, positions) if row.example and row.usable)
    while batch := list(islice(rows, _REWARD_BATCH_SIZE)):
        progress.update("scoring", batch[0].position, len(data.index))
        outputs = process.run(rewards, model, [row.example for row in batch if row.example])
        for row, logits in zip(batch, outputs, strict=True):
            # A preference pair has two logits, and their margin counts.
            margin = logits[0] - sum(logits[1:])
            yield _ScoredRow(row.position, _binary_uncertainty(_sigmoid(margin)))


def _top(rows: list[_ScoredRow], limit: int) -> list[_ScoredRow]:
    return sorted(rows, key=lambda row: -row.uncertainty)[:limit]


def _most_uncertain(
    data: Dataset, options: ActiveSampleOptions, limit: int, progress: Progress
) -> tuple[list[_ScoredRow], Tally]:
    """Saves each row's uncertainty. Returns the most uncertain rows, and a tally of the unscored ones."""
    best: list[_ScoredRow] = []
    tally = Tally()
    positions = array("q")
    uncertainties = array("d")
    with ModelProcess() as process:
        for rows in data.map(partial(_read_uncertainties, options.logits), "reading scores", progress):
            scored = {position: value for position, _, value in rows if value is not None}
            if options.reward_model:
                unscored = [position for position, _, value in rows if value is None]
                scored.update(_score_with_model(data, options.reward_model, process, unscored, progress))
            for position, number, _ in rows:
                tally.add(number, () if position in scored else [_UNSCORED])
            positions.extend(scored)
            uncertainties.extend(scored.values())
            best += map(_ScoredRow._make, scored.items())
            # Trimming only now and then bounds both the memory and the time spent sorting.
            if len(best) > 2 * limit:
                best = _top(best, limit)
    if positions:
        save_column(data, "uncertainty", positions, np.round(uncertainties, _DECIMALS))
    return _top(best, limit), tally


def _diversify(data: Dataset, pool: list[_ScoredRow], options: ActiveSampleOptions) -> list[_ScoredRow]:
    """Clusters the pool, and takes the most uncertain row of each cluster, then the second, and so on."""
    sides = []
    for row in pool:
        texts = Signer().texts_of(data.row_at(row.position))
        sides.append(texts.sides if texts else ("",))
    with RowVectors(data, options) as encoder:
        starts = range(0, len(sides), _EMBEDDING_BATCH_SIZE)
        vectors = np.concatenate(
            [encoder.embed(sides[start : start + _EMBEDDING_BATCH_SIZE]) for start in starts]
        )
    clusters = min(options.budget, max(default_cluster_count(len(pool)), _MIN_CLUSTERS))
    labels = assign_clusters(vectors, fit_centroids(vectors, clusters, seed=0))
    chosen = np.argsort(rank_in_cluster(labels), kind="stable")[: options.budget]
    return [pool[index] for index in np.sort(chosen)]


@Operation
def active_sample(data: Dataset, options: ActiveSampleOptions, progress: Progress) -> ActiveSampleResult:
    """A single rm_score is most uncertain at 0.5. The uncertainty of several rm_scores is their range. It is
    saved as the column uncertainty.
    """
    if options.output:
        check_target(data, options.output, options)
    if options.reward_model:
        require_extra("train", "A reward model", "torch")
    pool_size = options.budget * _POOL_FACTOR if options.diverse else options.budget
    chosen, tally = _most_uncertain(data, options, pool_size, progress)
    if not chosen:
        raise InputError(
            f"No row of {data.name} has an rm_score or rm_scores. "
            f"Name a model to score them with {option_name('reward_model')}."
        )
    if options.diverse:
        chosen = _diversify(data, chosen, options)

    written = None
    if options.output:
        positions = [row.position for row in chosen]
        written = write(data, {options.output: at_positions(data, positions, progress)}, options)
    summary = (
        f"Chose {count(len(chosen), 'row')}, "
        f"with uncertainty from {chosen[0].uncertainty:.2f} to {chosen[-1].uncertainty:.2f}. "
    )
    summary += written.summary if written else f"To write them to a file, pass {option_name('output')}."
    return ActiveSampleResult(
        rows=tally.rows,
        summary=summary,
        findings=[*tally.findings(), *(written.findings if written else ())],
        passed=not written or written.passed,
        output=written.output if written else None,
        chosen=[(data.index.number(row.position), row.uncertainty) for row in chosen],
    )
