"""Answers an evaluation's requests with a model that is loaded, whether for inference or for training."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from soup_tui.engine.inference.generation import Completion, GenerationRequest, context_length_of, generate
from soup_tui.engine.inference.prefix_tree import TokenSequence, prefix_order, trained_positions
from soup_tui.engine.inference.request_types import (
    Answer,
    GeneratedTokens,
    LikelihoodRequest,
    ModelRequest,
    RankingRequest,
    ReplyRequest,
    RewardRequest,
)
from soup_tui.engine.inference.sequence_scorer import SequenceScorer
from soup_tui.engine.inference.token_loss import batches_of

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

# Called with a request's index and its answer, as soon as that is known.
AnswerCallback = Callable[[int, Answer], None]


def answer_requests(
    scorer: SequenceScorer, requests: Sequence[ModelRequest], on_answer: AnswerCallback
) -> None:
    """Answer with a language model or a reward model."""
    unanswered = dict(enumerate(requests))

    def answer(index: int, value: Answer) -> None:
        del unanswered[index]
        on_answer(index, value)

    _generate(scorer, requests, answer)
    for request_type, score in (
        (LikelihoodRequest, lambda batch: scorer.token_scores(batch).sums()),
        (RewardRequest, scorer.rewards),
    ):
        sequences = {
            index: each.sequence for index, each in unanswered.items() if isinstance(each, request_type)
        }
        _score(scorer, score, sequences, answer)


def _generate(scorer: SequenceScorer, requests: Sequence[ModelRequest], on_answer: AnswerCallback) -> None:
    """Generate the replies, and score the sequences that share their prompts, which are computed once."""
    continuations_by_prompt = _continuations_by_prompt(requests)
    greedy = []
    # For each greedy request: the index of its reply, and the continuations that it scores.
    served = []
    for index, request in enumerate(requests):
        if isinstance(request, ReplyRequest):
            continuations = continuations_by_prompt.pop(tuple(request.prompt_ids), {})
            served.append((index, continuations))
            greedy.append(
                GenerationRequest(
                    request.prompt_ids,
                    request.max_tokens,
                    extra_stop_ids=request.stop_ids,
                    continuations=tuple(continuations.values()),
                )
            )

    def finish(position: int, completion: Completion) -> None:
        index, continuations = served[position]
        stopped = completion.stop_id is not None
        had_room = stopped or bool(completion.token_ids)
        on_answer(index, GeneratedTokens(completion.token_ids, stopped) if had_room else None)
        scored = zip(continuations.items(), completion.continuation_log_probs, strict=False)
        for (scored_index, tokens), log_probs in scored:
            on_answer(scored_index, sum(log_probs) if len(log_probs) == len(tokens) else None)

    if greedy:
        generate(scorer.model, greedy, None, on_completion=finish)


def _continuations_by_prompt(requests: Sequence[ModelRequest]) -> dict[tuple[int, ...], dict[int, list[int]]]:
    """The trained tokens of each sequence that has them in one piece, by its prompt and its index."""
    continuations = defaultdict[tuple[int, ...], dict[int, list[int]]](dict)
    for index, request in enumerate(requests):
        if isinstance(request, LikelihoodRequest):
            input_ids, labels = request.sequence
            trained = trained_positions(labels)
            if trained[-1] - trained[0] + 1 == len(trained):
                continuations[tuple(input_ids[: trained[0]].tolist())][index] = input_ids[trained].tolist()
    return continuations


def _score(
    scorer: SequenceScorer,
    score: Callable[[list[TokenSequence]], torch.Tensor],
    sequences: dict[int, TokenSequence],
    on_answer: AnswerCallback,
) -> None:
    context_length = context_length_of(scorer.model)
    fitting = []
    for index, sequence in sequences.items():
        if len(sequence.input_ids) <= context_length:
            fitting.append(index)
        else:
            on_answer(index, None)
    in_order = [fitting[place] for place in prefix_order([sequences[index].input_ids for index in fitting])]
    indexes = iter(in_order)
    for batch in batches_of(scorer, (sequences[index] for index in in_order)):
        with torch.no_grad():
            values = score(batch).tolist()
        for value in values:
            on_answer(next(indexes), value)


def rank_passages(model: "SentenceTransformer", request: RankingRequest) -> list[list[int]]:
    """Rank by cosine similarity. A tie counts against the positive, so a collapsed model ranks it last."""
    model.max_seq_length = min(model.max_seq_length, request.max_length or model.max_seq_length)
    queries, passages = (
        model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        for texts in (request.queries, request.passages)
    )
    all_ranks = []
    for query, positives, ignored in zip(queries, request.positives, request.ignored, strict=True):
        similarities = passages @ query
        rivals = np.delete(similarities, [*positives, *ignored])
        best_first = np.sort(similarities[positives])[::-1]
        all_ranks.append([place + int((rivals >= own).sum()) for place, own in enumerate(best_first, 1)])
    return all_ranks
