"""What a metric is given: one test case, and one model's prediction for it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Example, ToolCall, Turn, Turns
from soup_tui.engine.inference.model_reply import ModelReply


class Case(Struct, frozen=True, kw_only=True):
    """One reply that a row asks for. A conversation has a case for each of its trained replies.

    `row` tells the evaluated rows apart, and is the same for all the cases of one. `prompt` has the turns
    before the reply. `reference` is the row's own reply: the chosen one of a pair, the undesirable one of a
    row that is labelled false, the reference answer of a prompt, or None.
    """

    row: int
    record: Record
    example: Example
    prompt: Turns
    reference: Turn | None

    @property
    def expected(self) -> Turn | None:
        """The reference, unless the row says that it is a bad reply."""
        return None if self.example.label is False else self.reference

    @property
    def expected_calls(self) -> list[ToolCall]:
        return self.expected.calls if self.expected else []


class Output(StrEnum):
    """What a model can be asked for. Each is a field of Prediction."""

    REPLY = "reply"
    LIKELIHOODS = "likelihoods"
    REWARDS = "rewards"
    RANKS = "ranks"


class Likelihood(NamedTuple):
    """The log-probability of a reply's trained tokens, and how many they are."""

    log_prob: float
    tokens: int


class Prediction(Struct, frozen=True, kw_only=True):
    """A model's outputs for one case. Those that it was not asked for, or could not give, are empty.

    `likelihoods` and `rewards` have an entry for the reference and, for a pair, a second for the rejected
    reply. `ranks` say where each of a query's positives comes among all the passages, from 1.
    """

    reply: ModelReply | None = None
    likelihoods: tuple[Likelihood, ...] = ()
    rewards: tuple[float, ...] = ()
    ranks: tuple[int, ...] = ()


def outputs_for(cases: Iterable[Case], outputs: Iterable[Output]) -> set[Output]:
    """Those of a model's outputs that these cases can ask for. Without a prompt there is no reply."""
    has_prompts = any(case.prompt for case in cases)
    return {output for output in outputs if has_prompts or output is not Output.REPLY}
