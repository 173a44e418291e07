"""The Evaluate screen: a run's scorecard, the rows behind it, and the way back to the training data."""

import os
from dataclasses import replace
from pathlib import Path

from textual import events
from textual.app import ComposeResult

from soup_tui.display.document import Styled, Tone
from soup_tui.display.runs import phase_label
from soup_tui.display.scorecard_page import ScorecardPage
from soup_tui.engine.core.options import build
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.blind_review import BlindReview, WinRate
from soup_tui.engine.evaluation.commands.evaluate import EvalOptions
from soup_tui.engine.evaluation.outcomes import CaseSelection, Outcome
from soup_tui.engine.evaluation.scorecard import CaseResult
from soup_tui.engine.training.runs.registry import find_run
from soup_tui.engine.training.runs.run import Run
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.dialogs.prompt import PromptDialog
from soup_tui.screens.evaluate_follow_ups import FollowUps
from soup_tui.screens.evaluate_notice import error_notice, state_notice
from soup_tui.screens.evaluate_rows import EvaluateRows
from soup_tui.screens.evaluate_runner import EvaluateRunner, ListedRun
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import yielding_key as key
from soup_tui.widgets.link_list import LinkList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_ROW_ACTIONS = ("blame_row", "edit_case", "read")
_RESULT_ACTIONS = ("blame_failures", "filter", "choose_metric", "review", "export_pairs", "break_down")


