"""The queues that Review can work through, besides whatever is in view."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from soup_tui.display.columns import show_value
from soup_tui.display.document import Document, Tone, labelled
from soup_tui.engine.annotation import agreement
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.decision import State, Verb
from soup_tui.engine.core.options import build
from soup_tui.engine.core.result import Result
from soup_tui.engine.curation.review_index import among
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.columns import holds_text, saved_column_names
from soup_tui.engine.data.row import Row
from soup_tui.engine.selection.active.ranking import RANK_COLUMN
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.querying import refine
from soup_tui.screens.review_cursor import Queue
from soup_tui.screens.saved_columns import SavedColumns
from soup_tui.screens.workbench import Workbench

if TYPE_CHECKING:
    from soup_tui.engine.selection.commands.active_sample import ActiveSampleResult

Choices = dict[str, Callable[[], object]]


def _review_queues(bench: Workbench) -> Choices:
    """Return the queues that come from the review itself."""
    journal = bench.data.journal
    reviews = journal.reviews

    def not_awaiting(positions: IntArray) -> IntArray:
        """These queues show what others think, which must wait until the reviewer's own answer is in."""
        return positions[~among(positions, reviews.open_assignments(journal.author))]

    def select_found(queue: Queue, find: Callable[[agreement.Reviews], list[int]]) -> None:
        bench.background.start(
            "search",
            lambda _: np.array(find(agreement.all_reviews(bench.data)), np.int64),
            lambda positions: bench.select(queue.of(not_awaiting(positions))),
        )

    queues: Choices = {}
    if len(assigned := reviews.assigned(journal.author)):
        still_open = len(reviews.open_assignments(journal.author))
        queues[f"{Queue.ASSIGNED} ({still_open:,} to do)"] = partial(
            bench.select, Queue.ASSIGNED.of(assigned)
        )
    queues["every row that nobody has reviewed"] = partial(bench.select, None)
    disputed = not_awaiting(journal.positions_in(State.DISPUTED))
    settle = partial(bench.select, Queue.DISAGREEMENTS.of(disputed))
    queues[f"{Queue.DISAGREEMENTS}, to settle ({len(disputed):,})"] = settle
    by_others = journal.reviewed[~among(journal.reviewed, reviews.completed(journal.author))]
    if len(by_others):
        second_opinions = partial(bench.select, Queue.SECOND_OPINION.of(by_others))
        queues[f"{Queue.SECOND_OPINION} on rows that others reviewed ({len(by_others):,})"] = second_opinions
    if len(journal.row_states.with_verbs([Verb.ANSWER])):
        differing = partial(select_found, Queue.ANSWERS_DIFFER, agreement.where_people_differ)
        queues[f"{Queue.ANSWERS_DIFFER} between reviewers"] = differing
    if len(journal.row_states.with_verbs([Verb.SUGGEST])):
        differing = partial(select_found, Queue.MODEL_DIFFERS, agreement.where_model_differs)
        queues[f"{Queue.MODEL_DIFFERS} from the people"] = differing
    return queues


def offer_queues(screen: BenchScreen, start_learning: Callable[[], object]) -> None:
    """Open the menu of queues. Choosing one selects its rows."""
    bench = screen.bench

    def offer_findings(result: Result) -> None:
        findings = {f"{each.check}: {each.message}": each for each in result.findings if each.rows}
        screen.app.push_screen(
            Menu("lint", findings, lambda finding: bench.select_rows(finding.check, finding.rows))
        )

    def select_sample(result: "ActiveSampleResult") -> None:
        bench.select_rows("active sample", [row for row, _ in result.chosen])

    def queue_lint_findings() -> None:
        lint = load_operation("lint")
        screen.run_operation(lint, build(lint.options, {}), offer_findings)

    def queue_active_sample() -> None:
        from soup_tui.screens.operation_form import OperationForm

        OperationForm(screen, load_operation("active_sample"), select_sample).open({})

    queues = _review_queues(bench) | {
        "likely bad rows first, learning from each verdict": start_learning,
        "what the linter finds": queue_lint_findings,
        "an active sample, by a score or a model": queue_active_sample,
    }
    for name in saved_column_names(bench.data):
        if name == RANK_COLUMN:
            queues["the latest active sample"] = partial(refine, bench, sort=f"_{name}", descending=False)
        elif not holds_text(bench.data, name):
            queues[f"highest {name} first"] = partial(refine, bench, sort=f"_{name}", descending=True)
    footnote = "or filter in Browse, or open a finding in Health"
    screen.app.push_screen(Menu("queue", queues, lambda start: start(), footnote=footnote))


def offer_lead_actions(screen: BenchScreen) -> None:
    """Open the menu of what the lead of a review does. Each entry opens its command's form."""
    commands = {
        "assign rows to reviewers": "assign",
        "have a model suggest answers": "suggest",
        "accept a model's confident suggestions": "accept",
        "export the results as DPO, KTO or SFT rows": "review_export",
    }
    screen.app.push_screen(Menu("lead the review", commands, lambda name: screen.operate(name, {})))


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
