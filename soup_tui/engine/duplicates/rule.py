"""Defines which parts of a row dedup compares. docs/dedup.md gives the rule and its reasons.

A row is split into "sides", such as its prompt and its reply, and each side is compared separately.
"""

import json
from functools import lru_cache
from typing import NamedTuple

from soup_tui.engine.core.words import words
from soup_tui.engine.formats.example import Example, Kind, Reasoning, Role, Text, Turns, text_turn

# A reply of fewer words says too little for its similarity to mean anything.
SHORT_REPLY = 8
# The default Jaccard similarity at which two rows are near duplicates.
THRESHOLD = 0.8
# A longer reply of few words is data, such as a table without spaces.
_MAX_ANSWER_CHARACTERS = 100


class Sides(NamedTuple):
    """The parts of an example that dedup compares."""

    # The text of each side, by name. In near duplicates, every side is similar.
    texts: dict[str, str]
    # Labels, tools, calls, media, loss flags and training details. In any duplicates, these are equal.
    context: str
    # The system prompt and the turn boundaries. In exact duplicates, these are equal too.
    structure: str


def sides_of(example: Example) -> Sides:
    sides = _turns_by_side(example)
    structure = normalised_system_prompt(example.text_of(Role.SYSTEM))
    dialogue = _without_system(example.all_turns)
    # Turn boundaries matter only when some side has several turns.
    if len(dialogue) > len(sides):
        structure += str([(turn.role.value, len(words(turn.text))) for turn in dialogue])
    return Sides({name: _text(turns) for name, turns in sides.items()}, _context(example), structure)


def _turns_by_side(example: Example) -> dict[str, Turns]:
    if example.kind in (Kind.PREFERENCE, Kind.EMBEDDING, Kind.CANDIDATES):
        sides = {"prompt": _without_system(example.turns)}
        if example.chosen:
            sides["chosen"] = example.chosen
        if example.rejected:
            sides["rejected"] = example.rejected
        return sides
    turns = example.all_turns
    if example.kind in (Kind.TEXT, Kind.PROMPT):
        return {"text": _without_system(turns)}
    if example.tokens:
        return {"text": (text_turn(Role.ASSISTANT, " ".join(map(str, example.tokens.input_ids))),)}
    return {
        "prompt": tuple(turn for turn in turns if turn.role in (Role.USER, Role.TOOL)),
        "reply": tuple(turn for turn in turns if turn.role is Role.ASSISTANT),
    }


def _without_system(turns: Turns) -> Turns:
    return tuple([turn for turn in turns if turn.role is not Role.SYSTEM])


def _context(example: Example) -> str:
    """Serialises everything besides text that changes what a row teaches. It is empty for most rows."""
    turns = example.all_turns
    calls = [(call.name, call.arguments) for turn in turns for call in turn.calls]
    untrained_replies = [
        index for index, turn in enumerate(turns) if turn.train is False and turn.role is Role.ASSISTANT
    ]
    context: list[object] = [
        example.label,
        example.tools,
        calls,
        [media.source for media in example.media],
        untrained_replies,
        example.step_labels,
        example.score is not None and str(example.score),
        example.tokens and example.tokens.labels,
        example.training_details,
    ]
    if example.label is None and not any(context):
        return ""
    return json.dumps(context, sort_keys=True)


def _text(turns: Turns) -> str:
    return "\n".join(
        [part.text for turn in turns for part in turn.parts if isinstance(part, Text | Reasoning)]
    )


@lru_cache(maxsize=256)
def normalised_system_prompt(system: str) -> str:
    return " ".join(words(system))


def is_answer(short_reply: str) -> bool:
    """Whether a short reply could contradict another. A question or a block of data could not."""
    return len(short_reply) <= _MAX_ANSWER_CHARACTERS and not short_reply.rstrip().endswith(("?", "？"))


def field_text(value: object) -> str:
    """Returns a string as it is, and any other field value as canonical JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
