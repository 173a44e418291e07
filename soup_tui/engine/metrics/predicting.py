"""Gets a local model's predictions for test cases, wherever that model is run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from soup_tui.engine.core.findings import Issue, RowError
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.prefix_tree import trained_positions
from soup_tui.engine.inference.reply_reading import read_reply
from soup_tui.engine.inference.request_types import (
    Answer,
    GeneratedTokens,
    LikelihoodRequest,
    ModelRequest,
    RankingRequest,
    ReplyRequest,
    RewardRequest,
)
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.masking.tokenizer import without_surrogates
from soup_tui.engine.metrics.case import Case, Likelihood, Output, Prediction
from soup_tui.engine.metrics.case_encoding import EncodedCase, encode_case

# Returns the answers to these requests, in their order.
Answerer = Callable[[Sequence[ModelRequest]], list[Answer]]

# Even for one-word references, a base model needs room to reason, or it would lose for being cut off.
_MIN_REPLY_TOKENS = 256
_SPARE_REPLY_TOKENS = 512
# Enough of a prompt to show whether it opened a think block or a channel.
_PROMPT_TAIL_TOKENS = 16
# A scored pair below this is no match, so its passage is only a distractor.
_MIN_POSITIVE_SCORE = 0.5
_TOO_LONG = Issue("too_long", "its prompt does not fit the model's context")


class Predictor:
    """Asks any model that has these mask settings about these cases, which are encoded only once.

    `issues` says, by a case's index, why the template cannot render it.
    """

    def __init__(self, settings: MaskSettings, cases: Sequence[Case]) -> None:
        self._settings = settings
        self._cases = cases
        self._encoded: dict[int, EncodedCase] = {}
        self.issues: dict[int, Issue] = {}
        for index, case in enumerate(cases):
            if case.example.kind is not Kind.EMBEDDING:
                self._encode(index, case)

    def _encode(self, index: int, case: Case) -> None:
        try:
            self._encoded[index] = encode_case(self._settings, case)
        except RowError as error:
            self.issues[index] = error.issue
            # A template that has no way to write the reference, such as a tool call, can still be asked.
            with suppress(RowError):
                self._encoded[index] = encode_case(self._settings, case, with_reference=False)

    def default_max_tokens(self) -> int:
        """A limit that a reply of the references' kind stays well within."""
        longest = max((case.reference_tokens for case in self._encoded.values()), default=0)
        if not longest:
            return _SPARE_REPLY_TOKENS
        return max(min(2 * longest, longest + _SPARE_REPLY_TOKENS), _MIN_REPLY_TOKENS)

    def predict(self, answerer: Answerer, outputs: Collection[Output], max_tokens: int) -> list[Prediction]:
        if Output.RANKS in outputs:
            [ranks] = answerer([_ranking_request(self._cases, self._settings.max_length)])
            return [Prediction(ranks=tuple(own)) for own in ranks]
        requests = {index: _requests(case, outputs, max_tokens) for index, case in self._encoded.items()}
        answers = iter(answerer([request for own in requests.values() for request in own]))
        predictions = [Prediction()] * len(self._cases)
        for index, own in requests.items():
            predictions[index] = self._prediction(index, [(request, next(answers)) for request in own])
        return predictions

    def all_issues(self, predictions: Sequence[Prediction], outputs: Collection[Output]) -> dict[int, Issue]:
        """`issues`, and the cases that a model was asked about and had no room for."""
        asked = (index for index, case in self._encoded.items() if _requests(case, outputs, max_tokens=0))
        return self.issues | {index: _TOO_LONG for index in asked if predictions[index] == Prediction()}

    def _prediction(self, index: int, answers: list[tuple[ModelRequest, Answer]]) -> Prediction:
        if any(answer is None for _, answer in answers):
            return Prediction()
        reply = None
        likelihoods = []
        rewards = []
        for request, answer in answers:
            if isinstance(request, ReplyRequest):
                reply = self._read(index, GeneratedTokens(*answer))
            elif isinstance(request, LikelihoodRequest):
                likelihoods.append(Likelihood(answer, len(trained_positions(request.sequence.labels))))
            else:
                rewards.append(answer)
        return Prediction(reply=reply, likelihoods=tuple(likelihoods), rewards=tuple(rewards))

    def _read(self, index: int, generated: GeneratedTokens) -> ModelReply:
        masker = masker_for(self._settings)
        encoded = self._encoded[index]
        prompt_tail = encoded.prompt_ids[-_PROMPT_TAIL_TOKENS:]
        return read_reply(
            encoded.prefill + masker.backend.decode(generated.token_ids, skip_special_tokens=False),
            stopped=generated.stopped,
            tools=self._cases[index].example.tools,
            masker=masker,
            prompt=masker.backend.decode(prompt_tail, skip_special_tokens=False),
        )


def _requests(case: EncodedCase, outputs: Collection[Output], max_tokens: int) -> list[ModelRequest]:
    requests: list[ModelRequest] = []
    if Output.REPLY in outputs and case.prompt_ids:
        requests.append(ReplyRequest(case.prompt_ids, case.stop_ids, max_tokens))
    if Output.LIKELIHOODS in outputs:
        requests += map(LikelihoodRequest, case.sequences)
    if Output.REWARDS in outputs:
        requests += map(RewardRequest, case.sequences)
    return requests


def _ranking_request(cases: Sequence[Case], max_length: int | None) -> RankingRequest:
    """Each query is to find its positives among the positives and negatives of all the cases."""
    passages: dict[str, int] = {}
    queries = []
    positives = []
    matches_by_query = defaultdict[str, set[int]](set)
    for case in cases:
        example = case.example
        query = without_surrogates(example.turns[0].text)
        indexes = [
            passages.setdefault(without_surrogates(turn.text), len(passages))
            for turn in example.chosen + example.rejected
        ]
        is_match = example.score is None or example.score >= _MIN_POSITIVE_SCORE
        own = sorted(set(indexes[: len(example.chosen)])) if is_match else []
        queries.append(query)
        positives.append(own)
        matches_by_query[query].update(own)
    ignored = [
        sorted(matches_by_query[query] - set(own)) for query, own in zip(queries, positives, strict=True)
    ]
    return RankingRequest(queries, list(passages), positives, ignored, max_length)
