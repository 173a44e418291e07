"""The queues that Review can work through, besides whatever is in view."""

from array import array
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from soup_tui.display.columns import show_value
from soup_tui.display.document import Document, Tone, labelled
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.decision import State
from soup_tui.engine.core.options import build
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.columns import holds_text, saved_column_names
from soup_tui.engine.data.row import Row
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.querying import refine
from soup_tui.screens.saved_columns import SavedColumns
from soup_tui.screens.workbench import Selection, Workbench

if TYPE_CHECKING:
    from soup_tui.engine.selection.commands.active_sample import ActiveSampleResult

DISAGREEMENTS = "disagreements"


def offer_queues(screen: BenchScreen) -> None:
    """Open the menu of queues. Choosing one selects its rows."""
    bench = screen.bench
    lint = load_operation("lint")
    active_sample = load_operation("active_sample")

    def offer_findings(result: Result) -> None:
        findings = {f"{each.check}: {each.message}": each for each in result.findings if each.rows}
        screen.app.push_screen(
            Menu("lint", findings, lambda finding: bench.select_rows(finding.check, finding.rows))
        )

    def select_uncertain(result: "ActiveSampleResult") -> None:
        bench.select_rows("most uncertain first", [row for row, _ in result.chosen])

    def queue_lint_findings() -> None:
        screen.run_operation(lint, build(lint.options, {}), offer_findings)

    def queue_uncertain_rows() -> None:
        from soup_tui.screens.operation_form import OperationForm

        OperationForm(screen, active_sample, select_uncertain).open({})

    disputed_positions = bench.data.journal.positions_in(State.DISPUTED)
    disputed = Selection(DISAGREEMENTS, array("q", disputed_positions.tobytes()))
    queues: dict[str, Callable[[], object]] = {
        "every row": partial(bench.select, None),
        f"{DISAGREEMENTS}, to settle ({len(disputed.positions):,})": partial(bench.select, disputed),
        "what the linter finds": queue_lint_findings,
        "what a reward model is least sure of": queue_uncertain_rows,
    }
    for name in saved_column_names(bench.data):
        if not holds_text(bench.data, name):
            queues[f"highest {name} first"] = partial(refine, bench, sort=f"_{name}", descending=True)
    footnote = "or filter in Browse, or open a finding in Health"
    screen.app.push_screen(Menu("queue", queues, lambda start: start(), footnote=footnote))


def score_reason(bench: Workbench, row: Row) -> Document:
    """The row's value and its reason, for each column with reasons that the queue is sorted by."""
    query = bench.selection.query if bench.selection else None
    if not query:
        return []
    saved = SavedColumns(bench.data)
    cells = {name: saved.cell(name, row.position) for name in saved.named_in(query.sort)}
    return [
        labelled(name, f"{show_value(cell.value)} · {cell.reason}", Tone.WARN)
        for name, cell in cells.items()
        if cell.reason
    ]
