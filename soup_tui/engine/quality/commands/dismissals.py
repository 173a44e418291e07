"""`data dismissals`: lists the flags that are dismissed as not a problem."""

from dataclasses import dataclass, field
from typing import TypedDict

from soup_tui.engine.checks.dismissals import Dismissals
from soup_tui.engine.checks.dismissing import dismissable_check
from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.decision import WHOLE_DATASET
from soup_tui.engine.core.options import option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.result import Result, show_rows
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import command_name, option_name
from soup_tui.engine.data.dataset import Dataset

_MAX_ROWS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class DismissalsOptions:
    check: str | None = option("List only those of this check.", None)


class DismissedRows(TypedDict):
    """What one step dismissed for one check. A finding about the whole dataset has no rows."""

    check: str
    rows: list[int]
    reason: str
    author: str
    time: float


@dataclass(frozen=True, kw_only=True)
class DismissalsResult(Result):
    dismissals: list[DismissedRows] = field(repr=False)

    def to_json(self) -> dict[str, object]:
        return super().to_json() | {"dismissals": self.dismissals}


def _describe(entry: DismissedRows) -> str:
    rows = entry["rows"]
    where = "the whole dataset"
    if rows:
        where = f"{'row' if len(rows) == 1 else 'rows'} {show_rows(rows, _MAX_ROWS_SHOWN)}"
    reason = f": {entry['reason']}" if entry["reason"] else ""
    return f"{entry['check']} in {where}, by {entry['author']}{reason}"


@Operation
def dismissals(data: Dataset, options: DismissalsOptions, progress: Progress) -> DismissalsResult:
    """A dismissal whose row has been dropped or changed is no longer listed."""
    data.journal.refresh(progress)
    wanted = dismissable_check(options.check).name if options.check else None
    listed = [each for each in Dismissals(data).listed() if wanted in (None, each.flag.check)]
    entries: dict[tuple[str, str], DismissedRows] = {}
    for row, flag, reason, step in listed:
        note = reason.removeprefix(flag.check).removeprefix(": ")
        empty = DismissedRows(check=flag.check, rows=[], reason=note, author=step.author, time=step.time)
        entry = entries.setdefault((flag.check, step.uid), empty)
        if row != WHOLE_DATASET:
            entry["rows"].append(row)
    summary = "Nothing is dismissed."
    if listed:
        summary = (
            f"{count(len(listed), 'flag is', 'flags are')} dismissed. "
            f"{command_name('data dismiss')} with {option_name('restore', True)} takes any back."
        )
    return DismissalsResult(
        rows=len({each.row for each in listed} - {WHOLE_DATASET}),
        summary=summary,
        exhibits=["\n".join(map(_describe, entries.values()))] if entries else [],
        dismissals=list(entries.values()),
    )
