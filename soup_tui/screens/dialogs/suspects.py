"""The dialog with the training rows that are suspected of some failures."""

from collections.abc import Sequence
from functools import partial

from textual.app import ComposeResult

from soup_tui.display.document import Styled, Tone, line, single_line
from soup_tui.display.suspects import failures_lines, show_suspect, suspect_line, suspects_heading
from soup_tui.engine.core.decision import Proposal, Verb
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.proposals import propose, propose_edit_of
from soup_tui.engine.data.row import Row
from soup_tui.engine.evaluation.attribution.suspects import Attribution, Suspect, locate, propose_drops
from soup_tui.engine.training.runs.run import Run
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.document import Confirmation
from soup_tui.screens.dialogs.edit import EditDialog
from soup_tui.screens.workbench import BrowseRows
from soup_tui.widgets.bar import KeyBar
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_FINDING_AGAIN = "finding the suspects again"
_SECONDS_BETWEEN_POLLS = 0.5


class SuspectsDialog(Dialog):
    """The likely rows come first, and are marked. A decision goes to the journal of the row's own source."""

    DEFAULT_CSS = """
    SuspectsDialog {
        align: center top;
        #frame { width: 100%; max-width: 160; height: 1fr; max-height: 100%; }
        Canvas { margin-bottom: 1; }
        LineList { height: auto; max-height: 45%; background: $surface; margin-bottom: 1; }
        TextView { height: 1fr; background: $surface; }
    }
    """
    BINDINGS = [
        key("d", "drop", "drop", "Drop the row, or restore a dropped one", show=True),
        yielding_key("space", "mark", "mark", "Mark the row, or unmark it", show=True),
        yielding_key("D", "drop_marked", "drop marked", "Drop the marked rows, as one undo step", show=True),
        key("e", "edit", "edit", "Edit the row", show=True),
        key("u", "undo", "undo", "Undo the latest decision that you made here", show=True),
        yielding_key("enter", "browse", "browse row", "Open these rows in Browse, at this one", show=True),
        key("y", "copy_command", "copy command", "Copy the latest action as a command line"),
        yielding_key("J", "read(1)", "replies down", "Scroll down the current row"),
        yielding_key("K", "read(-1)", "replies up", "Scroll up the current row"),
    ]

    def __init__(
        self,
        owner: BenchScreen,
        run: Run,
        run_name: str,
        attribution: Attribution,
        suspects: Sequence[Suspect],
    ) -> None:
        failures = attribution.failures
        subject = f"row {failures[0].number:,}" if len(failures) == 1 else count(len(failures), "failure")
        super().__init__(f"suspects for {subject}, among {count(attribution.searched, 'trained row')}")
        self._owner = owner
        self._run = run
        self._run_name = run_name
        self._attribution = attribution
        self.suspects = suspects
        self.marked = {index for index, suspect in enumerate(suspects) if suspect.evidence.is_likely}
        # What was decided before this dialog opened is not undone from it.
        self._first_own_entry = len(owner.history)
        lines = failures_lines(attribution)
        self.summary = Canvas()
        self.summary.styles.height = len(lines)
        self.summary.show(lambda width, height: [single_line(spans, width) for spans in lines])
        self.list = LineList(self._line, moved=lambda _: self._show(), heading=suspects_heading)
        self.detail = TextView()

    def body(self) -> ComposeResult:
        yield from (self.summary, self.list, self.detail)

    def on_mount(self) -> None:
        self.list.update(len(self.suspects))
        self.set_focus(self.list)
        self._show()
        self.set_interval(_SECONDS_BETWEEN_POLLS, self._follow_changes)

    def on_unmount(self) -> None:
        self._owner.bench.background.cancel(_FINDING_AGAIN)

    def _follow_changes(self) -> bool:
        """If a file has changed, find the rows in it again, and return True."""
        bench = self._owner.bench
        datasets = {id(each.found.data): each.found.data for each in self.suspects}.values()
        changed = [data.name for data in datasets if data is not None and data.index.has_changed()]
        if not changed:
            return False

        def found(suspects: list[Suspect]) -> None:
            self.suspects = suspects
            self._say(f"{changed[0]} has changed, and its rows were found again")
            self._show()

        if _FINDING_AGAIN not in bench.background:
            self._say(f"{changed[0]} has changed; finding the rows again")
            # The workbench is about to open its own file again, and the rows are looked for after that.
            if not bench.data.index.has_changed():
                find = partial(locate, self._run, self._attribution, [bench.data])
                bench.background.start(
                    _FINDING_AGAIN, find, found, failed=lambda error: self._say(explain(error))
                )
        return True

    def _say(self, text: str) -> None:
        self.query_one(KeyBar).flash(text)

    def _require_current_files(self) -> None:
        if self._follow_changes():
            raise InputError("A file has changed, and its rows are being found again. Try again in a moment.")

    def _line(self, index: int, width: int) -> Styled:
        return suspect_line(self.suspects[index], width, is_marked=index in self.marked)

    def _show(self) -> None:
        self.list.refresh()
        self.detail.show(show_suspect(self.suspects[self.list.cursor]))
        footnote = f"{len(self.marked):,} marked ● · a heuristic, and no proof · changes apply to later runs"
        caption(self.frame, self._heading, [(footnote, Tone.DIM)])

    def _current(self) -> tuple[Dataset, Row]:
        self._require_current_files()
        return self.suspects[self.list.cursor].found.require()

    def _decide(self, steps: Sequence[tuple[Dataset, Proposal]]) -> None:
        self._owner.decide_in(steps)
        self._say(", ".join(proposal.label for _, proposal in steps))
        self._show()

    def action_drop(self) -> None:
        data, row = self._current()
        self.marked.discard(self.list.cursor)
        if row.dropped:
            self._decide([(data, propose(Verb.KEEP, row.number))])
        else:
            self._decide(propose_drops([self.suspects[self.list.cursor]], self._run_name))
            self.list.action_move(1)

    def action_mark(self) -> None:
        self.marked ^= {self.list.cursor}
        self.list.action_move(1)
        self._show()

    def action_drop_marked(self) -> None:
        self._require_current_files()
        rows = {index: self.suspects[index].found.row for index in sorted(self.marked)}
        indexes = [index for index, row in rows.items() if row and not row.dropped]
        out_of_sight = sum(index not in self.list.in_sight for index in indexes)

        def drop() -> None:
            self._require_current_files()
            self._decide(propose_drops([self.suspects[index] for index in indexes], self._run_name))

        if not indexes:
            self._say("no marked row is left to drop; space marks one")
        elif out_of_sight:
            question = f"Drop {count(len(indexes), 'marked row')}, with {out_of_sight:,} out of sight?"
            advice = line("esc goes back to the list, where you can read them.", Tone.DIM)
            self.app.push_screen(Confirmation("drop the marked rows", [line(question), advice], drop))
        else:
            drop()

    def action_edit(self) -> None:
        data, row = self._current()
        index = self.list.cursor

        def save(record: Record) -> None:
            self.marked.discard(index)
            self._decide([(data, propose_edit_of(row, data.row(row.number), record))])

        turns = row.example.turns + row.example.chosen if row.example else ()
        self.app.push_screen(EditDialog(row, save, start_at=turns[-1].text if turns else ""))

    def action_undo(self) -> None:
        self._say(self._owner.reverse_own(redo=False, first=self._first_own_entry))
        self._show()

    def action_browse(self) -> None:
        data, row = self._current()
        rows = (suspect.found.row for suspect in self.suspects if suspect.found.data is data)
        numbers = [each.number for each in rows if each]
        label = f"suspects of {self._run_name}"
        self.app.post_message(BrowseRows(data, label, numbers, numbers.index(row.number)))

    def action_copy_command(self) -> None:
        self._owner.action_copy_command()

    def action_read(self, pages: int) -> None:
        self.detail.action_page(pages)
