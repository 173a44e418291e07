"""Describes how a reply's parts are marked up. A description is learned from a template, or built in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import ToolCall


class CallsRead(NamedTuple):
    """Tool calls, and the offset after the markup that ends them."""

    calls: list[ToolCall]
    end: int


class CallReader(Protocol):
    """Reads the call that starts at an offset, or returns None if there is no whole call."""

    def read(self, text: str, start: int, tools: Sequence[Record]) -> CallsRead | None: ...


@dataclass(frozen=True)
class CallMarkup:
    """Tool calls that follow `opener`, with `separator` between any two and `terminator` after the last."""

    opener: re.Pattern[str]
    reader: CallReader
    separator: re.Pattern[str] | None = None
    # The tags that only a call has. The first shows that a call was begun.
    tags: tuple[str, ...] = ()
    terminator: re.Pattern[str] | None = None

    def read(self, text: str, start: int, tools: Sequence[Record]) -> CallsRead | None:
        """Read as many calls as follow one another from the end of the opener."""
        calls: list[ToolCall] = []
        end = start
        while found := self.reader.read(text, start, tools):
            calls += found.calls
            end = found.end
            separator = self.separator.match(text, end) if self.separator else None
            if separator is None:
                break
            start = separator.end()
        if self.terminator and (terminator := self.terminator.match(text, end)):
            end = terminator.end()
        return CallsRead(calls, end) if calls else None


class ReasoningMarkup(NamedTuple):
    """What opens and what closes a block of reasoning."""

    opener: re.Pattern[str]
    closer: str


@dataclass(frozen=True)
class ReplyMarkup:
    """All the markup that a reply may properly have."""

    reasoning: tuple[ReasoningMarkup, ...] = ()
    calls: tuple[CallMarkup, ...] = ()
    # Patterns for the markup that stands between the parts, such as the header of a channel.
    frames: tuple[str, ...] = ()
    # Whether a call is a JSON object with no markup around it, as in Llama 3.
    has_bare_calls: bool = False
    # Whether a reply without reasoning is trained with no end to the block that the prompt opens.
    may_leave_block_open: bool = False

    def followed_by(self, other: "ReplyMarkup") -> "ReplyMarkup":
        """Both descriptions together. Where both fit, this one is used."""
        return ReplyMarkup(
            self.reasoning + other.reasoning,
            self.calls + other.calls,
            self.frames + other.frames,
            self.has_bare_calls or other.has_bare_calls,
            self.may_leave_block_open or other.may_leave_block_open,
        )
