"""A streaming chat with two models side by side."""

from collections.abc import Sequence
from functools import cached_property

from textual.app import ComposeResult
from textual.containers import Horizontal

from soup_tui.display.chat import show_context
from soup_tui.display.conversation import as_json
from soup_tui.engine.core.text import clip
from soup_tui.engine.evaluation.chat.context import empty_context, trained_context
from soup_tui.engine.evaluation.chat.models import ChatModel
from soup_tui.engine.evaluation.chat.session import Chat
from soup_tui.engine.formats.example import Example, Turns
from soup_tui.screens.background import BackgroundWork, report
from soup_tui.screens.dialogs.chat_pane import ChatPane, MessageBox
from soup_tui.screens.dialogs.chat_setup import ChatSetup, ChatSetupDialog
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class ChatDialog(Dialog):
    """Each of `left` and `right` is a ModelRef, or the name of a run, a model or an endpoint.

    `start` is a row and its turns up to a reply, which both models then write.
    """

    DEFAULT_CSS = """
    ChatDialog {
        align: center top;
        #frame { width: 100%; max-width: 200; height: 1fr; max-height: 100%; padding: 0; border: none; }
        TextView, MessageBox { padding: 0 0 0 1; background: $surface; border: round $foreground 25%; }
        TextView, MessageBox { border-title-color: $foreground; border-subtitle-color: $foreground 60%; }
        TextView:focus, MessageBox:focus { border: round $primary 80%; }
        #context { height: auto; max-height: 25%; }
        ChatPane { width: 1fr; height: 1fr; border-subtitle-align: left; }
        MessageBox { height: auto; max-height: 30%; scrollbar-size-vertical: 1; }
    }
    """
    BINDINGS = [
        yielding_key("escape", "stop", "stop reply", "Stop the replies that are being generated", show=True),
        key("escape", "close", "close", "Close the chat", show=True),
        yielding_key(
            "ctrl+r", "retry", "retry", "Ask again; a reply that was complete is sampled anew", show=True
        ),
        yielding_key(
            "ctrl+z", "take_back", "unsend", "Take back the last message and its replies", show=True
        ),
        yielding_key("ctrl+l", "clear", "restart", "Start the conversation again", show=True),
        yielding_key(
            "ctrl+s", "set_up", "setup", "Set the models, system prompt, tools and variables", show=True
        ),
        yielding_key(
            "ctrl+t", "toggle_result", "message or result", "Type a message instead of a tool's result"
        ),
    ]

    def __init__(self, left: ChatModel, right: ChatModel, start: tuple[Example, Turns] | None = None) -> None:
        super().__init__("")
        self.chat = Chat(left, right, start=start)
        self.context_view = TextView(id="context")
        self.panes = [
            ChatPane(self.chat, history, name, self._redraw)
            for history, name in zip(self.chat.sides, ("left", "right"), strict=True)
        ]
        self.field = MessageBox(highlight_cursor_line=False)
        self.field.cursor_blink = False
        self._skips_result = False

    @cached_property
    def background(self) -> BackgroundWork:
        """Its own, so that all of it ends with the dialog."""
        return BackgroundWork(self.app, lambda: None)

    def body(self) -> ComposeResult:
        yield self.context_view
        yield Horizontal(*self.panes)
        yield self.field

    def on_mount(self) -> None:
        self.set_focus(self.field)
        model = self.chat.main_model
        if self.chat.context is None and model and model.weights:
            self.background.start_in_child(
                "context", trained_context, (model,), self._use_context, failed=self._go_on_without_context
            )
            self._redraw()
        else:
            self._use_context(self.chat.context or empty_context(model))

    def on_unmount(self) -> None:
        self.background.cancel_all()
        self.chat.close()

    def _use_context(self, context: Example) -> None:
        self.chat.context = context
        self._generate()

    def _go_on_without_context(self, error: Exception) -> None:
        report(self.app, error)
        self._use_context(empty_context(self.chat.main_model))

    def _generate(self, sampled: Sequence[bool] = (False, False)) -> None:
        """Ask for the replies that are due. They wait until the context is known."""
        self._skips_result = False
        if self.chat.context is not None:
            # Local models take turns, and the tuned one is usually on the right.
            for pane, is_sampled in reversed(list(zip(self.panes, sampled, strict=True))):
                pane.generate(self.background, sampled=is_sampled)
        self._redraw(to_end=True)

    def _redraw(self, *, to_end: bool = False) -> None:
        for pane in self.panes:
            pane.redraw(to_end=to_end)
        self.context_view.show(show_context(self.chat.context))
        caption(self.context_view, "both models are given")
        caption(self.field, self._field_title(), "enter sends · ctrl+j starts a new line")
        self.refresh_bindings()

    def _field_title(self) -> str:
        if call := self.chat.unanswered_call:
            if self._skips_result:
                return "message · ctrl+t for the tool's result"
            return f"result of {call.name} {clip(as_json(call.arguments), 30)} · ctrl+t for a message"
        return "text to continue" if self.chat.continues_text else "message"

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_generating = any(pane.is_generating for pane in self.panes)
        conditions = {
            "stop": is_generating,
            "close": not is_generating,
            "set_up": self.chat.context is not None,
        }
        return conditions.get(action, True)

    def on_message_box_submitted(self, event: MessageBox.Submitted) -> None:
        if self.chat.unanswered_call and not self._skips_result:
            self.chat.add_result(event.text)
        elif event.text.strip() or (self.chat.continues_text and self.chat.sides[0].entries):
            self.action_stop()
            self.chat.add_message(event.text)
        self._generate()

    def action_stop(self) -> None:
        for pane in self.panes:
            pane.stop(self.background)
        self._redraw()

    def action_retry(self) -> None:
        self.action_stop()
        removed = [side.remove_last_reply() for side in self.chat.sides]
        # Greedy decoding would only give a complete reply again.
        self._generate([entry is not None and not entry.was_interrupted for entry in removed])

    def action_take_back(self) -> None:
        self.action_stop()
        self.field.load_text(self.chat.take_back())
        self.field.move_cursor(self.field.document.end)
        self._skips_result = False
        self._redraw(to_end=True)

    def action_clear(self) -> None:
        self.action_stop()
        self.chat.clear()
        self._redraw()

    def action_toggle_result(self) -> None:
        self._skips_result = not self._skips_result
        self._redraw()

    def action_set_up(self) -> None:
        if self.chat.context is not None:
            self.app.push_screen(ChatSetupDialog(self.chat, self.chat.context, self._use_setup))

    def _use_setup(self, setup: ChatSetup) -> None:
        """Each model whose prompt or weights have changed writes its last reply again."""
        affects_both = (setup.context, setup.max_tokens) != (self.chat.context, self.chat.max_tokens)
        for pane, model in zip(self.panes, setup.models, strict=True):
            if affects_both or model != pane.history.model:
                pane.stop(self.background)
                pane.history.remove_last_reply()
                pane.history.model = model
        self.chat.max_tokens = setup.max_tokens
        self._use_context(setup.context)
