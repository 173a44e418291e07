"""Works out which tokens a server generated, from its ids or else from its text.

Tokenizing the text again is not enough: servers hide special tokens and broken characters, and take
reasoning and tool calls apart. So the text is followed along a local model's own reply for as long as that
explains it.
"""

from dataclasses import dataclass, field
from enum import Enum, auto

from soup_tui.engine.inference.endpoint_replies import as_model_reply
from soup_tui.engine.inference.reply_reading import read_reply
from soup_tui.engine.inference.request_types import GeneratedTokens
from soup_tui.engine.serving.parity.probes import Probe
from soup_tui.engine.serving.parity.servers.observations import Observation
from soup_tui.engine.serving.parity.vocabulary import UNREADABLE, Vocabulary

_BYTES_IN_CHARACTER = 4
# A shorter text could be left of almost any reply.
_MIN_LETTERS = 4


class Ending(Enum):
    STOPPED = auto()
    # The limit on tokens ended it.
    CUT_OFF = auto()
    # It went on, with a token that is not the local model's and that the server does not show.
    UNSEEN_TOKEN = auto()


@dataclass(frozen=True)
class ReadTokens:
    """A reply's tokens, without the one that stopped it.

    Those at the positions in `guessed` are the local model's, and the server's may have been others.
    Retokenized ones are the usual tokens for the text, which the server may have split otherwise.
    """

    token_ids: list[int]
    ending: Ending
    guessed: list[int] = field(default_factory=list)
    is_retokenized: bool = False


def generated_text(observation: Observation) -> str:
    """The reply as it was generated, as far as the server shows that."""
    text = "".join(token.text for token in observation.tokens)
    is_whole = observation.was_parsed or UNREADABLE not in text
    return text if observation.tokens and is_whole else observation.reply.text


def read_tokens(
    probe: Probe, observation: Observation, local: GeneratedTokens, vocabulary: Vocabulary
) -> ReadTokens:
    """`local` is a local model's greedy reply to the same prompt."""
    ending = Ending.STOPPED if observation.stopped else Ending.CUT_OFF
    token_ids = observation.token_ids
    if token_ids is not None and all(0 <= token < vocabulary.size for token in token_ids):
        return ReadTokens(token_ids[:-1] if observation.stopped else token_ids, ending)
    if observation.was_parsed and not observation.tokens:
        return _read_parsed(probe, observation, local, vocabulary)

    text = generated_text(observation)
    visible = vocabulary.visible(text).lstrip()
    local_text = _visible_text(local.token_ids, vocabulary)
    shared = local.token_ids
    while not visible.startswith(_visible_text(shared, vocabulary)):
        shared = shared[:-1]
    guessed = [index for index, token in enumerate(shared) if not vocabulary.visible(vocabulary.piece(token))]

    shows_special_tokens = vocabulary.visible(text) != text.replace(UNREADABLE, "")
    if visible.rstrip() == local_text.rstrip():
        if local.stopped and observation.stopped:
            return ReadTokens(local.token_ids, Ending.STOPPED, guessed)
        # A reply of exactly the allowed length counts as cut off, even if its last token is a stop token.
        if len(local.token_ids) + 1 >= probe.request.max_tokens:
            return ReadTokens(local.token_ids, Ending.CUT_OFF, guessed)
        if not shows_special_tokens:
            return ReadTokens(local.token_ids, Ending.UNSEEN_TOKEN, guessed)
    elif local.stopped == observation.stopped and _is_with_gaps(visible, local.token_ids, vocabulary):
        return ReadTokens(local.token_ids, ending, guessed)
    elif local_text.startswith(visible) and not guessed:
        return ReadTokens(shared, ending)
    if (retokenized := _retokenized(probe, observation, text, vocabulary)) is not None:
        return ReadTokens(retokenized, ending, is_retokenized=True)
    # The last shared token may be only the start of the server's.
    last = [len(shared) - 1] if 0 < len(shared) < len(local.token_ids) else []
    return ReadTokens(shared, Ending.UNSEEN_TOKEN, guessed + last)


def _is_with_gaps(text: str, token_ids: list[int], vocabulary: Vocabulary) -> bool:
    """Whether a text is that of these tokens, less any that Ollama drops after a broken character."""
    if UNREADABLE not in vocabulary.decode(token_ids):
        return False
    letters = _letters_and_signs(text)
    # How much of the text the tokens so far may account for.
    offsets = {0}
    last_broken = -_BYTES_IN_CHARACTER
    for index, piece in enumerate(map(vocabulary.piece, token_ids)):
        own = _letters_and_signs(vocabulary.visible(piece))
        kept = {offset + len(own) for offset in offsets if letters.startswith(own, offset)}
        if UNREADABLE in piece:
            last_broken = index
        offsets = kept | offsets if index - last_broken < _BYTES_IN_CHARACTER else kept
    return len(letters) >= _MIN_LETTERS and len(letters) in offsets


def _letters_and_signs(text: str) -> str:
    return "".join(character for character in text if character.isascii() and not character.isspace())


def _visible_text(token_ids: list[int], vocabulary: Vocabulary) -> str:
    return vocabulary.visible(vocabulary.decode(token_ids)).lstrip()


def _retokenized(
    probe: Probe, observation: Observation, text: str, vocabulary: Vocabulary
) -> list[int] | None:
    """The usual tokens for a reply's text, or None if the server must have generated others."""
    # The end of the prompt keeps a tokenizer from treating the reply as the start of a text.
    before = vocabulary.decode(probe.prompt_ids[-1:])
    token_ids, starts = vocabulary.encode_with_offsets(before + text)
    token_ids = token_ids[starts.index(len(before)) :] if len(before) in starts else vocabulary.encode(text)
    generated = observation.reply.output_tokens
    # Servers differ in whether they count the stop token.
    counts = (len(token_ids), len(token_ids) + observation.stopped)
    return token_ids if UNREADABLE not in text and (not generated or generated in counts) else None


def _read_parsed(
    probe: Probe, observation: Observation, local: GeneratedTokens, vocabulary: Vocabulary
) -> ReadTokens:
    """Of a reply that was taken apart, it is known only whether it is the local one."""
    theirs = as_model_reply(observation.reply, probe.request)
    ours = read_reply(
        vocabulary.decode(local.token_ids),
        stopped=local.stopped,
        tools=probe.request.tools,
        prompt=vocabulary.decode(probe.prompt_ids),
        masker=vocabulary.masker,
    )
    contents = [
        (reply.text.strip(), reply.reasoning.strip(), [(call.name, call.arguments) for call in reply.calls])
        for reply in (ours, theirs)
    ]
    if contents[0] == contents[1]:
        return ReadTokens(
            local.token_ids, Ending.STOPPED if local.stopped and observation.stopped else Ending.CUT_OFF
        )
    if not local.stopped:  # Parsers differ in what they make of a call that was cut off.
        return ReadTokens([], Ending.CUT_OFF)
    return ReadTokens(local.token_ids, Ending.UNSEEN_TOKEN, list(range(len(local.token_ids))))
