"""The Health screen: a dataset's findings, their evidence and their fixes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import Styled, Tone
from soup_tui.display.evidence import show_evidence, show_fix
from soup_tui.display.report import severity_label
from soup_tui.engine.checks.user_checks import needs_this_process
from soup_tui.engine.core.decision import WHOLE_DATASET
from soup_tui.engine.core.dismissed_flags import DismissedFlags
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import values_of
from soup_tui.engine.data.columns import column_versions
from soup_tui.engine.quality.commands.score import Scorecard, ScoreOptions, score
from soup_tui.engine.quality.health import dismissed_findings, stages_for
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import Confirmation
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.health_dismissals import ask_to_dismiss, ask_to_restore
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_TASK = "checking"
# The menu of checks that Health does not run by itself, and their operations.
_SLOW_CHECKS = {
    "toxicity, by a classifier": "toxicity",
    "perplexity and coherence": "filter",
    "each row's loss under the model": "loss",
    "questions from test sets": "decontaminate",
    "topics": "topics",
}


class HealthScreen(BenchScreen):
    """What is wrong with the curated view, worst first. With a model, its template is checked too.

    A fix changes the journal and never the file. The checks run again after each change.

    A flag that you dismiss as not a problem counts in no report, gate or fix, until its row changes. The
    dismissed ones are listed last, where the same key takes them back.
    """

    TAB = "health"
    DEFAULT_CSS = "HealthScreen.-narrow .split > LineList { height: auto; min-height: 3; max-height: 50%; }"
    BINDINGS = [
        key("enter", "open_rows('browse')", "rows", "Show the finding's rows in Browse", show=True),
        key("r", "open_rows('review')", "review", "Review the finding's rows, one by one", show=True),
        key("a", "fix", "fix", "Preview the finding's fix, and apply it as one undo step", show=True),
        yielding_key(
            "i",
            "not_a_problem",
            "not a problem",
            "Dismiss the row or the whole finding, or take that back",
            show=True,
        ),
        key("c", "more_checks", "more checks", "Show the opt-in signals, or run a slow check", show=True),
        key("w", "write_report", "report", "Write this as an HTML report", show=True),
        yielding_key("right,l", "step(1)", "next flagged row", "Show the finding's next row"),
        yielding_key("left,h", "step(-1)", "previous flagged row", "Show the finding's previous row"),
        yielding_key("J,space", "read(1)", "scroll down", "Scroll down the evidence"),
        yielding_key("K", "read(-1)", "scroll up", "Scroll up the evidence"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.list = LineList(self._line, moved=lambda _: self.sync(), classes="pane")
        self.evidence = TextView(classes="pane")
        self.findings: list[Finding] = []
        self._dismissed = DismissedFlags()
        # The findings, and after them an entry for each check with dismissed flags.
        self._entries: list[Finding] = []
        self._shows_signals = False
        self._checked_inputs: object = None
        self._shown: Finding | None = None
        # The index of the current row, among those of the finding that is shown.
        self._row_index = 0
        self._waiting: Sequence[str] = []

    def body(self) -> ComposeResult:
        yield Container(self.list, self.evidence, classes="split")

    def _model_options(self) -> dict[str, Any]:
        """The app's model and mask settings as options of `score`, or none if they are unset or invalid."""
        try:
            settings = self.bench.mask_settings
        except InputError:
            return {}
        return values_of(settings) if settings else {}

    def _score_options(self) -> dict[str, Any]:
        return self._model_options() | {"signals": self._shows_signals}

    def _inputs(self) -> object:
        """Whatever the findings depend on."""
        toxicity_versions = [saved for saved, name in column_versions(self.bench.data) if name == "toxicity"]
        return self.bench.version, self._score_options(), toxicity_versions

    def _list(self, findings: Sequence[Finding]) -> None:
        self.findings = list(findings)
        self._entries = [*findings, *dismissed_findings(self._dismissed)]

    def _start_checks(self, options: ScoreOptions) -> None:
        data = self.bench.data
        background = self.bench.background
        self._dismissed = DismissedFlags()
        self._list([])
        self._waiting = stages_for(data, options)
        if needs_this_process():
            work = partial(score.run, data, options)
            background.start(_TASK, work, self._finished, partial=self._show_progress, failed=self._failed)
        else:
            background.start_in_child(
                _TASK,
                score.run,
                (data, options),
                self._finished,
                partial=self._show_progress,
                failed=self._failed,
            )

    def _finished(self, result: Scorecard) -> None:
        self._dismissed = result.dismissed
        self._show_progress((result.findings, []))

    def _failed(self, error: Exception) -> None:
        self._show_progress(([Finding("error", Severity.MAJOR, explain(error)), *self.findings], []))

    def _show_progress(self, update: tuple[Sequence[Finding], Sequence[str]]) -> None:
        """Show the findings so far. Once the cursor has been moved, it stays with its finding."""
        selected = self._finding if self.list.cursor else None
        findings, self._waiting = update
        self._list(findings)
        keys = [finding.key for finding in findings]
        cursor = keys.index(selected.key) if selected and selected.key in keys else 0
        self.list.update(len(self._entries), cursor)
        self.bench.changed()

    def sync(self) -> None:
        inputs = self._inputs()
        if inputs != self._checked_inputs and "journal" not in self.bench.background:
            self._checked_inputs = inputs
            self._start_checks(ScoreOptions(**self._score_options()))
        self._sync_list(has_model=bool(self._model_options()))
        self._sync_evidence()

    def _sync_list(self, *, has_model: bool) -> None:
        self.list.when_empty = "Checking…" if self._waiting else "Nothing is wrong."
        self.list.update(len(self._entries))
        if self._waiting:
            caption(self.list, "findings", f"still to come: {', '.join(self._waiting)}")
            return
        title = "findings" if any(finding.severity for finding in self.findings) else "nothing is wrong"
        if self._dismissed:
            title += f" · {self._dismissed.total:,} dismissed"
        caption(self.list, title, "" if has_model else "m adds a model's checks")

    def _sync_evidence(self) -> None:
        finding = self._finding
        if finding is self._shown:
            return
        # A stage that ends gives the findings anew, which should not move the user's place in one.
        if not (finding and self._shown and finding.key == self._shown.key):
            self._row_index = 0
        self._shown = finding
        self._draw_evidence()

    def _draw_evidence(self) -> None:
        finding = self._shown
        if finding is None:
            caption(self.evidence, "", "")
            self.evidence.show([])
            return
        title = finding.check
        hints = [f"a: {finding.fix.label}"] if finding.fix else []
        if len(finding.rows) > 1:
            place = f"{self._row_index + 1:,} of {len(finding.rows):,}"
            title += f" · row {finding.rows[self._row_index]:,} · {place}"
            hints.append("← → other rows")
        if finding.rows:
            hints.append("J K scroll")
        caption(self.evidence, title, " · ".join(hints))
        self.evidence.show(show_evidence(self.bench.data, finding, self._row_index))

    @property
    def _finding(self) -> Finding | None:
        return self._entries[self.list.cursor] if self._entries else None

    def _line(self, index: int, width: int) -> Styled:
        finding = self._entries[index]
        return [
            severity_label(finding.severity),
            (finding.message, Tone.PLAIN if finding.severity else Tone.DIM),
        ]

    def action_step(self, direction: int) -> None:
        if self._shown and self._shown.rows:
            self._row_index = max(min(self._row_index + direction, len(self._shown.rows) - 1), 0)
            self._draw_evidence()

    async def action_open_rows(self, tab: str) -> None:
        finding = self._finding
        if finding and finding.rows:
            self.bench.select_rows(finding.check, finding.rows, finding.marks, finding.explain)
            self.bench.move(self._row_index)
            await self.app.run_action(f"show({tab!r})")

    def action_not_a_problem(self) -> None:
        finding = self._finding
        if finding is None:
            return
        if self.list.cursor >= len(self.findings):
            ask_to_restore(self, finding, self._row_index)
            return
        inputs = self._checked_inputs
        ask_to_dismiss(self, finding, self._row_index, partial(self._hide, inputs, finding))

    def _hide(self, inputs: object, finding: Finding, rows: Sequence[int]) -> None:
        """Take dismissed flags off the list at once, as checking a large dataset again for each is slow."""
        if self._waiting or inputs != self._checked_inputs:
            return
        self._checked_inputs = self._inputs()
        self._dismissed.add(finding.check, rows or [WHOLE_DATASET])
        dismissed = set(rows)
        remaining = []
        for each in self.findings:
            if each.check != finding.check or bool(each.rows) != bool(rows):
                remaining.append(each)
            elif not dismissed.issuperset(each.rows):
                remaining.append(each if dismissed.isdisjoint(each.rows) else each.without(dismissed))
        self._list(remaining)
        self.list.update(len(self._entries))
        if len(rows) < len(finding.rows) and self._finding:
            self._shown = self._finding
            self._row_index = min(self._row_index, max(len(self._shown.rows) - 1, 0))
            self._draw_evidence()

    def action_fix(self) -> None:
        finding = self._finding
        if not finding or not finding.fix:
            self.say("this finding has no fix")
            return
        fix = finding.fix

        def apply() -> None:
            self.decide_by(
                fix,
                lambda: self.say(f"done: {fix.label}"),
                "score",
                fix=finding.check,
                **self._model_options(),
            )

        self.app.push_screen(Confirmation(fix.label, show_fix(self.bench.data, finding, fix), apply))

    def action_more_checks(self) -> None:
        def toggle_signals() -> None:
            self._shows_signals = not self._shows_signals
            self.sync()

        choices: dict[str, Callable[[], object]] = {
            name: partial(self.call_later, self.action_operate, operation)
            for name, operation in _SLOW_CHECKS.items()
        }
        signals = "the signals: short replies, refusals and other doubtful flags"
        choices[f"{'hide' if self._shows_signals else 'show'} {signals}"] = toggle_signals
        self.app.push_screen(Menu("more checks", choices, lambda chosen: chosen()))

    def action_write_report(self) -> None:
        output = f"{self.bench.data.name.partition('.')[0]}.html"
        self.operate("score", {"output": output, **self._score_options()})

    def action_read(self, pages: int) -> None:
        self.evidence.action_page(pages)
