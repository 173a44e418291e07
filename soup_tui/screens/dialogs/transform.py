"""The dialog of a bulk change: a small form, above a live diff of the rows that it would change."""

from functools import partial
from itertools import count as count_from
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from textual.app import ComposeResult
from textual.timer import Timer

from soup_tui.display.document import GAP, Document, Tone, line
from soup_tui.display.report import show_finding, show_result_summary_first
from soup_tui.display.row_difference import show_row_change
from soup_tui.engine.command.files.transform import TransformOptions, transform
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.options import OptionValues, build, given_among, narrowed
from soup_tui.engine.data.bulk_batches import Effect
from soup_tui.engine.data.bulk_changes import Transformed, describe_effect, findings_of
from soup_tui.engine.data.output import beside
from soup_tui.engine.transforms.live_preview import full_count, quick_look
from soup_tui.engine.transforms.options import Changes
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.transform_forms import TransformForm
from soup_tui.screens.workbench import OpenDataset
from soup_tui.widgets.form import Form
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

if TYPE_CHECKING:
    from soup_tui.screens.base import BenchScreen

_HELP_LINES = 3
_WORKER = "previewing"
# Counting starts a process, so it waits for a pause in the typing.
_SECONDS_BEFORE_COUNTING = 0.4
# A smaller dataset is counted sooner than a process starts.
_MAX_BYTES_COUNTED_HERE = 2 << 20


