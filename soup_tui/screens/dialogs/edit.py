"""The dialog that edits a row."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice

from textual.app import ComposeResult
from textual.worker import Worker

from soup_tui.display.document import Styled, Tone, line, wrap
from soup_tui.display.drafts import field_line, field_note, field_title
from soup_tui.engine.annotation.drafts.fields import FieldKind
from soup_tui.engine.annotation.drafts.problems import load_validator, new_problems
from soup_tui.engine.annotation.drafts.row_draft import RowDraft
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Oversized, Record
from soup_tui.engine.data.row import Row
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.widgets.bar import Bar
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.keys import first_key, key, yielding_key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_input import TextEditor
from soup_tui.widgets.turn_list import TurnList

_MAX_BYTES = 16 << 20
# A text area takes seconds to wrap a longer text.
_MAX_CHARACTERS = 1 << 20
_TOO_LONG = "This is too long to edit here. Press E in Browse to use $EDITOR."
_MESSAGE_LINES = 2
_SAVE = key("ctrl+s", "save", "save", "Save the edit in the journal", show=True)
_TO_LIST = yielding_key("escape", "focus_list", "turns", "Go to the list of turns, to change them", show=True)


class EditDialog(Dialog):
    """Edits a row: a list of its turns and other fields, and below it the text of the current one.

    The focus starts in the last turn that has the text `start_at`.
    """

    DEFAULT_CSS = """
    EditDialog {
        #frame { width: 100%; max-width: 140; height: 100%; max-height: 48; padding: 0; }
        TurnList { height: auto; max-height: 45%; background: $surface; }
        TextArea { height: 1fr; scrollbar-size-vertical: 1; background: $surface; }
        TextArea { border: round $foreground 25%; border-title-color: $foreground 60%; }
        TextArea:focus { border: round $primary 80%; border-title-color: $text-primary; }
        .turn-keys { background: $panel; }
        Canvas { height: 2; padding: 0 1; }
    }
    """
    BINDINGS = [
        _SAVE,
        key("tab", "next_field(1)", "next field", "Go to the next field", show=True),
        yielding_key("shift+tab", "next_field(-1)", "previous field", "Go to the previous field"),
        _TO_LIST,
        key("ctrl+t", "toggle_json", "JSON", "Switch between the turns and the whole JSON", show=True),
        key("escape", "cancel", "cancel", "Leave without saving", show=True),
    ]

    def __init__(self, row: Row, accept: Callable[[Record], object], start_at: str = "") -> None:
        if isinstance(row.raw, Oversized) or len(row.raw) > _MAX_BYTES:
            raise InputError(
                f"Row {row.number:,} is over {_MAX_BYTES >> 20} MiB, too large to edit here. "
                "Press E in Browse to use $EDITOR."
            )
        super().__init__(f"edit row {row.number:,}")
        self._accept = accept
        self.draft = draft = RowDraft(row)
        draft.select_text(start_at)
        self._validator_loading: Worker[None] | None = None
        self._can_check_calls = False
        self.list = TurnList(
            lambda index, _: field_line(draft, draft.fields[index], self._problem(index)),
            moved=self._select,
            picked=lambda _: self.action_focus_text(),
        )
        self.editor = TextEditor(highlight_cursor_line=False)
        self.editor.cursor_blink = False
        self._turn_keys = Bar(partial(self.list.key_items, first_key(_TO_LIST)), classes="turn-keys")
        self._message = Canvas()
        self._shows_json = not draft.fields
        # The text of the editor that the draft has. Anything else has yet to be given to it.
        self._taken_text = ""
        # The text that the message under the editor is about.
        self._checked_text = ""
        # The problems that the user has been told of. Saving again accepts them.
        self._warned_of: list[str] = []

    def body(self) -> ComposeResult:
        yield from (self.list, self._turn_keys, self.editor, self._message)

    def on_mount(self) -> None:
        self._load()
        self.set_focus(self.editor)

    async def _start_checking_calls(self) -> None:
        await asyncio.to_thread(load_validator)
        self._can_check_calls = True
        self.list.refresh()
        if self._taken_text == self._checked_text and not self._warned_of:  # No other message is showing.
            self._redraw()

    def _problem(self, index: int) -> str:
        return self.draft.problem(self.draft.fields[index]) if self._can_check_calls else ""

    def on_descendant_focus(self) -> None:
        self._turn_keys.refresh()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_in_field = self.focused is self.editor and not self._shows_json
        if action in ("focus_list", "cancel"):
            return is_in_field == (action == "focus_list")
        return action != "next_field" or not self._shows_json

    def _load(self) -> None:
        """Show the draft's current field, or its JSON."""
        draft = self.draft
        self._shows_json = self._shows_json or not draft.fields
        text = draft.as_json() if self._shows_json else draft.text
        self.editor.read_only = len(text) > _MAX_CHARACTERS
        self.editor.load_text(_TOO_LONG if self.editor.read_only else text)
        self._taken_text = self._checked_text = self.editor.text
        caption(self.editor, "JSON" if self._shows_json else field_title(draft, draft.field))
        self.list.display = not self._shows_json
        self._turn_keys.display = draft.is_conversation and not self._shows_json
        if self._shows_json:
            self.set_focus(self.editor)
        self._redraw()
        self.refresh_bindings()
        if draft.example and draft.example.tools and self._validator_loading is None:
            self._validator_loading = self.run_worker(self._start_checking_calls())

    def _redraw(self) -> None:
        draft = self.draft
        self.list.update(len(draft.fields), draft.index)
        note, tone = (
            ("", Tone.DIM) if self._shows_json else field_note(draft, draft.field, self._problem(draft.index))
        )
        self._say(note, tone)

    def _say(self, text: str, tone: Tone) -> None:
        def lines(width: int, height: int) -> list[Styled]:
            return list(islice(wrap([line(text, tone)], width), _MESSAGE_LINES))

        self._message.display = bool(text)
        self._message.show(lines)

    def show_error(self, error: Exception) -> None:
        self._say(f"Not saved: {error}." if isinstance(error, RowError) else explain(error), Tone.BAD)

    def _take_text(self) -> bool:
        """Give the editor's text to the draft. Return False, and say why, if the draft refuses it."""
        text = self.editor.text
        is_new = text != self._checked_text
        self._checked_text = text
        if text != self._taken_text:
            take = self.draft.set_json if self._shows_json else self.draft.set_text
            try:
                take(text)
            except InputError as error:
                self.show_error(error)
                return False
            self._taken_text = text
        if is_new:
            self._redraw()
        return True

    async def _take_typed_text(self) -> bool:
        """Do the same after the characters that were typed before this key, which are still on their way."""
        arrived = asyncio.Event()
        if self.editor.call_later(arrived.set):
            await arrived.wait()
        return self.is_active and self._take_text()

    def on_text_area_changed(self) -> None:
        # The whole JSON is read only on request, as it is seldom valid while it is typed.
        if not self._shows_json:
            self._take_text()

    def _select(self, index: int) -> None:
        if self._take_text():
            self.draft.select(index)
            self._load()
        else:
            self.list.update(len(self.draft.fields), self.draft.index)
            self.set_focus(self.editor)

    async def action_next_field(self, step: int) -> None:
        if await self._take_typed_text():
            self._select((self.draft.index + step) % len(self.draft.fields))

    def action_focus_text(self) -> None:
        self.set_focus(self.editor)

    async def action_focus_list(self) -> None:
        if await self._take_typed_text():
            self.set_focus(self.list)
        elif self.is_active:
            choices = {"Keep editing": self.action_focus_text, "Go back to its last valid text": self._load}
            await self._ask("this field is not valid", choices)

    def _change(self, change: Callable[[], None], *, then_type: bool = False) -> None:
        """Make a change to the draft, or say why it cannot be made."""
        if not self._take_text():
            return
        try:
            change()
        except InputError as error:
            self.show_error(error)
            return
        self.set_focus(self.editor if then_type else self.list)
        self._load()

    def action_add_turn(self, above: bool) -> None:
        self._change(partial(self.draft.add_turn, above=above), then_type=True)

    def action_delete(self) -> None:
        self._change(self.draft.delete)

    def action_move_turn(self, step: int) -> None:
        self._change(partial(self.draft.move_turn, step))

    def action_change_role(self) -> None:
        self._change(self.draft.change_role)

    def action_toggle_training(self) -> None:
        self._change(self.draft.toggle_training)

    def action_add_reasoning(self) -> None:
        self._change(self.draft.add_reasoning, then_type=True)

    def action_add_call(self) -> None:
        self._change(self.draft.add_call, then_type=True)
        if self.draft.field.kind is FieldKind.CALL:  # Its name is only a suggestion, which typing replaces.
            self.editor.select_all()

    def action_undo(self) -> None:
        self._change(self.draft.undo)

    def action_redo(self) -> None:
        self._change(self.draft.redo)

    async def action_toggle_json(self) -> None:
        if not await self._take_typed_text():
            return
        try:
            self.draft.record()
        except RowError as error:
            self.show_error(error)
            return
        self._shows_json = not self._shows_json
        self._load()

    async def action_save(self) -> None:
        if not await self._take_typed_text():
            return
        try:
            record = self.draft.record()
        except RowError as error:
            self.show_error(error)
            return
        row = self.draft.row
        problems = new_problems(row, row.with_record(record))
        if problems and problems != self._warned_of:
            self._warned_of = problems
            self._say(f"Press {first_key(_SAVE)} again to save anyway. {' '.join(problems)}", Tone.WARN)
        elif repr(record) == repr(row.record):  # As text, since 1, 1.0 and true are equal in Python.
            self.action_close()
        else:
            self.answer(self._accept, record)

    async def action_cancel(self) -> None:
        if await self._take_typed_text() and not self.draft.has_changes:
            self.action_close()
        elif self.is_active:
            choices: dict[str, Callable[[], object]] = {
                "Keep editing": lambda: None,
                "Save": partial(self.call_later, self.action_save),
                "Discard the changes": self.action_close,
            }
            await self._ask("this row has unsaved changes", choices)

    async def _ask(self, title: str, choices: Mapping[str, Callable[[], object]]) -> None:
        """Offer choices. Escape picks none of them, so that no number of escapes loses an edit."""
        await self.app.push_screen(Menu(title, choices, lambda choice: choice()))
