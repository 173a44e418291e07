"""The one typed model of a record. Nothing after a format's reader knows about formats."""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class Kind(StrEnum):
    CHAT = "chat"
    PREFERENCE = "preference"
    LABELLED = "labelled"
    COMPLETION = "completion"
    TEXT = "text"


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Text(Struct, frozen=True):
    text: str


class Reasoning(Struct, frozen=True):
    text: str


class ToolCall(Struct, frozen=True):
    name: str
    arguments: dict[str, Any]
    id: str | None = None


class Media(Struct, frozen=True):
    """An image, audio or video part. `source` is a path or URL, or whatever else the row holds."""

    kind: str
    source: Any


Part = Text | Reasoning | ToolCall | Media


class Turn(Struct, frozen=True):
    """`train` is the message's own loss flag. `extra` holds its other fields, such as a tool result's id."""

    role: Role
    parts: tuple[Part, ...]
    train: bool | None = None
    extra: dict[str, Any] = {}

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def reasoning(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Reasoning)])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def untrained(self) -> "Turn":
        return Turn(self.role, self.parts, False, self.extra) if self.role is Role.ASSISTANT else self


Turns = tuple[Turn, ...]


class Example(Struct, frozen=True):
    """In a pair, `turns` is the prompt. Plain text is one assistant turn, as all of it is trained."""

    kind: Kind
    turns: Turns
    chosen: Turns = ()
    rejected: Turns = ()
    label: bool | None = None
    tools: tuple[dict[str, Any], ...] = ()
    extra: dict[str, Any] = {}

    @property
    def all_turns(self) -> Turns:
        return self.turns + self.chosen + self.rejected

    @property
    def characters(self) -> int:
        return sum(len(turn.reasoning) + len(turn.text) for turn in self.all_turns)

    @property
    def media(self) -> list[Media]:
        return [part for turn in self.all_turns for part in turn.parts if isinstance(part, Media)]


def said(role: Role, text: str) -> Turn:
    return Turn(role, (Text(text),))
