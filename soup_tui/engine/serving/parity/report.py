"""What a comparison found in each conversation, for the screen and for JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum

from soup_tui.engine.core.records import Record


class Match(StrEnum):
    SAME = "same"
    # Of a prompt whose tokens the server does not show.
    SAME_TEXT = "same text"
    SAME_LENGTH = "same length"
    # Of a reply that differs only where the model all but ties between two tokens.
    NEAR_TIE = "near tie"
    DIFFERS = "differs"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The first token that differs, from 1, with the text before it and each side's tokens from there on."""

    token: int
    before: str
    ours: Sequence[str]
    server: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class PromptReport:
    match: Match
    our_tokens: int
    server_tokens: int | None
    first_difference: Difference | None


@dataclass(frozen=True, kw_only=True)
class ReplyReport:
    """A gap is how far the server's token is below our model's best, in nats.

    `log_prob_error` is the mean distance between its log-probabilities and ours.
    """

    match: Match
    ours: str
    server: str
    ours_stopped: bool
    server_stopped: bool
    scored_tokens: int
    largest_gap: float | None
    largest_gap_of_base: float | None
    log_prob_error: float | None
    log_prob_error_of_base: float | None
    first_difference: Difference | None


@dataclass(frozen=True, kw_only=True)
class ConversationReport:
    """`row` is None for a variation of a row. `error` is the server's, if it gave no reply."""

    name: str
    row: int | None
    traits: Sequence[str]
    prompt: PromptReport | None = None
    reply: ReplyReport | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Parity:
    """`rows_name` says where the conversations are from.

    `unchecked` is what the server did not let us see.
    """

    rows_name: str
    conversations: Sequence[ConversationReport]
    unchecked: Sequence[str]

    def to_json(self) -> Record:
        return {"conversations": list(map(asdict, self.conversations)), "unchecked": list(self.unchecked)}
