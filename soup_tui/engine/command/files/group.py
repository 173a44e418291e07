"""`data group`: group the rows by a column or an expression, and summarise each group."""

import math
from dataclasses import dataclass, field

from soup_tui.engine.command.operation import Operation
from soup_tui.engine.core.options import narrowed, option
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import Result
from soup_tui.engine.core.text import count
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.query.columns import both
from soup_tui.engine.query.groups import DEFAULT_LIMIT, Group, Grouping, Groups, group_rows
from soup_tui.engine.query.select import Filter


@dataclass(frozen=True, kw_only=True)
class _GroupFields:
    by: str = option(
        "The columns or SQL expressions to group by, with commas between them.", aliases=("--group-by",)
    )
    aggregate: str = option(
        "What to compute for each group besides its count, such as: avg(loss), max(length). "
        "There are also sum, min, median, stddev, count(X) and count(DISTINCT X).",
        "",
        short="-a",
        aliases=("--agg",),
    )
    sort: str = option(
        "Order the groups by count, an aggregate or one of their keys. By default, the largest are first.", ""
    )
    descending: bool = option("Put the highest first.", False)
    limit: int = option("List at most this many groups.", DEFAULT_LIMIT, minimum=1)


@dataclass(frozen=True, kw_only=True)
class GroupOptions(Filter, _GroupFields):
    pass


@dataclass(frozen=True, kw_only=True)
class GroupResult(Result):
    """`groups` has those within the limit, out of `total_groups`. A `where` includes the filter's own."""

    total_groups: int = field(repr=False)
    groups: list[Group] = field(repr=False)

    def to_json(self) -> Record:
        groups = [each._asdict() | {"key": _as_json(each.key)} for each in self.groups]
        return super().to_json() | {"total_groups": self.total_groups, "groups": groups}


def _as_json(key: Record) -> Record:
    """JSON has no NaN or infinity, which a division by zero gives, so they are written as text."""
    return {
        name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in key.items()
    }


def _summary(found: Groups) -> str:
    if not found.rows:
        return "No row matches."
    sentences = [f"{count(found.total, 'group')} in {count(found.rows, 'row')}."]
    if len(found.groups) < found.total:
        sentences.append(f"Listed the first {len(found.groups):,}; {option_name('limit')} lists more.")
    return " ".join([*sentences, *found.notes])


@Operation
def group(data: Dataset, options: GroupOptions, progress: Progress) -> GroupResult:
    """The average of a condition, as in avg(loss > 2), is the share of the rows for which it holds. With
    --json, each group has the SQL condition that selects its rows, for --where in other commands.
    """
    grouping = narrowed(options, Grouping)
    found = group_rows(data, narrowed(options, Filter), grouping, False, progress)
    return GroupResult(
        rows=found.rows,
        summary=_summary(found),
        exhibits=[found] if found.groups else [],
        total_groups=found.total,
        groups=[each._replace(where=both(options.where, each.where)) for each in found.groups],
    )
