"""The prompt that a reply has in training, so that a model is asked exactly as it was taught.

It is cut from the training sequence, and not rendered a second way.
"""

from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as replace_struct

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, Turns, text_turn
from soup_tui.engine.masking.encoded import Encoded
from soup_tui.engine.masking.settings import MaskSettings, masker_for

_STAND_IN_REPLY = text_turn(Role.ASSISTANT, "Yes")


class PromptedReply(NamedTuple):
    """A sequence in which only the last reply is trained, and the tokens that come before that reply."""

    prompt_ids: list[int]
    sequence: Encoded


def whole_replies_only(settings: MaskSettings) -> MaskSettings:
    """The same rendering, with nothing truncated and no prompt trained."""
    return replace(
        settings,
        max_length=None,
        drop_long_rows=False,
        train_on_responses_only=None,
        train_on_messages_with_train_field=False,
        sequence_per_reply=False,
    )


def encode_whole(settings: MaskSettings, example: Example) -> list[Encoded]:
    """An example's sequences under `whole_replies_only`. Raises RowError if it cannot be rendered."""
    [encoded] = masker_for(whole_replies_only(settings)).encode_examples([(example, [])])
    if not encoded.sides or not all(side.ranges for side in encoded.sides):
        cause = next((issue for issue in encoded.issues if issue.blocking), encoded.issues[-1])
        raise RowError(cause.check, cause.reason)
    return encoded.sides


def prompted_reply(
    settings: MaskSettings, example: Example, prompt: Turns, reply: Turn | None = None
) -> PromptedReply:
    """Encode `prompt` and a reply to it, with the example's tools, documents and template variables.

    The reply matters only if it has a prefill, or if reasoning changes what the template writes before it.
    """
    is_untemplated = example.kind is Kind.COMPLETION or example.joined
    conversation = replace_struct(
        example,
        kind=Kind.COMPLETION if is_untemplated else Kind.CHAT,
        turns=(*(_as_context(turn, is_untemplated) for turn in prompt), reply or _STAND_IN_REPLY),
        chosen=(),
        rejected=(),
        label=None,
    )
    [sequence] = encode_whole(settings, conversation)
    return PromptedReply(sequence.input_ids[: sequence.ranges[0][0]], sequence)


def _as_context(turn: Turn, is_untemplated: bool) -> Turn:
    # Joined text has no loss flags: there, an assistant's turn is always trained.
    return replace_struct(turn, role=Role.USER) if is_untemplated else turn.untrained()


def trained_prompt(settings: MaskSettings, example: Example, prompt: Turns) -> list[int]:
    """The token ids from which to generate the reply to `prompt`. Raises RowError if the template fails."""
    return prompted_reply(settings, example, prompt).prompt_ids