class TransformDialog(Dialog):
    """Changes the rows in view. `effect` is that of the options in the form, once it is known."""

    DEFAULT_CSS = """
    TransformDialog {
        #frame { width: 100%; max-width: 140; height: 1fr; max-height: 100%; }
        TextView { height: 1fr; background: $surface; border-top: solid $foreground 25%; }
        TextView { border-title-color: $foreground; }
    }
    """
    BINDINGS = [
        key("enter", "submit", "submit", "Make this change, as one undo step", show=True),
        yielding_key("pagedown", "read(1)", "more rows", "Scroll down the preview", show=True),
        yielding_key("pageup", "read(-1)", "earlier rows", "Scroll up the preview"),
    ]

    def __init__(self, screen: "BenchScreen", form: TransformForm) -> None:
        selection = screen.bench.selection
        super().__init__(f"{form.title} · {selection.label if selection else 'all rows'}")
        self._owner = screen
        self._bench = screen.bench
        self._tag = form.tag
        self._positions = np.sort(np.array(selection.positions, np.int64)) if selection else None
        by_name = {parameter.name: parameter for parameter in transform.parameters}
        self.form = Form([by_name[name] for name in (*form.fields, "output")], form.values)
        self.form.styles.height = len(self.form.fields) + _HELP_LINES
        self.preview = TextView()
        self.preview.can_focus = False
        self.effect: Effect | None = None
        self._previewed: Changes | None = None
        self._timer: Timer | None = None

    def body(self) -> ComposeResult:
        yield self.form
        yield self.preview

    def on_mount(self) -> None:
        self.form.focus_field()
        self.on_form_changed()

    def on_unmount(self) -> None:
        self._stop_preview()

    def action_read(self, pages: int) -> None:
        self.preview.action_page(pages)

    def _stop_preview(self) -> None:
        self._bench.background.cancel(_WORKER)
        if self._timer:
            self._timer.stop()

    def on_form_changed(self) -> None:
        try:
            changes = narrowed(build(TransformOptions, self.form.values), Changes)
        except InputError as error:
            self._previewed = None
            self._show_failure(error)
            return
        if changes == self._previewed:
            return
        self._stop_preview()
        self._previewed = changes
        self.effect = None
        arguments = self._bench.data, changes, self._positions
        background = self._bench.background
        if not given_among(changes, Changes):
            self._show_message("Fill in the form, and the rows that it changes appear here.", Tone.DIM)
        elif changes.function:  # The user's code never runs in the app's own process.
            self._show_message("Trying it on the first rows…", Tone.DIM)
            start = partial(
                background.start_in_child,
                _WORKER,
                quick_look,
                arguments,
                lambda look: self._show(look[0], "" if look[1] else " (only these were tried)"),
                failed=self._show_failure,
            )
            self._timer = self.set_timer(_SECONDS_BEFORE_COUNTING, start)
        else:
            look = partial(quick_look, *arguments)
            background.start(
                _WORKER, look, partial(self._after_quick_look, changes), failed=self._show_failure
            )

    def _after_quick_look(self, changes: Changes, look: tuple[Effect, bool]) -> None:
        effect, is_whole = look
        if is_whole:
            self._show(effect)
            return
        show_so_far = partial(self._show, note=" so far…")
        show_so_far(effect)
        arguments = self._bench.data, changes, self._positions
        background = self._bench.background
        if self._bench.data.index.size <= _MAX_BYTES_COUNTED_HERE:
            background.start(_WORKER, partial(full_count, *arguments), self._show, failed=self._show_failure)
            return
        start = partial(
            background.start_in_child,
            _WORKER,
            full_count,
            arguments,
            self._show,
            partial=show_so_far,
            failed=self._show_failure,
        )
        self._timer = self.set_timer(_SECONDS_BEFORE_COUNTING, start)

    def _show_message(self, text: str, tone: Tone) -> None:
        caption(self.preview, "preview")
        self.preview.show([line(text, tone)])

    def _show_failure(self, error: Exception) -> None:
        self._stop_preview()
        self.effect = None
        self._show_message(explain(error), Tone.WARN)

    def _show(self, effect: Effect, note: str = "") -> None:
        document: Document = [show_finding(finding) for finding in findings_of(effect)]
        if effect.needs_file:
            cause = f"This needs a new file, as {effect.needs_file}. Enter writes one and opens it."
            document.append(line(cause, Tone.WARN))
            self.form.show_defaults({"output": self._new_file()})
        for difference in effect.differences:
            document += [*([GAP] if document else []), *show_row_change(difference)]
        caption(self.preview, describe_effect(effect) + note)
        empty = [line("No row changes." if not note else "No row has changed yet.", Tone.DIM)]
        self.preview.show(document or empty, keep_place=self.effect is not None)
        self.effect = effect

    def _new_file(self) -> Path:
        tags = (f".{self._tag}" + (f"-{number}" if number > 1 else "") for number in count_from(1))
        return next(path for tag in tags if not (path := beside(self._bench.data, tag)).exists())

    def _scope(self) -> OptionValues:
        """Name the rows in view by their query where that still finds them, so a recipe can repeat it."""
        selection = self._bench.selection
        if selection is None or self._positions is None:
            return {}
        query = selection.query
        is_filter = query and (query.search or query.where)
        if query and not query.limit and (not is_filter or selection.edits == self._bench.edits_digest):
            return {"search": query.search, "search_regex": query.regex, "where": query.where}
        index = self._bench.data.index
        index.reach(int(self._positions[-1]) + 1)
        return {"rows": list(map(index.number, self._positions.tolist()))}

    def action_submit(self) -> None:
        # Characters that were typed just before this key are still on their way to the field.
        (self.focused or self).call_later(self.answer, self._start)

    def _start(self) -> None:
        values = self.form.values
        effect = self.effect
        if effect and effect.needs_file and not values["output"]:
            values["output"] = self._new_file()
        # The preview has shown the rows that cannot take the change.
        is_loss_seen = bool(effect and effect.issues.rows)
        values |= self._scope() | {"apply": not values["output"], "allow_loss": is_loss_seen}
        options = build(TransformOptions, values)
        if not given_among(options, Changes):
            raise InputError("Say what to change.")
        data = self._bench.data
        with transform.guarded(data, options):
            if options.apply:
                data.journal.check_writable()
        self._bench.operations.start(transform, data, options, self._finish, is_for_view=False)
        self._bench.command = transform.command_line(data, options)
        self._bench.changed()

    def _finish(self, result: Transformed) -> None:
        app = self._bench.app
        if not result.passed:
            app.push_screen(DocumentDialog("transform", show_result_summary_first(result)))
        elif result.output:
            app.notify(result.summary)
            app.post_message(OpenDataset([result.output]))
        elif result.applied:
            self._bench.read_journal()
            self._owner.say(f"done: {result.label}; u undoes it")
        else:
            self._owner.say("no row changed")

    def show_error(self, error: Exception) -> None:
        self.form.show_error(explain(error))
