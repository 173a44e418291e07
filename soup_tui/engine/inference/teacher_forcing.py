"""A saved model's greedy replies, and its view of each token of someone else's. For a ModelProcess."""

from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.core.progress import Progress
from soup_tui.engine.inference.loading import cached_language_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.request_types import GeneratedTokens, ReplyRequest


class NextToken(NamedTuple):
    """A model's prediction at one position of a reply.

    The figures are log-probabilities: of the `best` token, of the second best, of the reply's own token and
    of the likeliest stop token. After the reply's last token, its own is that stop token.
    """

    best: int
    best_log_prob: float
    second_log_prob: float
    own_log_prob: float
    stop_log_prob: float


def greedy_replies(
    model_ref: ModelRef, device: str, requests: Sequence[ReplyRequest], progress: Progress
) -> list[GeneratedTokens]:
    progress.update(f"loading {model_ref.name}", 0, 1)

    from soup_tui.engine.inference.generation import GenerationRequest, generate

    model = cached_language_model(model_ref, device).model
    longest = max(request.max_tokens for request in requests)
    greedy = [
        GenerationRequest(each.prompt_ids, each.max_tokens, extra_stop_ids=each.stop_ids) for each in requests
    ]
    completions = generate(
        model,
        greedy,
        None,
        lambda _, tokens: progress.update(f"running {model_ref.name}", len(tokens), longest),
    )
    return [GeneratedTokens(each.token_ids, each.stop_id is not None) for each in completions]


def next_tokens(
    model_ref: ModelRef,
    device: str,
    prompts_and_replies: Sequence[tuple[list[int], list[int]]],
    stop_ids: Sequence[int],
    progress: Progress,
) -> list[list[NextToken]]:
    """For each reply, the prediction before each of its tokens, and one more after the last."""
    import torch

    from soup_tui.engine.inference.sequence_scorer import logits_at

    model = cached_language_model(model_ref, device).model
    predictions: list[list[NextToken]] = []
    for prompt, reply in prompts_and_replies:
        progress.update(f"scoring with {model_ref.name}", len(predictions), len(prompts_and_replies))
        input_ids = torch.tensor([prompt + reply], device=model.device)
        positions = torch.arange(len(prompt) - 1, input_ids.shape[1], device=model.device)
        with torch.no_grad():
            log_probs = logits_at(model, {"input_ids": input_ids}, positions).float().log_softmax(1).cpu()
        top, top_ids = log_probs.topk(2)
        stop = log_probs[:, list(stop_ids)].amax(1) if stop_ids else log_probs.amin(1)
        own = torch.cat([log_probs[range(len(reply)), reply], stop[-1:]])
        columns = (top_ids[:, 0], top[:, 0], top[:, 1], own, stop)
        predictions.append(list(map(NextToken, *(column.tolist() for column in columns))))
    return predictions
