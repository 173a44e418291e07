"""The widgets of the chat: one model's pane, and the box in which messages are typed."""

from collections.abc import Callable

from textual import events
from textual.message import Message

from soup_tui.display.chat import show_history
from soup_tui.display.document import Tone, line
from soup_tui.engine.core.errors import explain
from soup_tui.engine.evaluation.chat.history import History
from soup_tui.engine.evaluation.chat.session import Chat
from soup_tui.engine.inference.model_ref import ModelRef
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.screens.background import BackgroundWork
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_input import TextEditor
from soup_tui.widgets.text_view import TextView

_NOTHING_YET = ModelReply(raw="", text="", stopped=False)


class MessageBox(TextEditor):
    """An editor in which enter submits. It has several lines, so that pasted text stays whole."""

    class Submitted(Message):
        """Enter was pressed."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            self.post_message(self.Submitted(self.text))
            self.load_text("")
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        else:
            return
        event.stop()
        event.prevent_default()


class ChatPane(TextView):
    """One side of a chat, which gets its model's replies in the background and shows them as they come."""

    def __init__(self, chat: Chat, history: History, name: str, on_change: Callable[[], object]) -> None:
        super().__init__()
        self.history = history
        self._chat = chat
        self._worker = f"{name} reply"
        self._on_change = on_change
        # Not None for as long as a reply is awaited.
        self._reply_so_far: ModelReply | None = None
        self._is_sampling = False
        self._error = ""

    @property
    def is_generating(self) -> bool:
        return self._reply_so_far is not None

    def generate(self, background: BackgroundWork, *, sampled: bool = False) -> None:
        """Start on the next reply, if one is due."""
        if self.is_generating or not self.history.needs_reply:
            return
        model = self.history.model
        prompt = self._chat.prompt_for(self.history, sampled=sampled)
        self._reply_so_far = _NOTHING_YET
        self._is_sampling = sampled
        self._error = ""
        background.start(
            self._worker,
            lambda progress: self._chat.responder.reply(model, prompt, progress),
            self._finish,
            partial=self._show_so_far,
            failed=self._fail,
        )

    def stop(self, background: BackgroundWork) -> None:
        """Stop generating, and keep the reply as far as it came."""
        background.cancel(self._worker)
        if self._reply_so_far is not None:
            self.history.add_reply(self._reply_so_far, sampled=self._is_sampling, interrupted=True)
        self._reply_so_far = None
        self._error = ""

    def _show_so_far(self, reply: ModelReply) -> None:
        self._reply_so_far = reply
        self.redraw()

    def _finish(self, reply: ModelReply) -> None:
        self._reply_so_far = None
        self.history.add_reply(reply, sampled=self._is_sampling)
        self._on_change()

    def _fail(self, error: Exception) -> None:
        self._reply_so_far = None
        self._error = explain(error)
        self._on_change()

    def redraw(self, *, to_end: bool = False) -> None:
        """Show the conversation, and follow its end unless the user has scrolled away from there."""
        document = show_history(self.history, self._reply_so_far, continues_text=self._chat.continues_text)
        if self._error:
            document.append(line(self._error, Tone.BAD))
        was_at_end = self.scroll_target_y >= self.max_scroll_y
        self.show(document, keep_place=True)
        if to_end or was_at_end:
            self.action_jump(to_end=True)
        caption(self, self._title(), self._status())

    def _title(self) -> str:
        model = self.history.model
        if not isinstance(model, ModelRef):
            return model
        return f"{'tuned' if model.weights else 'base'} · {model.name}"

    def _status(self) -> str:
        if self._error:
            return "failed"
        if self._reply_so_far is not None:
            return "generating" if self._reply_so_far.raw else "waiting for the model"
        return "waiting for a tool's result" if self.history.unanswered_call else ""
