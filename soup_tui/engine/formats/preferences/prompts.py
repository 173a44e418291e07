"""Reads the prompt that a row's replies answer, and the two that make its pair."""

import re
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Role, Turns, text_turn
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.message_reading import read_turns
from soup_tui.engine.formats.preferences.cells import as_list, as_number
from soup_tui.engine.formats.preferences.sides import (
    as_transcript,
    opens_with_prompt,
    split_conversations,
    transcript_turns,
)
from soup_tui.engine.formats.turn_columns import read_prompt, read_reply
from soup_tui.engine.storage.embedded_lists import embedded_messages

# The objects in which WebGPT and summarize-from-feedback keep their prompt, with the keys of its texts.
PROMPT_OBJECTS = {"question": ("full_text",), "info": ("title", "post", "article")}
# HelpSteer2 marks the later turns of a prompt as its own models did.
_HELPSTEER_SPEAKER = re.compile(r"\n?<extra_id_1>(User|Assistant)\n")


def read_pair(fields: Fields, better: Any, worse: Any) -> tuple[Turns, Turns, Turns]:
    """Return the prompt and the two sides. Each reply is text, messages or a whole conversation."""
    sides = _interleaved(fields, better, worse) or [_read_side(reply) for reply in (better, worse)]
    if not any(map(opens_with_prompt, sides)):
        return _read_shared_prompt(fields), sides[0], sides[1]
    prompt, chosen, rejected = split_conversations(*sides)
    if any(fields.peek("prompt") == turn.text for turn in prompt):  # It only repeats a message.
        fields.take("prompt")
    return prompt, chosen, rejected


def _read_side(reply: Any) -> Turns:
    return read_reply(Fields({"a reply": "" if reply is None else reply}), "a reply")


def _interleaved(fields: Fields, *replies: Any) -> list[Turns]:
    """Read the Kaggle arena's layout, a list of prompts and a list of answers per side, as conversations."""
    lists = [as_list(value) for value in (fields.peek("prompt"), *replies)]
    texts = [items for items in lists if items and all(isinstance(item, str | None) for item in items)]
    if len(texts) < len(lists):
        return []
    questions, *sides = texts
    if any(len(answers) != len(questions) for answers in sides):
        raise RowError("wrong_length", "the lists of prompts and of replies differ in length")
    fields.take("prompt")
    return [
        tuple(
            text_turn(role, text or "")
            for exchange in zip(questions, answers, strict=True)
            for role, text in zip((Role.USER, Role.ASSISTANT), exchange, strict=True)
        )
        for answers in sides
    ]


def split_at_judged_turn(fields: Fields, reply: Any) -> tuple[Any, list[Any]]:
    """Return the part of a reply that was judged, and the messages after it.

    MT-Bench stores both exchanges of a conversation, even where `turn` says that the first was judged.
    """
    turn = as_number(fields.peek("turn"))
    if turn is None or not fields.find("judge"):
        return reply, []
    messages = as_list(reply) or []
    starts = [index for index, message in enumerate(messages) if lookup(message, "role") == "user"]
    if not 1 <= turn < len(starts):
        return reply, []
    end = starts[int(turn)]
    return messages[:end], messages[end:]


def _read_shared_prompt(fields: Fields) -> Turns:
    for column, keys in PROMPT_OBJECTS.items():
        holder = fields.peek(column)
        if isinstance(holder, dict) and not fields.find("prompt"):
            texts = [holder[key] for key in keys if isinstance(holder.get(key), str)]
            if texts:
                return (text_turn(Role.USER, "\n\n".join(texts)),)
    if prompt := read_prompt(fields):
        return _with_marked_turns(prompt)
    # HelpSteer3 has messages in `context`, and SHP has the post in `history`.
    name = fields.find("context", "history", "conversation", "post")
    if name is None:
        return ()
    value = fields.take(name)
    del fields.keys[name]  # Otherwise `history` would be read again, as earlier turns.
    if isinstance(value, str) and not embedded_messages(value):
        return (text_turn(Role.USER, value),)
    return read_turns(value, name)


def _with_marked_turns(prompt: Turns) -> Turns:
    """Split a prompt that holds a whole dialogue as one text, as Nectar's and HelpSteer2's do."""
    if len(prompt) != 1:
        return prompt
    text = prompt[0].text
    transcript = as_transcript(text)
    if transcript and transcript.rstrip().endswith("\n\nAssistant:"):
        return transcript_turns(transcript.rstrip())[:-1]
    first, *pieces = _HELPSTEER_SPEAKER.split(text)
    if not pieces:
        return prompt
    later = zip(pieces[::2], pieces[1::2], strict=True)
    return text_turn(Role.USER, first), *(text_turn(Role(speaker.lower()), body) for speaker, body in later)
