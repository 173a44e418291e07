"""Dismisses a finding or one of its rows from the Health screen, and takes that back."""

from collections.abc import Callable, Sequence
from functools import partial

from soup_tui.engine.checks.dismissing import dismissable_check, propose_dismissal, propose_restoring
from soup_tui.engine.core.decision import WHOLE_DATASET, Proposal
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.progress import SILENT, Progress
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu

# Each dismissed row has to be read, so more than this many are read in the background.
_MAX_ROWS_READ_AT_ONCE = 50


def ask_to_dismiss(
    screen: BenchScreen, finding: Finding, current: int, saved: Callable[[Sequence[int]], object]
) -> None:
    """Dismiss the row at index `current` or all the rows, as the user chooses, and call `saved` with them."""
    check = dismissable_check(finding.check)
    if not (finding.rows or finding.severity or check.advisory):
        screen.say("this check passed")
        return

    def dismiss(rows: Sequence[int]) -> None:
        def propose(progress: Progress) -> Proposal:
            return propose_dismissal(
                screen.bench.data, check, rows, severity=finding.severity, progress=progress
            )

        def save(proposal: Proposal) -> None:
            _save(screen, proposal, partial(saved, rows), check=check.name, rows=rows)

        if len(rows) > _MAX_ROWS_READ_AT_ONCE:
            screen.bench.background.start("dismissing", propose, save)
        else:
            save(propose(SILENT))

    _choose_rows(screen, "not a problem", finding, current, dismiss)


def ask_to_restore(screen: BenchScreen, finding: Finding, current: int) -> None:
    """Take back the dismissal of the row at index `current` or of all the rows, as the user chooses."""
    check = dismissable_check(finding.check)

    def restore(rows: Sequence[int]) -> None:
        proposal = propose_restoring(check, rows or [WHOLE_DATASET])
        _save(screen, proposal, lambda: None, check=check.name, rows=rows, restore=True)

    _choose_rows(screen, "flag again", finding, current, restore)


def _choose_rows(
    screen: BenchScreen, title: str, finding: Finding, current: int, accept: Callable[[Sequence[int]], object]
) -> None:
    rows = list(finding.rows)
    if len(rows) < 2:
        accept(rows)
        return
    choices = {f"row {rows[current]:,}": [rows[current]], f"all {len(rows):,} rows": rows}
    screen.app.push_screen(Menu(f"{title}: {finding.check}", choices, accept))


def _save(screen: BenchScreen, proposal: Proposal, then: Callable[[], object], **options: object) -> None:
    def saved() -> None:
        screen.say(f"done: {proposal.label}")
        then()

    screen.bench.decide(proposal, saved)
    screen.remember("dismiss", **options)
