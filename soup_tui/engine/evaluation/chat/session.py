"""A chat with two models at once. Both get what is typed, and each sees only its own replies."""

import secrets
from typing import Self

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.engine.evaluation.chat.context import context_of, empty_context, trained_context
from soup_tui.engine.evaluation.chat.history import Entry, History
from soup_tui.engine.evaluation.chat.models import ChatModel, Responder, chat_model
from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall, Turns, text_turn
from soup_tui.engine.inference.local_replies import ChatPrompt
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_reply import ModelReply

DEFAULT_MAX_TOKENS = 512
SAMPLING_TEMPERATURE = 0.7
_SEED_BITS = 28


class Chat:
    """`Chat(run)` talks to a run and its base. `Chat(left, right)` takes any runs, models or endpoints.

    `start` is a row and the turns of it to begin with. Without one, the system prompt, tools and template
    variables are the commonest in the run's training rows. Use it as a context manager, or close it.
    """

    def __init__(
        self, left: ChatModel, right: ChatModel | None = None, *, start: tuple[Example, Turns] | None = None
    ) -> None:
        last = chat_model(left if right is None else right)
        beside = last if isinstance(last, ModelRef) else None
        if right is None and not (beside and beside.weights):
            raise InputError("Only a run has a base model to compare with. Name a run, or two models.")
        first = beside.untuned if beside and right is None else chat_model(left, beside)
        self.sides = (History(first), History(last))
        self.max_tokens = DEFAULT_MAX_TOKENS
        self.responder = Responder()
        # None until it is needed, since finding the commonest reads the run's rows.
        self.context: Example | None = None
        if start:
            self._begin_with(*start)

    @property
    def main_model(self) -> ModelRef | None:
        """The local model whose training decides the context: a run's rather than a base, the right first."""
        local = [side.model for side in reversed(self.sides) if isinstance(side.model, ModelRef)]
        return next((model for model in local if model.weights), local[0] if local else None)

    @property
    def continues_text(self) -> bool:
        """Whether the turns are joined as plain text, with no chat template."""
        return self.context is not None and self.context.kind is not Kind.CHAT

    def _begin_with(self, example: Example, turns: Turns) -> None:
        self.context = context_of(example, turns, self.main_model)
        step = 0
        for turn in turns[len(self.context.turns) :]:
            if turn.role is not Role.ASSISTANT:
                step += 1
            for side in self.sides:
                side.entries.append(Entry(turn, step))

    @property
    def _last_step(self) -> int:
        return max((side.entries[-1].step for side in self.sides if side.entries), default=0)

    @property
    def unanswered_call(self) -> ToolCall | None:
        """The call that the next tool result is for."""
        return next(filter(None, (side.unanswered_call for side in self.sides)), None)

    def add_message(self, text: str) -> None:
        """Give both models a user's message, without asking for their replies yet."""
        entry = Entry(text_turn(Role.USER, text), self._last_step + 1)
        for side in self.sides:
            side.entries.append(entry)

    def add_result(self, text: str) -> None:
        """Give the result of `unanswered_call` to each model that is waiting for that very call."""
        wanted = self.unanswered_call
        if wanted is None:
            raise InputError("No tool call is waiting for a result. Send a message instead.")
        step = self._last_step + 1
        for side in self.sides:
            call = side.unanswered_call
            if call and (call.name, call.arguments) == (wanted.name, wanted.arguments):
                result = text_turn(Role.TOOL, text, {"name": call.name, "tool_call_id": call.id})
                side.entries.append(Entry(result, step))

    def take_back(self) -> str:
        """Remove the last message or tool result, and the replies to it. Returns its text."""
        step = self._last_step
        removed = [entry for side in self.sides for entry in side.entries if entry.step == step]
        for side in self.sides:
            side.entries = [entry for entry in side.entries if entry.step != step]
        return removed[0].turn.text if removed else ""

    def clear(self) -> None:
        """Start again, with the same models and context."""
        for side in self.sides:
            side.entries.clear()

    def prompt_for(self, side: History, *, sampled: bool = False) -> ChatPrompt:
        """All that one side's next reply depends on."""
        if self.context is None:
            model = self.main_model
            self.context = trained_context(model) if model else empty_context(None)
        prompt = ChatPrompt(self.context, self.context.turns + side.turns, self.max_tokens)
        if sampled:
            return prompt._replace(temperature=SAMPLING_TEMPERATURE, seed=secrets.randbits(_SEED_BITS))
        return prompt

    def replies(self, progress: Progress = SILENT, *, sampled: bool = False) -> list[ModelReply | None]:
        """Get the replies that are due, left and right. A model that has nothing to answer gives None."""
        replies: list[ModelReply | None] = []
        for side in self.sides:
            reply = None
            if side.needs_reply:
                reply = self.responder.reply(side.model, self.prompt_for(side, sampled=sampled), progress)
                side.add_reply(reply, sampled=sampled)
            replies.append(reply)
        return replies

    def send(self, text: str, progress: Progress = SILENT) -> list[ModelReply | None]:
        """Send a message, and return each model's greedy reply."""
        self.add_message(text)
        return self.replies(progress)

    def send_result(self, text: str, progress: Progress = SILENT) -> list[ModelReply | None]:
        """Send the result of `unanswered_call`. A model replies once all of its calls have results."""
        self.add_result(text)
        return self.replies(progress)

    def close(self) -> None:
        self.responder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
