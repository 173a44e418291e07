from functools import partial
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.conversation import show_row
from soup_tui.display.document import GAP, Document, Styled, Tone, line
from soup_tui.display.report import severity_label
from soup_tui.engine import operations
from soup_tui.engine.data.example import Kind
from soup_tui.engine.errors import InputError, explain
from soup_tui.engine.findings import Finding, Severity, worst_first
from soup_tui.engine.options import build, values_of
from soup_tui.engine.result import Result
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_ROWS_SHOWN = 3


class HealthScreen(BenchScreen):
    """What is wrong with the curated view, worst first. With a model, its template is checked too."""

    TAB = "health"
    BINDINGS = [
        key("enter", "open_rows('browse')", "rows", "Show the finding's rows in Browse", show=True),
        key("r", "open_rows('review')", "review", "Review the finding's rows, one by one", show=True),
        key("a", "fix", "fix", "Apply the finding's fix, as one undo step", show=True),
        key("J,space", "read(1)", "read on", "Scroll down the evidence"),
        key("K", "read(-1)", "read back", "Scroll up the evidence"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.list = LineList(self._line, moved=lambda _: self.sync(), classes="pane")
        self.evidence = TextView(classes="pane")
        self.findings: list[Finding] = []
        self._checked: object = None
        self._waiting: set[str] = set()

    def body(self) -> ComposeResult:
        yield Container(self.list, self.evidence, classes="split")

    def _checks(self) -> dict[str, dict[str, Any]]:
        try:
            settings = self.bench.mask_settings
        except InputError:
            settings = None
        kind = self.bench.data.format.kind if self.bench.data.format else None
        pairs: dict[str, dict[str, Any]] = {"lint": {}} if kind in (Kind.PREFERENCE, Kind.LABELLED) else {}
        return {"validate": {}, "dedup": {}} | pairs | ({"doctor": values_of(settings)} if settings else {})

    def _start(self, checks: dict[str, dict[str, Any]]) -> None:
        self.findings, self._waiting = [], set(checks)
        for name, values in checks.items():
            operation, finish = operations.load(name), partial(self._finish, name)
            arguments = self.bench.data, build(operation.options, values)
            self.bench.jobs.start_in_child(f"{name} check", operation.run, arguments, finish, failed=finish)

    def _finish(self, name: str, outcome: Result | Exception) -> None:
        self._waiting.discard(name)
        found = (
            outcome.findings
            if isinstance(outcome, Result)
            else [Finding(name, Severity.MAJOR, explain(outcome))]
        )
        # The doctor repeats what validation finds, at times with a lower severity.
        mildest_first = sorted([*self.findings, *found], key=lambda each: each.severity)
        self.findings = worst_first({(each.check, each.message): each for each in mildest_first}.values())
        self.bench.changed()

    def sync(self) -> None:
        if (
            wanted := (self.bench.version, self._checks())
        ) != self._checked and "journal" not in self.bench.jobs:
            self._checked = wanted
            self._start(wanted[1])
        self.list.when_empty = "Checking…" if self._waiting else "Nothing is wrong."
        self.list.update(len(self.findings))
        note = f"running {', '.join(sorted(self._waiting))}" if self._waiting else ""
        caption(self.list, "findings", note or ("" if "doctor" in wanted[1] else "m adds a model's checks"))
        finding = self._finding
        caption(
            self.evidence,
            finding.check if finding else "",
            f"a: {finding.fix.label}" if finding and finding.fix else "",
        )
        self.evidence.show(self._show(finding) if finding else [])

    @property
    def _finding(self) -> Finding | None:
        return self.findings[self.list.cursor] if self.findings else None

    def _line(self, index: int, width: int) -> Styled:
        finding = self.findings[index]
        return [
            severity_label(finding.severity),
            (finding.message, Tone.PLAIN if finding.severity else Tone.DIM),
        ]

    def _show(self, finding: Finding) -> Document:
        document = [
            line(finding.message),
            *([line(f"To keep them, {finding.advice}.", Tone.DIM)] if finding.advice else []),
        ]
        for number in finding.rows[:_ROWS_SHOWN]:
            row = self.bench.row_at(self.bench.data.source.position(number))
            document += [GAP, line(f"row {number:,}", Tone.BOLD), *show_row(row)]
        return document

    async def action_open_rows(self, tab: str) -> None:
        if (finding := self._finding) and finding.rows:
            self.bench.select_rows(finding.check, finding.rows)
            await self.app.run_action(f"show({tab!r})")

    def action_fix(self) -> None:
        if (finding := self._finding) and (fix := finding.fix):
            self.decide(fix, lambda: self.say(f"done: {fix.label}"))
        else:
            self.say("this finding has no fix")

    def action_read(self, pages: int) -> None:
        self.evidence.action_page(pages)
