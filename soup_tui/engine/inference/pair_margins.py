"""By how much a model prefers the chosen reply of a pair to the rejected one. For a ModelProcess."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.formats.example import Example
from soup_tui.engine.inference.loading import cached_language_model, load_reward_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.prefix_tree import TokenSequence
from soup_tui.engine.inference.reward_model import rewards
from soup_tui.engine.inference.token_loss import batches_of
from soup_tui.engine.masking.settings import masker_for

if TYPE_CHECKING:
    from torch import Tensor

    from soup_tui.engine.inference.sequence_scorer import SequenceScorer

# One number for each pair. It is 0 for a pair that the model's template cannot render.
Margins = Iterator[NDArray[np.float32]]


def likelihood_margins(model_ref: ModelRef, device: str, pairs: list[Example]) -> Margins:
    """The difference in log-probability. Less that of the base model, it is DPO's implicit reward."""
    scorer = cached_language_model(model_ref, device).scorer
    return _margins(model_ref, scorer, lambda batch: scorer.token_scores(batch).sums(), pairs)


def reward_margins(model_ref: ModelRef, device: str, pairs: list[Example]) -> Margins:
    """The difference in a reward model's scores. That of a run reads a pair as it did in training."""
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer

    if model_ref.weights:
        model = load_reward_model(model_ref, device)
        scorer = SequenceScorer(model, model.device)
        yield from _margins(model_ref, scorer, scorer.rewards, pairs)
        return
    for pair in pairs:
        [(chosen, rejected)] = rewards(model_ref.settings.model, [pair], device)
        yield np.array([chosen - rejected], np.float32)


def _margins(
    model_ref: ModelRef,
    scorer: "SequenceScorer",
    score: "Callable[[Sequence[TokenSequence]], Tensor]",
    pairs: list[Example],
) -> Margins:
    import torch

    for encoded in masker_for(model_ref.settings).encode_examples([(pair, []) for pair in pairs]):
        if not encoded.usable:
            yield np.zeros(1, np.float32)
            continue
        sides = [TokenSequence(np.array(side.input_ids), np.array(side.labels)) for side in encoded.sides]
        with torch.inference_mode():
            chosen, rejected = torch.cat([score(batch) for batch in batches_of(scorer, sides)]).tolist()
        yield np.array([chosen - rejected], np.float32)
