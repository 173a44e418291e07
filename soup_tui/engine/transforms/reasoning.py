"""Moves a reply's reasoning between <think> tags in its text and a field of its own, or removes it."""

import re

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.data.bulk_batches import NOT_TRANSFORMED
from soup_tui.engine.formats.example import Example, Kind, Part, Reasoning, Role, Text, Turn
from soup_tui.engine.transforms.options import ReasoningChange

# Where a template opens the block in the prompt, as DeepSeek-R1's does, the reply has only its closing tag.
THINK_BLOCK = re.compile(r"\s*<think>(.*?)</think>\s*|((?:(?!<think>).)*?)\n</think>\s*", re.DOTALL)


def change_reasoning(change: ReasoningChange, example: Example) -> Example:
    def changed(turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        return tuple(_change_turn(change, turn) if turn.role is Role.ASSISTANT else turn for turn in turns)

    after = replace(
        example,
        turns=changed(example.turns),
        chosen=changed(example.chosen),
        rejected=changed(example.rejected),
    )
    is_untemplated = example.joined or example.kind in (Kind.TEXT, Kind.COMPLETION, Kind.SEGMENTS)
    if change == "move" and is_untemplated and after != example:
        raise RowError(
            NOT_TRANSFORMED, f"{example.kind} rows with no chat template have no field for reasoning"
        )
    return after


def _change_turn(change: ReasoningChange, turn: Turn) -> Turn:
    if change == "restore" and not turn.reasoning:
        return turn
    inline, answer = _without_reasoning(turn)
    if change == "strip":
        return replace(turn, parts=answer)
    if change == "move" and inline is None:
        return turn
    if inline and turn.reasoning and inline != turn.reasoning.strip():
        raise RowError(NOT_TRANSFORMED, "a reply has both a reasoning field and a different <think> block")
    reasoning = turn.reasoning or inline
    if change == "move":
        return replace(turn, parts=(Reasoning(reasoning), *answer) if reasoning else answer)
    block = f"<think>\n{turn.reasoning.strip()}\n</think>\n\n"
    if answer and isinstance(answer[0], Text):
        return replace(turn, parts=(replace(answer[0], text=block + answer[0].text), *answer[1:]))
    return replace(turn, parts=(Text(block), *answer))


def _without_reasoning(turn: Turn) -> tuple[str | None, tuple[Part, ...]]:
    """Return the text of a leading <think> block, if there is one, and the turn's other parts."""
    parts = tuple(part for part in turn.parts if not isinstance(part, Reasoning))
    first = parts[0] if parts else None
    if not isinstance(first, Text) or "think>" not in first.text:
        return None, parts
    if block := THINK_BLOCK.match(first.text):
        rest = first.text[block.end() :]
        answer = (replace(first, text=rest), *parts[1:]) if rest or len(parts) == 1 else parts[1:]
        return (block[1] or block[2] or "").strip(), answer
    if first.text.lstrip().startswith("<think>"):
        raise RowError(NOT_TRANSFORMED, "a <think> block is never closed")
    return None, parts
