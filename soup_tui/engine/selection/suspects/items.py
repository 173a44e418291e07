"""Reads from a row what can be wrong with it: a reply to a prompt, a label or a preference."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, Turns
from soup_tui.engine.masking.tokenizer import without_surrogates
from soup_tui.engine.selection.suspects.label_columns import LabelColumn

# Of a longer conversation, the first reply and the last ones are checked.
_MAX_REPLIES = 4
_MAX_CHARACTERS = 6000
# Completions often end in a model's end-of-text token.
_END_TOKEN = re.compile(r"(?:<\|\w+\|>|</s>)$")
_KINDS_WITH_REPLIES = (Kind.CHAT, Kind.COMPLETION, Kind.SEGMENTS)


class Exchange(NamedTuple):
    """A reply and its prompt, which is all that comes before it. `message` is the prompt's latest part.

    `history` is the earlier part, without the system prompt. `ordinal` counts a conversation's replies from
    1, and is 0 if there is only one.
    """

    position: int
    prompt: str
    message: str
    history: str
    reply: str
    ordinal: int = 0


class LabelledText(NamedTuple):
    """A text and its label. If the text is a reply that was rated, it has a `prompt`."""

    position: int
    text: str
    label: str
    prompt: str = ""


class Pair(NamedTuple):
    position: int
    prompt: str
    chosen: str
    rejected: str
    example: Example


@dataclass
class Items:
    """What some rows hold, by the way in which it is checked."""

    exchanges: list[Exchange] = field(default_factory=list)
    labelled_texts: list[LabelledText] = field(default_factory=list)
    rated_replies: list[LabelledText] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)

    def add(self, row: Row, label_column: LabelColumn | None) -> None:
        """Add what the row holds. With a label column, only that is checked."""
        if label_column:
            text, label = label_column.read(row)
            if text and label:
                self.labelled_texts.append(LabelledText(row.position, _cleaned(text), _cleaned(label)))
        elif row.example and row.usable:
            self._add_example(row.position, row.example)

    def _add_example(self, position: int, example: Example) -> None:
        if example.media:
            # Such a reply is about what cannot be read here.
            return
        if example.kind in _KINDS_WITH_REPLIES:
            self.exchanges += _exchanges(position, example.turns)
        elif example.kind is Kind.PREFERENCE:
            sides = map(_text_of, (example.turns, example.chosen, example.rejected))
            prompt, chosen, rejected = sides
            self.pairs.append(Pair(position, prompt, chosen, rejected, example))
        elif example.kind is Kind.LABELLED:
            turns, [reply] = example.prompt_and_replies()
            label = "good" if example.label else "bad"
            self.rated_replies.append(LabelledText(position, _text_of(reply), label, _text_of(turns)))
        elif example.kind in (Kind.EMBEDDING, Kind.PROMPT):
            prompt = _text_of(example.turns)
            answer = _cleaned(example.reference or "") or _text_of(example.chosen[:1])
            if prompt and answer:
                self.exchanges.append(Exchange(position, prompt, prompt, "", answer))


def without_middle(text: str, length: int) -> str:
    """A text of at most about this length. A long prompt has its question at one end or the other."""
    return text if len(text) <= length else f"{text[: length // 2]} {text[-length // 2 :]}"


def _exchanges(position: int, turns: Turns) -> list[Exchange]:
    replies = [index for index, turn in enumerate(turns) if turn.role is Role.ASSISTANT]
    numbered = [(ordinal, index) for ordinal, index in enumerate(replies, 1) if turns[index].is_trained_reply]
    if len(numbered) > _MAX_REPLIES:
        numbered = [numbered[0], *numbered[1 - _MAX_REPLIES :]]

    exchanges = []
    for ordinal, index in numbered:
        spoken = tuple(turn for turn in turns[:index] if turn.role is not Role.SYSTEM)
        prompt = _text_of(turns[:index])
        message = _text_of(spoken[-1:])
        reply = _text_of(turns[index : index + 1])
        if message and reply:
            shown_ordinal = ordinal if len(replies) > 1 else 0
            exchanges.append(Exchange(position, prompt, message, _text_of(spoken[:-1]), reply, shown_ordinal))
    return exchanges


def _text_of(turns: Turns) -> str:
    return _cleaned("\n\n".join(map(_turn_text, turns)))


def _turn_text(turn: Turn) -> str:
    """A turn's text and its tool calls, which not every model's template would show."""
    calls = [f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})" for call in turn.calls]
    return "\n".join([turn.text, *calls]).strip() or turn.reasoning


def _cleaned(text: str) -> str:
    bounded = without_surrogates(without_middle(text, _MAX_CHARACTERS))
    return _END_TOKEN.sub("", bounded.strip()).strip()
