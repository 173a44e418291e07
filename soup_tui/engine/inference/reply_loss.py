"""A language model's loss on the start of a reply to a prompt. For a ModelProcess.

A reply shows in its first words whether it answers the prompt; after them it mostly follows from itself. So
only those are scored, after a prompt of bounded length, and a long row costs no more than a short one.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.loading import cached_language_model
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.token_loss import token_losses
from soup_tui.engine.masking.encoded import IGNORED

if TYPE_CHECKING:
    from soup_tui.engine.masking.masker import Masker

_REPLY_TOKENS = 32
# In a script that the tokenizer spells out byte by byte, more tokens are scored, to cover a few words.
_MIN_REPLY_CHARACTERS = 48
_MAX_REPLY_TOKENS = 96
# A longer prompt loses its middle: instructions come at its start or its end.
_PROMPT_HEAD_TOKENS = 96
_PROMPT_TAIL_TOKENS = 160


class PromptedReply(NamedTuple):
    """A reply to score. With an empty prompt, its loss is that of the reply by itself."""

    prompt: str
    reply: str


def reply_losses(
    model_ref: ModelRef, device: str, replies: list[PromptedReply]
) -> Iterator[NDArray[np.float32]]:
    """For each reply, the loss on each of its first tokens."""
    language_model = cached_language_model(model_ref, device)
    is_chat = model_ref.is_chat and language_model.masker.has_template
    sequences = (_encode(language_model.masker, reply, is_chat=is_chat) for reply in replies)
    for losses in token_losses(language_model, sequences):
        yield losses[~np.isnan(losses)]


def _encode(masker: "Masker", reply: PromptedReply, *, is_chat: bool) -> Record:
    """The reply is tokenized by itself, so that it has the same tokens after any prompt."""
    if is_chat:
        prompt_ids = masker.encode_prompt([{"role": "user", "content": reply.prompt}])
    else:
        prompt_ids = masker.encode_prompt(f"{reply.prompt}\n\n")
    if len(prompt_ids) > _PROMPT_HEAD_TOKENS + _PROMPT_TAIL_TOKENS:
        prompt_ids = prompt_ids[:_PROMPT_HEAD_TOKENS] + prompt_ids[-_PROMPT_TAIL_TOKENS:]
    texts = [reply.reply, reply.reply[:_MIN_REPLY_CHARACTERS]]
    all_ids, opening_ids = masker.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    reply_ids = all_ids[: min(max(len(opening_ids), _REPLY_TOKENS), _MAX_REPLY_TOKENS)]
    return {"input_ids": prompt_ids + reply_ids, "labels": [IGNORED] * len(prompt_ids) + reply_ids}
