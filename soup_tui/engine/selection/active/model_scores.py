"""Scores rows with a model: a reward model's probability, a run's margin on pairs, or a loss."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.errors import InputError, require_extra
from soup_tui.engine.core.options import build
from soup_tui.engine.core.plugins import lookup
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.columns import name_in_queries, save_column
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.inference.loading import AUTO_DEVICE
from soup_tui.engine.inference.model_process import ModelProcess
from soup_tui.engine.inference.reward_model import rewards
from soup_tui.engine.selection.active.scores import Scores, sigmoid

# Only the packages above this one can read a run's folder.
_FIND_MODELS = "evaluation.suspicion.models:find_models"
_REWARD_BATCH_SIZE = 16
_MARGIN_BATCH_SIZE = 256


def add_rewards(data: Dataset, scores: Scores, model: str, progress: Progress, *, logits: bool) -> None:
    """Have a reward model score the rows that have no score, as `logits` or else as probabilities."""
    require_extra("train", "A reward model", "torch")
    rows = map(data.row_at, scores.unscored)
    scored = set()
    with ModelProcess() as process:
        for positions, examples in _usable_batches(rows, _REWARD_BATCH_SIZE):
            progress.update("scoring", positions[0], len(data.index))
            # A preference pair has two logits, and their margin counts.
            margins = np.array([each[0] - sum(each[1:]) for each in process.run(rewards, model, examples)])
            for position, score in zip(positions, margins if logits else sigmoid(margins), strict=True):
                scores.add(position, [score])
            scored.update(positions)
    scores.unscored = [position for position in scores.unscored if position not in scored]


def save_run_scores(data: Dataset, name: str, progress: Progress) -> str:
    """Save the margins that a run or a model gives pairs, or else its losses. Return the column's name."""
    has_pairs = data.require_format().kind is Kind.PREFERENCE
    models = lookup(_FIND_MODELS)(name, None)
    if has_pairs and (models.reward_model or models.policy):
        positions: list[int] = []
        margins: list[float] = []
        pairs = (row for row in data.rows() if row.example and row.example.kind is Kind.PREFERENCE)
        with ModelProcess() as process:
            margins_of = models.reward(AUTO_DEVICE, process, Progress(is_cancelled=progress.is_cancelled))
            for batch, examples in _usable_batches(pairs, _MARGIN_BATCH_SIZE):
                progress.update("scoring", batch[0], len(data.index))
                positions += batch
                margins += margins_of(examples).tolist()
        # A margin of exactly 0 stands for a pair that the model's template cannot render.
        column = save_column(data, "margin", positions, [margin or None for margin in margins])
    elif models.reward_model:
        raise InputError(
            f"{name} is a reward model, and {data.name} has no pairs to give a margin. "
            f"To score single replies, name it with {option_name('reward_model')}."
        )
    else:
        loss = load_operation("loss")
        options: object = build(loss.options, {"run" if models.run else "model": name, "top": 0})
        column = loss.run(data, options, progress).column
    return name_in_queries(data, column)


def _usable_batches(rows: Iterable[Row], size: int) -> Iterator[tuple[list[int], list[Example]]]:
    usable = ((row.position, row.example) for row in rows if row.example and row.usable)
    while batch := list(islice(usable, size)):
        yield [position for position, _ in batch], [example for _, example in batch]
