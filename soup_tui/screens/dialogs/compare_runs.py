"""The screen that puts runs side by side."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from soup_tui.display.charts import line_chart
from soup_tui.display.document import GAP, Styled, Tone, line
from soup_tui.display.report import show_finding
from soup_tui.display.run_charts import TITLES
from soup_tui.display.run_comparison import (
    count_label,
    describe_reasons,
    figures_to_chart,
    overlaid_curves,
    show_figures,
    show_settings,
    show_task_metrics,
)
from soup_tui.engine.core.errors import explain
from soup_tui.engine.core.options import build, parameters, stored_values
from soup_tui.engine.core.text import count
from soup_tui.engine.evaluation.commands.compare_runs import (
    CompareRunsOptions,
    CompareRunsResult,
    compare_runs,
)
from soup_tui.engine.evaluation.run_comparison.comparison import RunComparison
from soup_tui.engine.evaluation.run_comparison.data_difference import ChangedRows
from soup_tui.engine.evaluation.run_comparison.evaluation import TaskMetricOptions
from soup_tui.screens.background import BackgroundWork, report
from soup_tui.screens.dialogs.changed_rows import ChangedRowsDialog
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.options import OptionsDialog
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.canvas import Canvas
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


class CompareRunsDialog(Dialog):
    """Shows the runs' metrics, settings and curves, and a count for each way in which their rows differ."""

    DEFAULT_CSS = """
    CompareRunsDialog {
        #frame { width: 100%; max-width: 100%; height: 1fr; max-height: 100%; padding: 0; border: none; }
        .pane { width: 1fr; height: 1fr; background: $background; border: round $foreground 25%; }
        .pane { border-title-color: $foreground; border-subtitle-align: left; }
        TextView.pane { padding-left: 1; }
        LineList.pane { height: auto; min-height: 3; max-height: 30%; }
        &.-narrow Canvas, &.-narrow.-charting TextView { display: none; }
        &.-narrow.-charting Canvas { display: block; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]
    BINDINGS = [
        key("enter", "rows", "rows", "Open the rows behind the highlighted count", show=True),
        yielding_key(
            "e", "evaluate", "run eval", "Run the models for the answers that are missing", show=True
        ),
        key("c", "stop", "stop", "Stop evaluating; the answers so far are kept", show=True),
        yielding_key("f", "figure", "figure", "Chart the next figure, such as the loss", show=True),
        key("J,space,ctrl+d", "read(1)", "read on", "Scroll down the comparison", show=True),
        key("K,ctrl+u", "read(-1)", "read back", "Scroll up the comparison"),
        yielding_key("O", "options", "options", "Choose the rows and metrics to compare on", show=True),
    ]

    def __init__(self, folders: Sequence[Path], bench: Workbench) -> None:
        super().__init__("")
        self._bench = bench
        self._options = CompareRunsOptions(runs=tuple(map(str, folders)))
        self._work = BackgroundWork(bench.app, self._show_status)
        self._counts: list[tuple[str, ChangedRows]] = []
        self._figure = 0
        self.comparison: RunComparison | None = None
        self.report = TextView([line("Reading the runs…", Tone.DIM)], classes="pane")
        self.chart = Canvas("pane")
        self.list = LineList(self._count_line, picked=lambda _: self.action_rows(), classes="pane")

    def body(self) -> ComposeResult:
        yield Vertical(Horizontal(self.report, self.chart), self.list)

    def on_mount(self) -> None:
        caption(self.list, "rows that differ")
        self.set_focus(self.list)
        self._compare(self._options)

    def on_unmount(self) -> None:
        self._work.cancel_all()

    @property
    def is_busy(self) -> bool:
        return self._work.busy

    def _compare(self, options: CompareRunsOptions) -> None:
        self._bench.command = compare_runs.command_line(None, options)
        name = "evaluating" if options.evaluate else "comparing"
        self._work.cancel_all()
        self._work.start_in_child(
            name, compare_runs.run, (None, options), partial(self._show, options), failed=self._show_failure
        )
        self._show_status()

    def _show_status(self) -> None:
        status = self._work.status
        progress = status.label if status else ""
        caption(self.report, "compare runs", [(progress, Tone.KEY)])
        self.refresh_bindings()

    def _show_failure(self, error: Exception) -> None:
        if self.comparison:
            report(self.app, error)
        else:
            self.report.show([line(explain(error), Tone.BAD)])
        self._show_status()

    def _show(self, options: CompareRunsOptions, result: CompareRunsResult) -> None:
        self._options = replace(options, evaluate=False)
        comparison = self.comparison = result.comparison
        sections = [
            [line(verdict, Tone.BOLD) for verdict in comparison.verdicts()],
            list(map(show_finding, result.findings)),
            *(show(comparison) for show in (show_task_metrics, show_settings, show_figures)),
        ]
        self.report.show([block for section in sections if section for block in (GAP, *section)][1:])
        self._counts = [
            (difference.name, rows)
            for difference in comparison.data
            for rows in difference.changes.values()
            if len(rows)
        ]
        self.list.when_empty = (
            "The runs have the same rows." if comparison.data else "Their rows are not known."
        )
        self.list.update(len(self._counts))
        caption(self.list, f"rows that differ from those of {comparison.runs[0].name}")
        self._draw_chart(comparison)
        self._show_status()

    def _count_line(self, index: int, width: int) -> Styled:
        name, rows = self._counts[index]
        return [*count_label(rows), (f"in {name}  ", Tone.PLAIN), (describe_reasons(rows), Tone.DIM)]

    def _draw_chart(self, comparison: RunComparison) -> None:
        figures = figures_to_chart(comparison.runs)
        figure = figures[self._figure % len(figures)]
        series, legend = overlaid_curves(comparison.runs, figure)
        if any(each.marker and each.points for each in series):
            is_partial = any(run.not_comparable for run in comparison.runs)
            legend.append((f"marks: validation{', where comparable' if is_partial else ''}", Tone.DIM))
        caption(self.chart, TITLES.get(figure, figure), legend)
        last_step = max(run.steps for run in comparison.runs)
        self.chart.show(partial(line_chart, series, last_step))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        comparison = self.comparison
        return {
            "rows": bool(self._counts),
            "evaluate": bool(comparison and comparison.unevaluated) and not self.is_busy,
            "stop": "evaluating" in self._work,
            "figure": comparison is not None,
        }.get(action, True)

    def action_evaluate(self) -> None:
        self._compare(replace(self._options, evaluate=True))

    def action_stop(self) -> None:
        self._compare(self._options)

    def action_options(self) -> None:
        def accept(given: dict[str, object]) -> None:
            self._compare(build(CompareRunsOptions, given | {"runs": self._options.runs}))

        values = {name: value for name, value in stored_values(self._options).items() if name != "runs"}
        self.app.push_screen(OptionsDialog("task metrics", parameters(TaskMetricOptions), values, accept))

    def action_read(self, pages: int) -> None:
        self.remove_class("-charting")
        self.report.action_page(pages)

    def action_figure(self) -> None:
        """Where there is no room for both, the charts take turns with the tables."""
        if self.comparison is None:
            return
        is_narrow = self.has_class("-narrow")
        if is_narrow and not self.has_class("-charting"):
            self.add_class("-charting")
            return
        self._figure = (self._figure + 1) % len(figures_to_chart(self.comparison.runs))
        self.set_class(self._figure > 0, "-charting")
        self._draw_chart(self.comparison)

    def action_rows(self) -> None:
        name, rows = self._counts[self.list.cursor]
        title = f"{count(len(rows), 'row')} {rows.change.label} in {name}"

        def show(_: object) -> None:
            if self.is_active:
                self.app.push_screen(ChangedRowsDialog(title, rows, self._bench))

        self._bench.background.start("changed rows", rows.load, show)
