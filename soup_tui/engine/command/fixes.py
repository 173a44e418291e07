"""The `fix` option, which applies the fixes of a command's findings to the journal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soup_tui.engine.checks.registry import checks_by_any_name
from soup_tui.engine.core.decision import Change, Proposal, Verb
from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.findings import Finding
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row

_ALL = "all"


@dataclass(frozen=True, kw_only=True)
class FixOptions:
    fix: tuple[str, ...] = option(
        "Apply the fixes of these checks, or of every check with `all`, as one undo step.",
        (),
        purpose="apply",
    )


def apply_fixes(data: Dataset, findings: Sequence[Finding], options: FixOptions, progress: Progress) -> str:
    """Apply the fixes that were asked for, and return a sentence to append to the summary.

    A row that several findings repair gets each repair in turn.
    """
    wanted = {_check_named(name) for name in options.fix}
    changes: dict[tuple[int, Verb], Change] = {}
    repairs: defaultdict[int, list[Callable[[Row], Record | None]]] = defaultdict(list)
    for finding in findings:
        if not finding.fix or wanted.isdisjoint((_ALL, finding.check)):
            continue
        for change in finding.fix.changes:
            changes.setdefault((change.row, change.verb), change)
            if finding.fix.repair:
                repairs[change.row].append(finding.fix.repair)
    unfixable = wanted & {finding.check for finding in findings if finding.severity}
    unfixable -= {finding.check for finding in findings if finding.fix}
    note = f" There is no automatic fix for {' or '.join(sorted(unfixable))}." if unfixable else ""
    if not changes:
        return note

    def repair_row(row: Row) -> Record | None:
        original = row.record
        for repair in repairs[row.number]:
            record = repair(row)
            if record is not None:
                row = row.edited(record)
        return None if row.record == original else row.record

    rows = count(len({row for row, _ in changes}), "row")
    data.apply(Proposal(f"fix {rows}", list(changes.values()), repair_row), progress)
    return f" The fixes for {rows} are now in the journal.{note}"


def _check_named(name: str) -> str:
    """The registered name of a check. One that found nothing is no mistake: a pipeline names it anyway."""
    if name == _ALL:
        return name
    checks = checks_by_any_name()
    if name not in checks:
        raise InputError(f"There is no check {name} to fix{suggestion(name, checks)}")
    return checks[name].name
