"""A model's reply, taken apart into its text, its reasoning and its tool calls."""

from msgspec import Struct

from soup_tui.engine.formats.example import Part, Reasoning, Role, Text, ToolCall, Turn


class ModelReply(Struct, frozen=True, kw_only=True):
    """`raw` is what was generated before the stop token, and `text` is the answer that a user would read.

    `stopped` is false if a limit on tokens ended it. `leaked_tokens` are the template's control tokens that
    are left in the text, and `has_broken_call` says that a tool call was begun which cannot be read.
    """

    raw: str
    text: str
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    stopped: bool = True
    leaked_tokens: tuple[str, ...] = ()
    has_broken_call: bool = False

    def as_turn(self) -> Turn:
        parts: list[Part] = [Reasoning(self.reasoning)] if self.reasoning else []
        if self.text or not self.calls:
            parts.append(Text(self.text))
        return Turn(Role.ASSISTANT, (*parts, *self.calls))
