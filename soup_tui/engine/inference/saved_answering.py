"""Loads a saved model and answers an evaluation's requests with it. For a ModelProcess."""

from collections.abc import Sequence

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.loading import cached_embedding_model, cached_language_model, load_reward_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.request_types import Answer, ModelRequest, RankingRequest, RewardRequest


def answer_with_saved_model(
    model_ref: ModelRef, device: str, requests: Sequence[ModelRequest], progress: Progress
) -> None:
    """Report each request's index and answer through `progress.partial`. All are for one kind of model."""
    progress.update(f"loading {model_ref.name}", 0, 1)

    from soup_tui.engine.inference.answering import answer_requests, rank_passages
    from soup_tui.engine.inference.sequence_scorer import SequenceScorer

    answered = 0

    def report(index: int, answer: Answer) -> None:
        nonlocal answered
        answered += 1
        progress.partial((index, answer))
        progress.update(f"running {model_ref.name}", answered, len(requests))

    first = requests[0]
    if isinstance(first, RankingRequest):
        model = cached_embedding_model(str(model_ref.weights or model_ref.settings.model), device)
        report(0, rank_passages(model, first))
        return
    if isinstance(first, RewardRequest):
        model = load_reward_model(model_ref, device)
        scorer = SequenceScorer(model, model.device)
    else:
        scorer = cached_language_model(model_ref, device).scorer
    progress.update(f"running {model_ref.name}", 0, 1)
    answer_requests(scorer, requests, report)
