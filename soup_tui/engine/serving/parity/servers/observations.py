"""What a server shows of its work. Servers differ in that, so whatever one does not show is None."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import CUT_OFF, Reply

# Q8_0 takes 8.5 bits for a weight, and the next type up takes 16.
_MAX_QUANTIZED_BITS = 12


class ServedToken(NamedTuple):
    """One entry of a reply's log-probabilities. `top_log_prob` is that of the server's likeliest token."""

    text: str
    log_prob: float
    top_log_prob: float
    token_id: int | None


class ServedPrompt(NamedTuple):
    """The prompt that a server built for a request."""

    length: int | None = None
    text: str | None = None
    token_ids: list[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A server's answer to one request. `token_ids` are all that it generated, with any stop token."""

    reply: Reply
    prompt: ServedPrompt
    tokens: Sequence[ServedToken] = ()
    token_ids: list[int] | None = None

    @property
    def stopped(self) -> bool:
        return self.reply.failure != CUT_OFF

    @property
    def was_parsed(self) -> bool:
        """Whether the server took reasoning or tool calls out of the generated text."""
        return bool(self.reply.calls or self.reply.reasoning)


@dataclass(frozen=True, kw_only=True)
class DeclaredSettings:
    """What a server says about its model. It names each EOS token by its id or by its text."""

    eos_tokens: Sequence[int | str] = ()
    stop_strings: Sequence[str] = ()
    ignores_eos: bool = False
    # Its limit on the tokens of a reply, for a request that sets none.
    max_tokens: int | None = None
    lacks_template: bool = False
    weight_type: str | None = None
    bits_per_weight: float | None = None
    # The sampling settings that would change a greedy reply, by the server's names for them.
    penalties: Record = field(default_factory=dict)

    @property
    def is_quantized(self) -> bool | None:
        return None if self.bits_per_weight is None else self.bits_per_weight < _MAX_QUANTIZED_BITS


def served_tokens(entries: Sequence[Record] | None) -> list[ServedToken]:
    """Read log-probabilities in the shape of OpenAI's chat API, which llama.cpp and Ollama share."""
    return [
        ServedToken(
            text=str(entry["token"]),
            log_prob=float(entry["logprob"]),
            top_log_prob=max(float(each["logprob"]) for each in [entry, *(entry.get("top_logprobs") or ())]),
            token_id=int(entry["id"]) if "id" in entry else None,
        )
        for entry in entries or ()
    ]


def active_penalties(settings: Record) -> Record:
    """Those of llama.cpp's penalties, which Ollama has too, that are turned on."""
    neutral = {"repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0, "dry_multiplier": 0}
    values = {name: round(float(settings.get(name, off)), 3) for name, off in neutral.items()}
    return {name: value for name, value in values.items() if value != neutral[name]}
