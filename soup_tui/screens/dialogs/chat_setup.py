"""The dialog that sets a chat's models, system prompt, tools and template variables."""

import json
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.suggester import SuggestFromList

from soup_tui.display.conversation import as_json
from soup_tui.display.document import Tone
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.evaluation.chat.models import ChatModel, chat_model
from soup_tui.engine.evaluation.chat.session import Chat
from soup_tui.engine.formats.example import Example, Role, text_turn
from soup_tui.engine.formats.tool_definitions import read_tool_definitions, tool_name
from soup_tui.engine.inference.saved_providers import usable_providers
from soup_tui.engine.training.runs.registry import list_runs
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_input import TextEditor, TextInput

_MODEL_HINT = "a run, a model or an endpoint"
_EXAMPLES = "a Hub name, a folder, or PROVIDER://MODEL"


class ChatSetup(NamedTuple):
    models: list[ChatModel]
    context: Example
    max_tokens: int


class ChatSetupDialog(Dialog):
    """Edits what a chat's replies depend on, and gives the result to `accept`."""

    DEFAULT_CSS = """
    ChatSetupDialog {
        #frame { width: 96%; max-width: 120; padding: 0; }
        VerticalScroll { height: auto; max-height: 80vh; scrollbar-size-vertical: 1; }
        Horizontal { height: auto; }
        Input { width: 1fr; }
        #max-tokens { width: 16; }
        TextArea { height: auto; max-height: 30vh; scrollbar-size-vertical: 1; }
        Input, TextArea { background: $surface; border: round $foreground 25%; padding: 0 1; }
        Input, TextArea { border-title-color: $foreground 60%; }
        Input:focus, TextArea:focus { border: round $primary 80%; border-title-color: $text-primary; }
        Input:focus { background-tint: transparent; }
    }
    """
    BINDINGS = [
        key("ctrl+s", "save", "save", "Use these settings, and ask for the last replies again", show=True),
        key("tab", "app.focus_next", "next field", "Go to the next field", show=True),
    ]

    def __init__(self, chat: Chat, context: Example, accept: Callable[[ChatSetup], object]) -> None:
        super().__init__("set up the chat")
        self._chat = chat
        self._chat_context = context
        self._accept = accept
        names = list(dict.fromkeys(run.stored_state().name for run in list_runs()))
        if chat.main_model:
            names.append(chat.main_model.untuned.name)
        names += [name for name in usable_providers() if name not in names]
        caption(self.frame, self._heading, [(f"models: {', '.join([*names, _EXAMPLES])}", Tone.DIM)])

        self.model_fields = [
            TextInput(side.name, placeholder=_MODEL_HINT, suggester=SuggestFromList(names))
            for side in chat.sides
        ]
        self.max_tokens = TextInput(str(chat.max_tokens), id="max-tokens")
        self.system = _editor(context.text_of(Role.SYSTEM))
        self.tools = _editor(as_json(context.tools, indent=2) if context.tools else "")
        self.variables = _editor(as_json(context.template_kwargs) if context.template_kwargs else "")
        labelled_fields: list[tuple[TextInput | TextEditor, str]] = [
            *zip(self.model_fields, ("left model", "right model"), strict=True),
            (self.max_tokens, "max tokens"),
            (self.system, "system prompt"),
            (self.tools, "tools, as a JSON list"),
            (self.variables, "template variables, as a JSON object"),
        ]
        for field, label in labelled_fields:
            field.cursor_blink = False
            caption(field, label)

    def body(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            yield Horizontal(*self.model_fields, self.max_tokens)
            yield from (self.system, self.tools, self.variables)

    def on_mount(self) -> None:
        self.set_focus(self.model_fields[0])

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_save(self) -> None:
        # Characters that were typed just before this key are still on their way to the field.
        (self.focused or self).call_later(self.answer, lambda: self._accept(self._edited_setup()))

    def show_error(self, error: Exception) -> None:
        caption(self.frame, self._heading, [(explain(error), Tone.BAD)])

    def _edited_setup(self) -> ChatSetup:
        max_tokens = self.max_tokens.value.strip()
        if not max_tokens.isdecimal() or not int(max_tokens):
            raise InputError("max tokens must be a whole number, 1 or more.")
        current = {side.name: side.model for side in self._chat.sides}
        models = []
        for side, field in zip(self._chat.sides, self.model_fields, strict=True):
            name = field.value.strip()
            named = side.model if name == side.name else current.get(name, name)
            models.append(chat_model(named, self._chat.main_model))
        return ChatSetup(models, self._edited_context(), int(max_tokens))

    def _edited_context(self) -> Example:
        variables = _parsed(self.variables.text.strip() or "{}", "The template variables")
        if not isinstance(variables, dict):
            raise InputError('The template variables must be an object, such as {"enable_thinking": false}.')
        try:
            tools = read_tool_definitions(_parsed(self.tools.text.strip() or "[]", "The tools"))
        except RowError as error:
            raise InputError(f"The tools cannot be read: {error}.") from None
        if not all(map(tool_name, tools)):
            raise InputError("Every tool needs a name.")
        turns = (text_turn(Role.SYSTEM, self.system.text),) if self.system.text.strip() else ()
        context = replace(self._chat_context, turns=turns, template_kwargs=variables)
        # A template with no place for tools gets new ones as Hermes tags, rather than not at all.
        return context if tools == context.tools else replace(context, tools=tools, had_tool_tags=True)


def _editor(text: str) -> TextEditor:
    return TextEditor(text, highlight_cursor_line=False)


def _parsed(text: str, subject: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{subject} are not valid JSON: {error}.") from None
