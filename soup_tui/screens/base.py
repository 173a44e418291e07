"""What the numbered screens have in common: the bars around them, and the keys that work on all of them."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, TypeVar

from textual import events, on
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from soup_tui.display.conversation import show_action
from soup_tui.display.document import Span, Styled, Tone, single_line, width_of
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.decision import Proposal, State
from soup_tui.engine.core.options import OptionValues, build, parameters, values_of
from soup_tui.engine.core.progress import Status
from soup_tui.engine.core.provenance import Provenance
from soup_tui.engine.core.text import count
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.data.history.snapshot import file_provenance
from soup_tui.engine.data.proposals import propose_edit_of
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.screens.action_history import ActionHistory
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.dialogs.help import help_page
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.workbench import MASK_KEYS, Workbench
from soup_tui.widgets.bar import Bar, Item, KeyBar
from soup_tui.widgets.keys import CANCEL_OPERATION, first_key, key, yielding_key

if TYPE_CHECKING:
    from pathlib import Path

    from soup_tui.engine.command.operation import Operation
    from soup_tui.engine.core.records import Record
    from soup_tui.engine.core.result import Result
    from soup_tui.engine.curation.unmatched import Unmatched
    from soup_tui.engine.data.dataset import Dataset
    from soup_tui.engine.data.row import Row

TABS = ("browse", "health", "masks", "review", "dedup", "train", "evaluate", "tools")
TAB_BINDINGS = [
    yielding_key(str(n), f"app.show('{tab}')", tab, f"Go to {tab.title()}") for n, tab in enumerate(TABS, 1)
]
_PROGRESS_CELLS = 10
_PROGRAM_NAME = " soup-tui "
# In a narrower terminal, the other tabs show only their numbers.
_MIN_WIDTH_FOR_TAB_NAMES = 78

T = TypeVar("T")
R = TypeVar("R", bound="Result")


def _progress_spans(status: Status) -> list[Span]:
    if not status.fraction:
        return [(f" {status.label} ", Tone.DIM)]
    filled = round(status.fraction * _PROGRESS_CELLS)
    return [
        (f" {status.stage} ", Tone.DIM),
        ("━" * filled, Tone.KEY),
        (f"{'─' * (_PROGRESS_CELLS - filled)} {status.fraction:4.0%} ", Tone.DIM),
    ]


class BenchScreen(Screen[None]):
    """The base class of the numbered screens.

    A subclass composes its `body`, and updates it from the workbench in `sync`. Its docstring is its help.
    """

    DEFAULT_CSS = """
    BenchScreen {
        .title { background: $panel; }
        .pane {
            width: 1fr;
            height: 1fr;
            background: $background;
            border: round $foreground 25%;
            border-title-color: $foreground;
            border-subtitle-color: $foreground 60%;
            border-subtitle-align: left;
        }
        .pane:focus, .pane.-entered { border: round $primary 80%; }
        TextView.pane { padding-left: 1; }
        .split { layout: horizontal; height: 1fr; }
        &.-narrow .split { layout: vertical; }
        &.-narrow .split > LineList { height: 40%; }
        &.-wide .split > LineList { width: 45%; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]
    AUTO_FOCUS = "LineList"
    BINDINGS = [
        key("u", "undo(False)", "undo", "Undo your latest decision", show=True),
        key("U,ctrl+r", "undo(True)", "redo", "Redo the decision that was undone"),
        key("H", "history", "history", "List every decision, and undo any of your own"),
        yielding_key(
            "R", "unmatched", "unmatched", "Relink or dismiss the decisions whose rows have changed"
        ),
        key("x", "operate('export')", "export", "Write the curated dataset to a file", show=True),
        key("m", "choose_model", "model", "Choose the model, chat template and loss mask"),
        key("o", "app.pick_dataset", "open", "Open another dataset"),
        yielding_key(
            "O", "app.pick_dataset(True)", "open together", "Open another dataset together with this one"
        ),
        key("y", "copy_command", "copy command", "Copy the latest action as a command line"),
        CANCEL_OPERATION,
        key("question_mark", "help", "help", "Explain this screen and list its keys", show=True),
        key("q", "app.quit", "quit", "Quit; decisions are saved and training continues", show=True),
        *TAB_BINDINGS,
    ]
    TAB: ClassVar[str]

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench = bench
        self._title = Bar(self._title_items, classes="title")
        self._keys = KeyBar()

    def compose(self) -> ComposeResult:
        yield self._title
        yield Bar(self._tab_items)
        yield from self.body()
        yield self._keys

    def body(self) -> ComposeResult:
        """The widgets between the tabs and the key bar."""
        raise NotImplementedError

    def sync(self) -> None:
        """Update the widgets from the workbench."""
        raise NotImplementedError

    def redraw(self) -> None:
        if self._keys.is_mounted:
            self._title.refresh()
            self.sync()

    def on_screen_resume(self) -> None:
        self.redraw()

    def say(self, text: str) -> None:
        """Show a short status message in the key bar."""
        self._keys.flash(text)

    def _dataset_facts(self) -> list[str]:
        data = self.bench.data
        rows = count(len(data.index), "row")
        facts = [
            data.format.name if data.format else "no known format",
            rows if data.index.is_complete else f"{rows} so far",
        ]
        # A count that rose while a reviewer reads a row would tell them what someone else thinks of it.
        awaiting = data.journal.reviews.open_assignments(data.journal.author)
        held_out, disputed = (
            len(positions) - int(among(awaiting, positions).sum())
            for positions in (data.journal.dropped, data.journal.positions_in(State.DISPUTED))
        )
        if dropped := held_out - disputed:
            facts.append(f"{dropped:,} dropped")
        if disputed:
            facts.append(f"{disputed:,} disputed")
        model_path = str(self.bench.settings.get("base") or "")
        if model_name := model_path.rstrip("/").rpartition("/")[2]:
            facts.append(model_name)
        return facts

    def _title_items(self, width: int) -> list[Item]:
        left: list[Span] = [(f" {self.bench.data.name}", Tone.BOLD)]
        if self.bench.unmatched:
            left.append((f" · {len(self.bench.unmatched):,} unmatched: R", Tone.WARN))
        left += [(f" · {fact}", Tone.DIM) for fact in self._dataset_facts()]
        right = self._progress_items()
        room = max(width - sum(width_of(item.spans) for item in right), 0)
        if width_of(left) + len(_PROGRAM_NAME) < room:
            left.insert(0, (_PROGRAM_NAME, Tone.KEY))
        return [Item(single_line(left, room)), *right]

    def _progress_items(self) -> list[Item]:
        status = self.bench.operations.status or self.bench.background.status
        items = [Item(_progress_spans(status))] if status else []
        if self.bench.operations.commands:
            hint = [(f" {first_key(CANCEL_OPERATION)}", Tone.KEY), (" cancel ", Tone.DIM)]
            items.append(Item(hint, CANCEL_OPERATION.action))
        return items

    def _tab_items(self, width: int) -> list[Item]:
        items = []
        for number, tab in enumerate(TABS, 1):
            if tab == self.TAB:
                spans = [(f" {number} {tab.title()} ", Tone.CURRENT)]
            else:
                name = f" {tab.title()} " if width >= _MIN_WIDTH_FOR_TAB_NAMES else " "
                spans = [(f" {number}", Tone.KEY), (name, Tone.DIM)]
            items.append(Item(spans, f"app.show('{tab}')"))
        return items

    def remember(self, operation_name: str, **values: object) -> None:
        """Record the command line that does what was just done, for the user to copy."""
        operation = load_operation(operation_name)
        self.bench.command = operation.command_line(self.bench.data, build(operation.options, values))

    def decide_by(
        self, proposal: Proposal, then: Callable[[], object], operation_name: str, **values: object
    ) -> None:
        """Save a proposal as the decision of this operation with these options, so a recipe can repeat it."""
        operation = load_operation(operation_name)
        rule = operation.as_rule(build(operation.options, values))
        self.bench.decide(replace(proposal, repeat=rule), then)
        self.remember(operation_name, **values)

    def decide(self, proposal: Proposal, then: Callable[[], object] = lambda: None) -> None:
        """Save a decision about particular rows, and call `then` once it is on disk."""
        from soup_tui.engine.command.journal.decide import DecideOptions

        self.bench.decide(proposal, then)
        if proposal.changes:
            self.remember("decide", **values_of(DecideOptions.of(proposal)))

    @property
    def history(self) -> ActionHistory:
        return self.bench.histories[self.TAB]

    def decide_in(self, steps: Sequence[tuple["Dataset", Proposal]]) -> None:
        """Save decisions on rows of any datasets, such as a run's sources, as one entry of `history`."""
        from soup_tui.engine.command.journal.decide import DecideOptions, decide

        saved = []
        try:
            for data, proposal in steps:
                self.bench.change_journal(data, partial(data.apply, proposal, quickly=True))
                saved.append(data)
                self.bench.command = decide.command_line(data, DecideOptions.of(proposal))
        finally:
            if saved:
                self.history.record(saved)

    def reverse_own(self, *, redo: bool, first: int = 0) -> str:
        """Undo or redo the latest entry of `history`, and return what was done, and where."""
        actions = self.history.to_redo() if redo else self.history.to_undo(first)
        if not actions:
            return f"nothing to {'redo' if redo else 'undo'} here"
        undo = load_operation("undo")
        for data, _, number, action in actions:
            self.bench.change_journal(data, partial(data.journal.reverse, action, quickly=True))
            self.bench.command = undo.command_line(data, build(undo.options, {"redo": redo, "step": number}))
        places = "; ".join(f"in {saved.place}: {saved.action.label}" for saved in actions)
        return f"{'redone' if redo else 'undone'} {places}"

    def edit_of(self, seen: "Row", record: "Record") -> Proposal:
        """Propose an edit of a row of the open dataset, whose file may have been replaced meanwhile."""
        return propose_edit_of(seen, self.bench.data.row(seen.number), record)

    async def action_edit_row(self) -> None:
        from soup_tui.screens.dialogs.edit import EditDialog

        if row := self.bench.row:
            await self.app.push_screen(EditDialog(row, lambda record: self.decide(self.edit_of(row, record))))

    def action_edit_outside(self) -> None:
        from soup_tui.screens.external_editor import edit_outside

        if row := self.bench.row:
            record = edit_outside(self.app, row)
            if record is not None:
                self.decide(self.edit_of(row, record))

    async def ask_line(
        self,
        title: str,
        accept: Callable[[str], object],
        *,
        value: str = "",
        hint: str = "",
        words: Sequence[str] = (),
    ) -> None:
        """Ask for one line of text, which starts as `value`. `words` are offered as completions."""
        from soup_tui.screens.dialogs.prompt import PromptDialog

        await self.app.push_screen(PromptDialog(title, accept, value=value, hint=hint, words=words))

    def action_history(self) -> None:
        data = self.bench.data
        self.bench.background.start("history", lambda _: file_provenance(data), self._show_history)

    def _show_history(self, provenance: Provenance) -> None:
        """List the journal's steps, and after them an entry for the steps that made the file."""
        from soup_tui.display.provenance import show_provenance
        from soup_tui.engine.data.opinions import visible_actions

        actions = visible_actions(self.bench.data.journal)

        def show_earlier() -> None:
            self.app.push_screen(DocumentDialog("history", show_provenance(provenance)))

        def draw(index: int | None, _width: int) -> Styled:
            if index is None:
                return [(f"before these: {count(len(provenance.steps), 'step')} made this file…", Tone.PLAIN)]
            return show_action(actions[index])

        def explain_enter(index: int | None) -> str:
            return "enter lists those steps" if index is None else "enter undoes a step, or brings it back"

        def pick(index: int | None) -> None:
            if index is None:
                show_earlier()
                return
            action = actions[index]
            self.bench.reverse(action)
            self.say(f"{'redone' if action.undone else 'undone'}: {action.label}")
            self.remember("undo", redo=action.undone, step=index + 1)

        if provenance.steps and not actions:
            show_earlier()
            return
        entries: list[int | None] = [*reversed(range(len(actions)))]
        if provenance.steps:
            entries.append(None)
        self.app.push_screen(Menu("history", entries, pick, draw, explain_enter))

    def action_unmatched(self) -> None:
        from soup_tui.screens.dialogs.unmatched import UnmatchedDialog

        bench = self.bench

        def accept(chosen: Sequence["Unmatched"], dismiss: bool) -> None:
            def saved() -> None:
                self.say(f"{'dismissed' if dismiss else 'relinked'} {count(len(chosen), 'decision')}")
                if bench.unmatched:
                    self.action_unmatched()

            rows = [] if len(chosen) == len(bench.unmatched) else [each.row for each in chosen]
            bench.relink(chosen, dismiss, saved)
            self.remember("relink", apply=not dismiss, dismiss=dismiss, rows=rows)

        if bench.unmatched:
            self.app.push_screen(UnmatchedDialog(bench.data, bench.unmatched, accept))
        else:
            self.say("no drop or edit is unmatched")

    def action_undo(self, redo: bool) -> None:
        if self.history:  # The open dataset's latest decision may be an older one, and unrelated.
            self.say(self.reverse_own(redo=redo))
            return
        if step := self.bench.undo(redo=redo):
            self.say(f"{'redone' if redo else 'undone'}: {step.label}")
        else:
            self.say("nothing to redo" if redo else "nothing to undo")
        self.remember("undo", redo=redo)

    def ask(
        self,
        title: str,
        options_class: type[T],
        values: Mapping[str, object],
        accept: Callable[[T], object],
        *,
        settled: Collection[str] = (),
    ) -> None:
        """Ask for options in a generated form. An InputError from `accept` is shown there.

        The cursor does not start on a field that is `settled`.
        """
        from soup_tui.screens.dialogs.options import OptionsDialog

        self.app.push_screen(
            OptionsDialog(
                title,
                parameters(options_class),
                values,
                lambda given: accept(build(options_class, given)),
                settled=settled,
            )
        )

    def action_choose_model(self) -> None:
        def accept(settings: MaskSettings) -> None:
            self.bench.settings |= {MASK_KEYS[name]: value for name, value in values_of(settings).items()}

        self.ask("model", MaskSettings, self.mask_values(), accept)

    def mask_values(self) -> OptionValues:
        """The chosen model and its masking settings, by option name."""
        return {
            name: self.bench.settings[key] for name, key in MASK_KEYS.items() if key in self.bench.settings
        }

    def action_operate(self, name: str) -> None:
        if action := load_operation(name).traits.app_action:
            self.app.call_later(self.app.run_action, action, self)
        else:
            self.operate(name, {})

    def action_transform(self) -> None:
        from soup_tui.screens.bulk_actions import offer_transforms

        offer_transforms(self)

    def runs_to_compare(self) -> "Sequence[Path]":
        """The folders of the runs that the user has chosen on this screen."""
        return ()

    def action_compare_runs(self) -> None:
        from soup_tui.screens.run_choice import choose_and_compare

        choose_and_compare(self.bench, self.runs_to_compare())

    def run_to_serve(self) -> str | None:
        """The folder of the run or checkpoint that the user has chosen on this screen."""
        return None

    def action_export_model(self) -> None:
        from soup_tui.screens.model_export import export_run

        if run := self.run_to_serve():
            export_run(self, run)

    def action_verify(self) -> None:
        from soup_tui.screens.model_export import verify_run

        if run := self.run_to_serve():
            verify_run(self, run)

    def operate(self, name: str, values: Mapping[str, object]) -> None:
        """Open an operation's form, filled in with these values."""
        from soup_tui.screens.operation_form import OperationForm

        OperationForm(self, load_operation(name)).open(values)

    def run_operation(self, operation: "Operation[R]", options: object, done: Callable[[R], object]) -> None:
        """Run an operation whose result selects rows, and record its command line for the user to copy."""
        self.bench.operations.start(operation, self.bench.data, options, done, is_for_view=True)
        self.bench.command = operation.command_line(self.bench.data, options)

    def _app_command_line(self) -> str:
        words = ["soup-tui", *self.bench.data.shell_words()]
        if model := self.bench.settings.get("base"):
            words += ["--model", shlex.quote(model)]
        return " ".join(words)

    @on(events.ScreenSuspend)
    @on(events.ScreenResume)
    def _repaint(self) -> None:
        """Draw every line anew, since `render_strip` draws emoji differently behind a dialog."""
        for widget in self.walk_children(Widget):
            widget.refresh()

    def action_copy_command(self) -> None:
        command = self.bench.command or self._app_command_line()
        self.app.copy_to_clipboard(command)
        self.app.push_screen(
            DocumentDialog.of_text("copied; if your terminal ignored that, select it with shift", command)
        )

    def action_help(self) -> None:
        self.app.push_screen(DocumentDialog(self.TAB.title(), help_page(self)))