class EvaluateScreen(BenchScreen):
    """Is the tuned model better, where is it worse, and which training rows are to blame?

    A bar is the 95% interval of a difference, with better to the right; one that crosses the line is no clear
    difference. Every metric, count, group and cell opens its rows, worst regression first.

    From a row, b lists the training rows that may have taught the mistake, to drop or edit for the next run.
    """

    TAB = "evaluate"
    AUTO_FOCUS = ""
    VERTICAL_BREAKPOINTS = [(0, "-short"), (40, "-tall")]
    DEFAULT_CSS = """
    EvaluateScreen {
        LinkList, EvaluateRows, &.-result #notice { display: none; }
        &.-result LinkList, &.-result.-tall EvaluateRows, &.-result.-on-rows EvaluateRows { display: block; }
        &.-result.-short.-on-rows LinkList { display: none; }
        &.-tall LinkList.pane { height: auto; min-height: 3; max-height: 45%; }
        #error { height: auto; max-height: 5; padding: 0 1; background: $background; }
        #notice.pane { padding: 1 2; }
        &.-narrow #upper { layout: vertical; height: auto; }
        &.-narrow #upper > LineList.pane { height: 7; }
        &.-narrow #upper > TextView.pane { height: auto; max-height: 21vh; }
        &.-narrow #beside { display: none; }
        &.-narrow #stacked { display: block; }
    }
    """
    BINDINGS = [
        key("c", "cancel", "cancel eval", "Stop evaluating; the replies so far are kept", show=True),
        key("enter", "follow", "show rows", "Show the rows of this metric, count, group or cell", show=True),
        key("b", "blame_row", "blame", "List the training rows most likely to be behind this row", show=True),
        key("B", "blame_failures", "blame all", "List the training rows behind all the failures", show=True),
        key("f", "filter", "outcome", "Show only the rows that are worse, wrong or better", show=True),
        key("escape", "leave_rows", "scorecard", "Go back to the scorecard", show=True),
        key("e", "edit_case", "fix row", "Edit this evaluated row, if its reference is wrong", show=True),
        key("a", "review", "A/B review", "Judge the two models' replies blind, for a win rate", show=True),
        key("p", "chat", "chat", "Chat with both models, starting from the current row", show=True),
        key("s", "start", "run eval", "Evaluate the run, with the options of last time", show=True),
        key("S", "ask_options", "eval options", "Evaluate with other data, metrics or baseline", show=True),
        key("r", "choose_run", "choose run", "Choose the run to evaluate, or name its folder", show=True),
        key("M", "choose_metric", "metric", "Choose the metric that orders and counts the rows", show=True),
        key(
            "D", "break_down", "break down", "Break the results down by topic, length or a column", show=True
        ),
        key("enter", "browse_case", "browse row", "Open this evaluated row in Browse", show=True),
        key("C", "compare_runs", "compare runs", "Compare this run with another", show=True),
        key("X", "export_model", "export model", "Export the run's model, to serve it", show=True),
        key("V", "verify", "verify server", "Check that a server runs this model as trained"),
        key("P", "export_pairs", "export pairs", "Write the A/B verdicts as preference pairs for DPO"),
        key(
            "u", "undo(False)", "undo", "Undo your latest edit, drop or verdict here, in any file", show=True
        ),
        key("J,space", "read(1)", "replies down", "Scroll down the replies"),
        key("K", "read(-1)", "replies up", "Scroll up the replies"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.runner = EvaluateRunner(bench, self._show_evaluation)
        self.error = TextView(id="error")
        self.error.can_focus = False
        self.error.display = False
        self.notice = TextView(id="notice", classes="pane")
        self.page = LinkList[CaseSelection](self._show_rows, classes="pane")
        self.rows = EvaluateRows()
        self._win_rate: WinRate | None = None
        self._was_busy = False
        self._waiting_dialog: Dialog | None = None

    def body(self) -> ComposeResult:
        yield from (self.error, self.notice, self.page, self.rows)

    def on_screen_resume(self) -> None:
        self.runner.refresh()
        self._read_verdicts()
        dialog = self._waiting_dialog
        self._waiting_dialog = None
        if dialog and self.runner.run and self.bench.evaluated_run == self.runner.run.folder:
            self.app.push_screen(dialog)

    def _present(self, dialog: Dialog) -> None:
        if self.is_active:
            self.app.push_screen(dialog)
        elif self.runner.run:
            self._waiting_dialog = dialog
            self.bench.evaluated_run = self.bench.evaluated_run or self.runner.run.folder
            self.app.notify("The suspects are ready, and open when you are back on Evaluate.")

    def sync(self) -> None:
        runner = self.runner
        self.error.display = bool(runner.error)
        self.error.show(error_notice(runner))
        if runner.evaluation is None:
            caption(self.notice, runner.run.state.name if runner.run else "evaluate")
            self.notice.show(state_notice(runner, self.bench.background.status))
        if runner.is_busy != self._was_busy:
            self._was_busy = runner.is_busy
            self.refresh_bindings()

    def _show_evaluation(self) -> None:
        evaluation = self.runner.evaluation
        self._win_rate = None
        self._waiting_dialog = None
        self.bench.background.cancel("verdicts", *FollowUps.TASKS)
        self.set_class(evaluation is not None, "-result")
        self.remove_class("-on-rows")
        if evaluation:
            scorecard = evaluation.result.scorecard
            size = count(scorecard.rows, "row")
            title = f"{scorecard.tuned_name} against {scorecard.base_name} · {scorecard.name}, {size}"
            caption(self.page, title, "enter opens the rows · B finds the training rows behind the failures")
            self.rows.show(CaseSelection(scorecard, scorecard.main))
            self._show_page(keep_place=False)
            self._read_verdicts()
        self.set_focus(self.page if evaluation else None)
        self.refresh_bindings()
        self.redraw()

    def _show_page(self, *, keep_place: bool = True) -> None:
        if self.runner.evaluation and self.rows.selection:
            options, result = self.runner.evaluation
            has_gate = bool(options.fail_under or options.no_regression)
            page = ScorecardPage(result, self.rows.selection, self._win_rate, has_gate)
            self.page.show(page.lines, keep_place=keep_place)

    def _read_verdicts(self) -> None:
        if self.runner.evaluation is None:
            return
        result = self.runner.evaluation.result

        def read(_: Progress) -> WinRate | None:
            return BlindReview(Run(result.run), result.scorecard).win_rate()

        def show(win_rate: WinRate | None) -> None:
            self._win_rate = win_rate
            self._show_page()

        self.bench.background.start("verdicts", read, show)

    def _show_rows(self, selection: CaseSelection) -> None:
        self.rows.show(selection)
        self._show_page()
        self._go_to_rows(is_on_rows=True)
        self.set_focus(self.rows.list)

    def _go_to_rows(self, *, is_on_rows: bool) -> None:
        self.set_class(is_on_rows, "-on-rows")
        self.refresh_bindings()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.focused:
            self._go_to_rows(is_on_rows=self.rows in event.widget.ancestors)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        runner = self.runner
        has_result = runner.evaluation is not None
        is_on_rows = has_result and self.has_class("-on-rows")
        return {
            **dict.fromkeys(_RESULT_ACTIONS, has_result),
            **dict.fromkeys(_ROW_ACTIONS, self._current_case is not None),
            "browse_case": is_on_rows and self._current_case is not None,
            "follow": has_result and not is_on_rows,
            "leave_rows": is_on_rows,
            "cancel": runner.is_busy,
            "start": runner.run is not None and not runner.is_busy,
            **dict.fromkeys(("chat", "export_model", "verify"), runner.run is not None),
            "compare_runs": len(runner.runs or ()) > 1,
        }.get(action, True)

    @property
    def _current_case(self) -> CaseResult | None:
        """The current row, if it is in sight."""
        is_shown = self.has_class("-on-rows") or self.has_class("-tall")
        return self.rows.current if self.runner.evaluation and is_shown else None

    # The evaluation

    def action_start(self) -> None:
        self.runner.start(build(EvalOptions, self.runner.values))

    def action_ask_options(self) -> None:
        self.ask("evaluate", EvalOptions, self.runner.form_values, self.runner.start, settled=["run"])

    def action_cancel(self) -> None:
        self.runner.cancel()

    def action_choose_run(self) -> None:
        def draw(run: ListedRun | None, width: int) -> Styled:
            if run is None:
                return [("name the folder of another run…", Tone.KEY)]
            note = "  evaluated" if run.latest else ""
            name = [phase_label(run.state.phase), (run.state.name, Tone.PLAIN), (note, Tone.GOOD)]
            return [*name, (f"  {run.folder.parent}", Tone.DIM)]

        def accept(run: ListedRun | None) -> None:
            if run:
                self.runner.choose(run.folder)
            else:
                self._ask_for_folder()

        if self.runner.runs:
            self.app.push_screen(Menu("run", [*self.runner.runs, None], accept, draw))
        else:
            self._ask_for_folder()

    def _ask_for_folder(self) -> None:
        def accept(name: str) -> None:
            self.runner.choose(find_run(os.path.expanduser(name.strip())).folder)  # noqa: PTH111

        self.app.push_screen(PromptDialog("the run's folder", accept, hint="the one that has its run.json"))

    def runs_to_compare(self) -> list[Path]:
        return [self.runner.run.folder] if self.runner.run else []

    async def action_break_down(self) -> None:
        def accept(columns: str) -> None:
            self.runner.start(build(EvalOptions, self.runner.values | {"by": columns}))

        cases = self.rows.cases
        columns = dict.fromkeys(
            ["topic", "length", "source", *(cases[0].case.example.extra if cases else ())]
        )
        await self.ask_line("break down by", accept, hint=", ".join(columns), words=list(columns))

    # The rows

    def action_follow(self) -> None:
        if selection := self.page.target or self.rows.selection:
            self._show_rows(selection)

    def action_leave_rows(self) -> None:
        self._go_to_rows(is_on_rows=False)
        self.set_focus(self.page)

    def action_filter(self) -> None:
        if selection := self.rows.selection:
            choices = {"all rows": CaseSelection(selection.scorecard, selection.metric)}
            for outcome in Outcome:
                narrowed = replace(selection, outcome=outcome)
                choices[f"{outcome.label(selection.metric)} ({len(narrowed.indexes()):,})"] = narrowed
            title = " · ".join(filter(None, [selection.group, selection.metric.name]))
            self.app.push_screen(Menu(title, choices, self._show_rows))

    def action_choose_metric(self) -> None:
        if selection := self.rows.selection:
            choices = {each.name: replace(selection, metric=each) for each in selection.scorecard.metrics}
            self.app.push_screen(Menu("order the rows by", choices, self._show_rows))

    def action_read(self, pages: int) -> None:
        self.rows.read(pages)

    # What follows from them

    @property
    def _follow_ups(self) -> FollowUps:
        assert self.runner.evaluation
        return FollowUps(self, self.runner.evaluation, self._present)

    def action_undo(self, redo: bool) -> None:
        """The open dataset is not in sight here, so its other decisions are left alone."""
        self.say(self.reverse_own(redo=redo))
        self._read_verdicts()

    def action_blame_row(self) -> None:
        if self.rows.selection and self.rows.current:
            self._follow_ups.blame_row(self.rows.selection, self.rows.current)

    def action_blame_failures(self) -> None:
        if selection := self.rows.selection:
            is_shown = self.has_class("-on-rows")
            everything = CaseSelection(selection.scorecard, selection.metric)
            self._follow_ups.blame_failures(selection if is_shown else everything)

    def action_edit_case(self) -> None:
        if self.rows.current:
            self._follow_ups.edit(self.rows.current)

    def action_browse_case(self) -> None:
        if self.rows.current:
            self._follow_ups.browse(self.rows.current)

    def action_review(self) -> None:
        self.action_leave_rows()  # The win rate will be on the scorecard.
        self._follow_ups.review()

    def run_to_serve(self) -> str | None:
        return str(self.runner.values["run"]) if self.runner.run else None

    def action_export_pairs(self) -> None:
        values = self.runner.values
        self.operate("blind_review", {"run": values["run"], "output": "reviewed-pairs.jsonl"})

    def action_chat(self) -> None:
        from soup_tui.engine.training.trained_model import checkpoint_named, model_of_run
        from soup_tui.screens.dialogs.chat import ChatDialog

        if self.runner.run is None:
            return
        values = self.runner.values
        tuned = model_of_run(Run(self.runner.run.folder), checkpoint_named(values["run"]))
        current = self._current_case
        start = (current.case.example, current.case.prompt) if current and current.case.prompt else None
        self.app.push_screen(ChatDialog(values.get("against") or tuned.untuned, tuned, start))
