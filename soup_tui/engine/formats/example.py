"""The one typed model of a record. Nothing after a format's reader knows about formats."""

from enum import StrEnum
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from soup_tui.engine.core.findings import Issue


class Kind(StrEnum):
    """What an example is for, which decides how it can be trained."""

    CHAT = "chat"
    PREFERENCE = "preference"
    LABELLED = "labelled"
    COMPLETION = "completion"
    TEXT = "text"
    PROMPT = "prompt"
    CANDIDATES = "candidates"
    EMBEDDING = "embedding"
    ASR = "asr"
    PRM = "prm"
    SEGMENTS = "segments"
    PRE_TOKENIZED = "pre_tokenized"

    @property
    def is_templated(self) -> bool:
        """Whether examples of this kind are rendered with a chat template."""
        return self in (Kind.CHAT, Kind.PREFERENCE, Kind.LABELLED)


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


Extra = dict[str, Any]
_NO_FIELDS: Extra = {}


class Text(Struct, frozen=True, gc=False):
    """A text part. `train` is the part's own loss flag.

    `input_at` is where Alpaca's input begins, so that it can be split off again.
    """

    text: str
    input_at: int | None = None
    extra: Extra | None = None
    train: bool | None = None


class Reasoning(Struct, frozen=True, gc=False):
    text: str
    extra: Extra | None = None


class ToolCall(Struct, frozen=True, gc=False):
    name: str
    arguments: dict[str, Any]
    id: str | None = None
    extra: Extra | None = None


class Media(Struct, frozen=True, gc=False):
    """An image, audio or video part. `source` is a path or URL, or whatever else the row holds."""

    kind: str
    source: Any
    extra: Extra | None = None


Part = Text | Reasoning | ToolCall | Media


class Turn(Struct, frozen=True, gc=False):
    """One message of a conversation.

    `train` is the message's own loss flag. `extra` holds its other fields, such as a tool result's id.
    """

    role: Role
    parts: tuple[Part, ...]
    train: bool | None = None
    extra: Extra = {}

    @property
    def text(self) -> str:
        if len(self.parts) == 1 and type(only := self.parts[0]) is Text:
            return only.text
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def reasoning(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Reasoning)])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def has_trained_part(self) -> bool:
        """Whether a text part's own flag says that it is trained, which overrides the turn's flag."""
        return any(isinstance(part, Text) and part.train for part in self.parts)

    @property
    def is_trained_reply(self) -> bool:
        """Whether the loss flags leave any of this turn to train, supposing that it is the assistant's."""
        if self.train is False:
            return self.has_trained_part
        return not self.parts or not all(type(part) is Text and part.train is False for part in self.parts)

    def untrained(self) -> "Turn":
        """Return this turn with its loss turned off, if it is an assistant turn."""
        if self.role is not Role.ASSISTANT:
            return self
        parts = (
            replace(part, train=None) if isinstance(part, Text) and part.train else part
            for part in self.parts
        )
        return Turn(self.role, tuple(parts), False, self.extra)


Turns = tuple[Turn, ...]


class Tokens(Struct, frozen=True):
    input_ids: list[int]
    labels: list[int] | None


class Example(Struct, frozen=True, gc=False):
    """One training example, independent of the format that it was read from.

    Only assistant turns are trained, so a plain text or a trained segment is an assistant turn too. In a
    preference pair, `turns` is the prompt. For embeddings, `turns` is the anchor, `chosen` holds the
    positives and `rejected` the negatives. Candidates are all in `chosen`. If a pair is `joined`, its sides
    continue the prompt's text, with no chat template.
    """

    kind: Kind
    turns: Turns
    chosen: Turns = ()
    rejected: Turns = ()
    label: bool | None = None
    tools: tuple[dict[str, Any], ...] = ()
    extra: Extra = {}
    joined: bool = False
    score: float | None = None
    step_labels: tuple[bool, ...] = ()
    tokens: Tokens | None = None
    # The row's own chat_template_kwargs, such as enable_thinking.
    template_kwargs: Extra = {}
    # Passages for a template's `documents` variable.
    documents: tuple[Any, ...] = ()
    # The answer that a reply to a prompt is graded against. It is never trained.
    reference: str | None = None
    # What the reader found wrong that the turns do not show, such as a tied preference.
    issues: tuple[Issue, ...] = ()
    # Whether the row wrote its tool use as Hermes tags in its text.
    had_tool_tags: bool = False

    @property
    def all_turns(self) -> Turns:
        return self.turns + self.chosen + self.rejected

    @property
    def characters(self) -> int:
        return sum(
            [
                len(part.text)
                for turn in self.all_turns
                for part in turn.parts
                if isinstance(part, Text | Reasoning)
            ]
        )

    @property
    def media(self) -> list[Media]:
        return [part for turn in self.all_turns for part in turn.parts if isinstance(part, Media)]

    @property
    def training_details(self) -> dict[str, Any]:
        """The template variables, reference answer and part flags that it has, which tell copies apart."""
        details = {
            "template_kwargs": self.template_kwargs,
            "documents": self.documents,
            # Only a prompt is graded against it.
            "reference": self.kind is Kind.PROMPT and self.reference,
            "untrained_parts": [
                (turn_index, part_index)
                for turn_index, turn in enumerate(self.all_turns)
                for part_index, part in enumerate(turn.parts)
                if isinstance(part, Text) and part.train is False
            ],
        }
        return {name: value for name, value in details.items() if value}

    def prompt_and_replies(self) -> tuple[Turns, list[Turns]]:
        """Return the turns up to the last user turn, and the reply that follows or both of a pair."""
        if self.kind is Kind.PREFERENCE:
            return self.turns, [self.chosen, self.rejected]
        user_turns = (index for index, turn in enumerate(self.turns) if turn.role is Role.USER)
        reply_start = max(user_turns, default=-1) + 1
        return self.turns[:reply_start], [self.turns[reply_start:]]

    def text_of(self, role: Role) -> str:
        """Return all of one role's text. For a pair, that includes only the chosen side."""
        return "\n".join([turn.text for turn in self.turns + self.chosen if turn.role is role])


def text_turn(role: Role, text: str, extra: Extra | None = None) -> Turn:
    return Turn(role, (Text(text),), None, extra or _NO_FIELDS)
