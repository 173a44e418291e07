"""A test case as one model's tokens: the prompt to generate from, and the sequences to score."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import Kind, Text, Turn
from soup_tui.engine.inference.prefix_tree import TokenSequence, trained_positions
from soup_tui.engine.inference.stop_tokens import trained_stop_tokens
from soup_tui.engine.masking.encoded import Encoded
from soup_tui.engine.masking.prompts import encode_whole, prompted_reply, whole_replies_only
from soup_tui.engine.masking.settings import MaskSettings, masker_for
from soup_tui.engine.metrics.case import Case

# The references of these kinds are answers to grade by, and not replies that a model would write.
_KINDS_WITHOUT_REPLY = (Kind.PROMPT, Kind.CANDIDATES)
_KINDS_SCORED_WHOLE = (Kind.PREFERENCE, Kind.LABELLED)


@dataclass(frozen=True, kw_only=True)
class EncodedCase:
    """`sequences` are the reference and any rejected reply, truncated as in training.

    `prefill` is the start of the reply that the prompt already has. `reference_tokens` is the length of the
    row's own reply, or 0 if it has none.
    """

    prompt_ids: list[int]
    stop_ids: frozenset[int] = frozenset()
    prefill: str = ""
    reference_tokens: int = 0
    sequences: tuple[TokenSequence, ...]


def encode_case(settings: MaskSettings, case: Case, *, with_reference: bool = True) -> EncodedCase:
    """Raises RowError if the model's template cannot render the case."""
    example = case.example
    if not case.prompt:
        [encoded] = masker_for(settings).encode_examples([(example, [])])
        if not encoded.usable:
            raise RowError(*next(issue for issue in encoded.issues if issue.blocking)[:2])
        return EncodedCase(prompt_ids=[], sequences=_truncated(encoded.sides, settings.max_length))

    has_reply = with_reference and example.kind not in _KINDS_WITHOUT_REPLY
    reply = example.all_turns[len(case.prompt)] if has_reply else None
    prompt_ids, sequence = prompted_reply(settings, example, case.prompt, reply)
    if not prompt_ids:
        raise RowError("nothing_to_train", "its prompt is empty")
    masker = masker_for(whole_replies_only(settings))
    stop_ids = {*trained_stop_tokens([_as_tokens(sequence)], masker), masker.tokenizer.eos_token_id} - {None}
    scored = [sequence] if reply else []
    if reply and example.kind in _KINDS_SCORED_WHOLE:
        scored = encode_whole(settings, example)
    return EncodedCase(
        prompt_ids=prompt_ids,
        stop_ids=frozenset(stop_ids),
        prefill=_prefill_of(reply) if reply else "",
        reference_tokens=sequence.trained if reply else 0,
        sequences=_truncated(scored, settings.max_length),
    )


def _as_tokens(encoded: Encoded, max_length: int | None = None) -> TokenSequence:
    return TokenSequence(np.array(encoded.input_ids[:max_length]), np.array(encoded.labels[:max_length]))


def _truncated(sides: list[Encoded], max_length: int | None) -> tuple[TokenSequence, ...]:
    """The sides within the maximum length, or none if that leaves one of them nothing to score."""
    sequences = tuple(_as_tokens(side, max_length) for side in sides)
    return sequences if all(len(trained_positions(each.labels)) for each in sequences) else ()


def _prefill_of(reply: Turn) -> str:
    masked = takewhile(lambda part: isinstance(part, Text) and part.train is False, reply.parts)
    return "".join(part.text for part in masked if isinstance(part, Text))
