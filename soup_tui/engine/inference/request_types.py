"""What an evaluation asks of a local model. Each request has a key, under which its answer is cached."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

from soup_tui.engine.inference.prefix_tree import TokenSequence

# A JSON value, whose shape depends on the request. It is None if the input does not fit the model's context.
Answer = Any


def _digest(*parts: object) -> str:
    return blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


class GeneratedTokens(NamedTuple):
    """The tokens before the stop token, and whether one came."""

    token_ids: list[int]
    stopped: bool


@dataclass(frozen=True)
class ReplyRequest:
    """Greedy decoding. The answer is GeneratedTokens."""

    prompt_ids: list[int]
    stop_ids: frozenset[int]
    max_tokens: int

    @property
    def key(self) -> str:
        # Without the limit, as a reply that was generated under one limit serves most others.
        return _digest("reply", self.prompt_ids, sorted(self.stop_ids))


@dataclass(frozen=True)
class LikelihoodRequest:
    """The answer is the summed log-probability of the sequence's trained tokens."""

    sequence: TokenSequence

    @property
    def key(self) -> str:
        return _digest("likelihood", self.sequence.input_ids.tolist(), self.sequence.labels.tolist())


@dataclass(frozen=True)
class RewardRequest:
    """The answer is a reward model's score for the sequence."""

    sequence: TokenSequence

    @property
    def key(self) -> str:
        return _digest("reward", self.sequence.input_ids.tolist())


@dataclass(frozen=True)
class RankingRequest:
    """The answer has, for each query, the ranks of its positives among the passages, from 1.

    `positives` index the passages. `ignored` are others that also answer a query, and so do not outrank.
    """

    queries: list[str]
    passages: list[str]
    positives: list[list[int]]
    ignored: list[list[int]]
    max_length: int | None

    @property
    def key(self) -> str:
        return _digest("ranking", *vars(self).values())


ModelRequest = ReplyRequest | LikelihoodRequest | RewardRequest | RankingRequest
