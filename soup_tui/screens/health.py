"""The Health screen: a dataset's findings, their evidence and their fixes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import Styled, Tone
from soup_tui.display.evidence import show_evidence, show_fix
from soup_tui.display.report import severity_label
from soup_tui.engine.checks.user_checks import needs_this_process
from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.findings import Finding, Severity
from soup_tui.engine.core.options import values_of
from soup_tui.engine.data.scores import score_versions
from soup_tui.engine.quality.commands.score import Scorecard, ScoreOptions, score
from soup_tui.engine.quality.health import stages_for
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import Confirmation
from soup_tui.screens.dialogs.menu import Menu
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
    """

    TAB = "health"
    DEFAULT_CSS = "HealthScreen.-narrow .split > LineList { height: auto; min-height: 3; max-height: 50%; }"
    BINDINGS = [
        key("enter", "open_rows('browse')", "rows", "Show the finding's rows in Browse", show=True),
        key("r", "open_rows('review')", "review", "Review the finding's rows, one by one", show=True),
        key("a", "fix", "fix", "Preview the finding's fix, and apply it as one undo step", show=True),
        key("c", "more_checks", "more checks", "Run a check that needs a model's weights", show=True),
        key("w", "write_report", "report", "Write this as an HTML report", show=True),
        yielding_key("J,space", "read(1)", "scroll down", "Scroll down the evidence"),
        yielding_key("K", "read(-1)", "scroll up", "Scroll up the evidence"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.list = LineList(self._line, moved=lambda _: self.sync(), classes="pane")
        self.evidence = TextView(classes="pane")
        self.findings: list[Finding] = []
        self._checked_inputs: object = None
        self._shown: Finding | None = None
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

    def _start_checks(self, options: ScoreOptions) -> None:
        data = self.bench.data
        background = self.bench.background
        self.findings = []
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
        self._show_progress((result.findings, []))

    def _failed(self, error: Exception) -> None:
        self._show_progress(([Finding("error", Severity.MAJOR, explain(error)), *self.findings], []))

    def _show_progress(self, update: tuple[Sequence[Finding], Sequence[str]]) -> None:
        """Show the findings so far. Once the cursor has been moved, it stays with its finding."""
        selected = self._finding if self.list.cursor else None
        findings, self._waiting = update
        self.findings = list(findings)
        keys = [finding.key for finding in findings]
        cursor = keys.index(selected.key) if selected and selected.key in keys else 0
        self.list.update(len(self.findings), cursor)
        self.bench.changed()

    def sync(self) -> None:
        model_options = self._model_options()
        toxicity_versions = [saved for saved, name in score_versions(self.bench.data) if name == "toxicity"]
        inputs = (self.bench.version, model_options, toxicity_versions)
        if inputs != self._checked_inputs and "journal" not in self.bench.background:
            self._checked_inputs = inputs
            self._start_checks(ScoreOptions(**model_options))
        self._sync_list(has_model=bool(model_options))
        self._sync_evidence()

    def _sync_list(self, *, has_model: bool) -> None:
        self.list.when_empty = "Checking…" if self._waiting else "Nothing is wrong."
        self.list.update(len(self.findings))
        if self._waiting:
            caption(self.list, "findings", f"still to come: {', '.join(self._waiting)}")
            return
        title = "findings" if any(finding.severity for finding in self.findings) else "nothing is wrong"
        caption(self.list, title, "" if has_model else "m adds a model's checks")

    def _sync_evidence(self) -> None:
        finding = self._finding
        if finding is self._shown:
            return
        self._shown = finding
        if finding is None:
            caption(self.evidence, "", "")
            self.evidence.show([])
        else:
            caption(self.evidence, finding.check, f"a: {finding.fix.label}" if finding.fix else "")
            self.evidence.show(show_evidence(self.bench.data, finding))

    @property
    def _finding(self) -> Finding | None:
        return self.findings[self.list.cursor] if self.findings else None

    def _line(self, index: int, width: int) -> Styled:
        finding = self.findings[index]
        return [
            severity_label(finding.severity),
            (finding.message, Tone.PLAIN if finding.severity else Tone.DIM),
        ]

    async def action_open_rows(self, tab: str) -> None:
        finding = self._finding
        if finding and finding.rows:
            self.bench.select_rows(finding.check, finding.rows, finding.marks)
            await self.app.run_action(f"show({tab!r})")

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
        self.app.push_screen(
            Menu("checks that take longer", _SLOW_CHECKS, partial(self.call_later, self.action_operate))
        )

    def action_write_report(self) -> None:
        self.operate("score", {"output": f"{self.bench.data.name.partition('.')[0]}.html"})

    def action_read(self, pages: int) -> None:
        self.evidence.action_page(pages)
