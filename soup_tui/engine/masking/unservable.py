"""Finds trained prompts that no server can give a model, whatever its template and settings."""

from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.formats.example import Turns
from soup_tui.engine.masking.masker import Masker
from soup_tui.engine.masking.template import as_message


class Obstacle(Enum):
    """Why a server's prompt differs, and how to train so that it does not."""

    BOUNDARY = (
        "the end of the prompt has other tokens when its reply follows, as in training, "
        "than when it is alone",
        "train with data.tokenize_separately: true",
    )
    SEPARATE_INPUT = (
        "the template puts an instruction's input under a heading of its own, and a chat message cannot say "
        "where its input begins",
        "train with another chat template, or send the whole prompt as raw text to the completions route",
    )

    def __init__(self, reason: str, advice: str) -> None:
        self.reason = reason
        self.advice = advice


class Unservable(NamedTuple):
    """`served_ids` are what a correct server gives the model instead."""

    obstacle: Obstacle
    served_ids: list[int]


def unservable_prompt(masker: Masker, turns: Turns, prompt_ids: list[int]) -> Unservable | None:
    """`prompt_ids` are the tokens that come before the reply to these turns in training."""
    backend = masker.backend
    messages = list(map(as_message, turns))
    if any("input_at" in message for message in messages):
        sent = [{key: value for key, value in message.items() if key != "input_at"} for message in messages]
        with suppress(InputError):  # Without a chat template, there are no messages to send.
            served = masker.render(sent, add_generation_prompt=True)
            if served != masker.render(messages, add_generation_prompt=True):
                return Unservable(
                    Obstacle.SEPARATE_INPUT, backend.encode(served, add_special_tokens=False).ids
                )

    # GPT-2's pre-tokenizer, for one, splits a blank line in two only if text follows it.
    text = backend.decode(prompt_ids, skip_special_tokens=False)
    alone = backend.encode(text, add_special_tokens=False).ids
    if alone[-1:] != prompt_ids[-1:] and backend.decode(alone, skip_special_tokens=False) == text:
        return Unservable(Obstacle.BOUNDARY, alone)
    return None
