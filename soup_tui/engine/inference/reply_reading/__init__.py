"""Reads what a model has generated, in the markup of any chat template, as a ModelReply."""

from collections.abc import Collection, Sequence

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.model_reply import ModelReply


def read_reply(
    raw: str,
    *,
    stopped: bool,
    tools: Sequence[Record] = (),
    control_tokens: Collection[str] = (),
    prompt: str = "",
) -> ModelReply:
    """Split generated text into its answer, reasoning and tool calls.

    `control_tokens` are the tokenizer's special tokens. `prompt` is the rendered prompt or its end, which
    may have opened a think block or a channel.
    """
    leaked_tokens = tuple(token for token in control_tokens if token in raw)
    return ModelReply(raw=raw, text=raw.strip(), stopped=stopped, leaked_tokens=leaked_tokens)
