"""The signals of whether a reply fits a prompt. Each is higher for a better fit."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from soup_tui.engine.inference.reply_loss import PromptedReply, reply_losses
from soup_tui.engine.selection.suspects.evidence import Floats
from soup_tui.engine.selection.suspects.features import (
    Encoders,
    centred,
    without_template,
    word_vectors,
    wording_vectors,
)
from soup_tui.engine.selection.suspects.items import Exchange

Indexes = NDArray[np.int64]

# The temperatures at which similarities become the weights of neighbours.
_MEANING_TEMPERATURE = 0.1
_WORDING_TEMPERATURE = 0.05
_LENGTH_TEMPERATURE = 0.3
_ROWS_AT_ONCE = 512


class Signal(IntEnum):
    """The columns of the signals."""

    # How far the prompt lowers the model's loss on the reply.
    LOSS_DROP = 0
    SHARED_MEANING = 1
    SHARED_WORDS = 2
    # Whether prompts of like meaning, or of like wording, get replies of like meaning or length.
    REPLIES_BY_MEANING = 3
    REPLIES_BY_WORDING = 4
    LENGTHS_BY_WORDING = 5


class ReplySignals:
    """Measures the fit of any exchange's reply to any exchange's prompt. Both are given by their indexes."""

    def __init__(self, exchanges: Sequence[Exchange], encoders: Encoders) -> None:
        self._exchanges = exchanges
        self._encoders = encoders
        self._positions = np.array([each.position for each in exchanges])

        messages = without_template([each.message for each in exchanges])
        prompts = [
            [message, each.history] if each.history else [message]
            for message, each in zip(messages, exchanges, strict=True)
        ]
        replies = [each.reply for each in exchanges]
        self._prompt_meanings = encoders.meanings(prompts)
        self._reply_meanings = encoders.meanings([[reply] for reply in replies])
        self._centred_prompts = centred(self._prompt_meanings)
        self._centred_replies = centred(self._reply_meanings)

        words = word_vectors([each.prompt for each in exchanges] + replies)
        self._prompt_words = words[: len(exchanges)]
        self._reply_words = words[len(exchanges) :]
        self._wordings = wording_vectors([each.message for each in exchanges])
        self._log_lengths = np.log([len(reply) + 3 for reply in replies])

    def measure(self, prompts: Indexes, replies: Indexes) -> tuple[Floats, Floats]:
        """The signals of each prompt with its reply, and the reply's mean loss with it and without it."""
        signals = np.zeros((len(prompts), len(Signal)))
        for start in range(0, len(prompts), _ROWS_AT_ONCE):
            self._encoders.progress.update("comparing", start, len(prompts))
            part = slice(start, start + _ROWS_AT_ONCE)
            shared = np.diagonal(self.shared(prompts[part], replies[part])).T
            signals[part, Signal.SHARED_MEANING : Signal.REPLIES_BY_MEANING] = shared
            signals[part, Signal.REPLIES_BY_MEANING :] = self._support(prompts[part], replies[part])

        mean_losses = np.zeros((len(prompts), 2))
        if model := self._encoders.language_model:
            prompted = [
                PromptedReply(self._exchanges[prompt].prompt, self._exchanges[reply].reply)
                for prompt, reply in zip(prompts, replies, strict=True)
            ]
            alone = [each._replace(prompt="") for each in prompted]
            losses = model.get(reply_losses, prompted + alone, self._encoders.progress)
            tokens = np.maximum([len(own) for own in losses], 1).reshape(2, -1).T
            mean_losses = np.reshape([own.sum() for own in losses], (2, -1)).T / tokens
            # The mean over more tokens is surer, so it counts for more.
            signals[:, Signal.LOSS_DROP] = (mean_losses[:, 1] - mean_losses[:, 0]) * np.sqrt(tokens[:, 0])
        return signals, mean_losses

    def shared(self, prompts: Indexes, replies: Indexes) -> Floats:
        """The meaning and the words that every prompt shares with every reply, which are cheap to measure."""
        meaning = self._centred_prompts[prompts] @ self._centred_replies[replies].T
        words = (self._prompt_words[prompts] @ self._reply_words[replies].T).toarray()
        return np.stack([meaning, np.sqrt(words)], axis=-1, dtype=np.float64)

    def _support(self, prompts: Indexes, replies: Indexes) -> Floats:
        """How much more each reply is like those of its prompt's neighbours than like any reply."""
        # A row is no witness for its own prompt or its own reply.
        is_other = self._positions != self._positions[prompts, None]
        is_other &= self._positions != self._positions[replies, None]

        def weights(similarity: NDArray[np.floating], temperature: float) -> Floats:
            unscaled = np.exp(similarity / temperature, dtype=np.float64) * is_other + 1e-30
            return np.asarray(unscaled / unscaled.sum(axis=1, keepdims=True))

        def agreement(by_prompt: Floats, by_reply: Floats) -> Floats:
            return np.asarray(np.log((by_prompt * by_reply).sum(axis=1) * is_other.shape[1]))

        by_meaning = weights(self._prompt_meanings[prompts] @ self._prompt_meanings.T, _MEANING_TEMPERATURE)
        by_wording = weights((self._wordings[prompts] @ self._wordings.T).toarray(), _WORDING_TEMPERATURE)
        like_replies = weights(self._reply_meanings[replies] @ self._reply_meanings.T, _MEANING_TEMPERATURE)
        like_lengths = weights(
            -abs(self._log_lengths[replies, None] - self._log_lengths), _LENGTH_TEMPERATURE
        )
        return np.column_stack(
            [
                agreement(by_meaning, like_replies),
                agreement(by_wording, like_replies),
                agreement(by_wording, like_lengths),
            ]
        )
