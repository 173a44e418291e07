"""Scores each token of a server's reply under the run's model and under its base, by teacher forcing.

Two correct copies of a model part ways where two tokens all but tie, and differ from there on. So replies are
not compared as text: each token is judged after the server's own earlier ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from soup_tui.engine.inference.teacher_forcing import NextToken
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.reply_tokens import Ending, ReadTokens
from soup_tui.engine.serving.parity.servers.observations import Observation, ServedToken
from soup_tui.engine.serving.parity.vocabulary import UNREADABLE, Vocabulary

# In nats. bf16 holds a logit of 32 only to the nearest 0.25, so rounding alone can close a gap of twice that.
NEAR_TIE = 0.5


@dataclass(frozen=True, kw_only=True)
class TokenScore:
    """A gap is how far the server's token is below a model's best, in nats.

    Of a token that the server does not show, `gap` is a lower bound and `base_gap` is None.
    """

    gap: float
    base_gap: float | None = None
    log_prob: float = 0.0
    base_log_prob: float = 0.0
    server_log_prob: float | None = None
    # How far the server's token is below its own best, which only a penalty or sampling can cause.
    server_gap: float = 0.0
    server_stopped: bool = False
    # Whether our model stops here, and the server did not.
    ran_on: bool = False
    # Whether our best token has occurred before, so that a repetition penalty would lower it.
    is_best_repeated: bool = False

    @property
    def is_about_stopping(self) -> bool:
        return self.server_stopped or self.ran_on


def score_tokens(
    probe: Probe,
    observation: Observation,
    read: ReadTokens,
    predictions: Sequence[tuple[NextToken, NextToken]],
    vocabulary: Vocabulary,
) -> Iterator[TokenScore]:
    """`predictions` are those of the run's model and of its base. Scoring ends where ours clearly stops."""
    served = _served_by_position(observation, read, vocabulary)
    seen = set(probe.prompt_ids)
    for position, (tuned, base) in enumerate(predictions):
        is_last = position == len(read.token_ids)
        would_stop = tuned.best in vocabulary.stop_ids
        if is_last and read.ending is Ending.CUT_OFF:
            return
        if is_last and read.ending is Ending.UNSEEN_TOKEN:
            # The server left our model's reply here, or at a token that it does not show.
            candidates = [predictions[index][0] for index in (*read.guessed, position)]
            gap = min(each.best_log_prob - each.second_log_prob for each in candidates)
            yield TokenScore(gap=gap, ran_on=would_stop, is_best_repeated=tuned.best in seen)
            return

        ran_on = would_stop and not is_last
        token = served.get(position)
        if not read.is_retokenized or not _may_be_split_otherwise(read, position, (tuned, base), vocabulary):
            yield TokenScore(
                gap=tuned.best_log_prob - tuned.own_log_prob,
                base_gap=base.best_log_prob - base.own_log_prob,
                log_prob=tuned.own_log_prob,
                base_log_prob=base.own_log_prob,
                server_log_prob=token.log_prob if token else None,
                server_gap=token.top_log_prob - token.log_prob if token else 0.0,
                server_stopped=is_last,
                ran_on=ran_on,
                is_best_repeated=tuned.best in seen,
            )
        if is_last or (ran_on and tuned.best_log_prob - tuned.own_log_prob > NEAR_TIE):
            return
        if read.token_ids[position] in vocabulary.stop_ids:
            return
        seen.add(read.token_ids[position])


def _may_be_split_otherwise(
    read: ReadTokens, position: int, predictions: Sequence[NextToken], vocabulary: Vocabulary
) -> bool:
    """Whether a model's best token is another way to write the start of the same text."""
    rest = read.token_ids[position:]
    text = "".join(map(vocabulary.piece, rest[:8]))
    others = [vocabulary.piece(each.best) for each in predictions if each.best not in rest[:1]]
    return any(piece and text.startswith(piece) for piece in others)


def _served_by_position(
    observation: Observation, read: ReadTokens, vocabulary: Vocabulary
) -> dict[int, ServedToken]:
    """The server's log-probabilities, as far as its entries are known to be the tokens that were read."""
    tokens = observation.tokens
    if observation.token_ids is not None and len(tokens) == len(observation.token_ids):
        # Its last token is scored as a stop token only if it is one of ours.
        is_other_stop = observation.stopped and observation.token_ids[-1] not in vocabulary.stop_ids
        return dict(enumerate(tokens[:-1] if is_other_stop else tokens))
    served = {}
    for position, (token_id, token) in enumerate(zip(read.token_ids, tokens, strict=False)):
        if token.text != vocabulary.piece(token_id) or UNREADABLE in token.text:
            break
        served[position] = token
    return served
