"""One model's side of a chat: what was typed, and what this model replied."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.engine.evaluation.chat.models import ChatModel, name_of
from soup_tui.engine.formats.example import Role, ToolCall, Turn, Turns
from soup_tui.engine.inference.model_reply import ModelReply


class Entry(NamedTuple):
    """One turn. `step` numbers the message or tool result that it is or follows, alike on both sides."""

    turn: Turn
    step: int
    # The rest is set only for a reply that was generated in this chat.
    reply: ModelReply | None = None
    author: str = ""
    was_sampled: bool = False
    was_interrupted: bool = False


@dataclass
class History:
    """A model, and the conversation as that model sees it."""

    model: ChatModel
    entries: list[Entry] = field(default_factory=list)

    @property
    def name(self) -> str:
        return name_of(self.model)

    @property
    def turns(self) -> Turns:
        return tuple(entry.turn for entry in self.entries)

    @property
    def unanswered_call(self) -> ToolCall | None:
        """The first call of the last reply that has no result yet."""
        for results, turn in enumerate(reversed(self.turns)):
            if turn.role is not Role.TOOL:
                return turn.calls[results] if results < len(turn.calls) else None
        return None

    @property
    def needs_reply(self) -> bool:
        is_prompted = bool(self.entries) and self.entries[-1].turn.role is not Role.ASSISTANT
        return is_prompted and self.unanswered_call is None

    def add_reply(self, reply: ModelReply, *, sampled: bool = False, interrupted: bool = False) -> None:
        """Append a reply. Its calls get ids, which some templates need to match them with their results."""
        earlier_calls = sum(len(turn.calls) for turn in self.turns)
        calls = tuple(
            call if call.id else replace(call, id=f"call{number:05d}")
            for number, call in enumerate(reply.calls, earlier_calls + 1)
        )
        turn = replace(reply, calls=calls).as_turn()
        self.entries.append(Entry(turn, self.entries[-1].step, reply, self.name, sampled, interrupted))

    def remove_last_reply(self) -> Entry | None:
        """Remove the last entry, if it is a reply that was generated in this chat."""
        return self.entries.pop() if self.entries and self.entries[-1].reply else None
