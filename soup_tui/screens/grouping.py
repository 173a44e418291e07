"""Groups the rows in view, and shows the summary in a dialog that opens each group's rows."""

from dataclasses import asdict
from functools import partial

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.options import values_of
from soup_tui.engine.data.columns import name_in_queries
from soup_tui.engine.query.aggregates import suggested_aggregates
from soup_tui.engine.query.columns import column_names
from soup_tui.engine.query.groups import Group, Grouping, Groups, group_rows
from soup_tui.engine.query.select import AmongRows
from soup_tui.screens.dialogs.groups import GroupsDialog
from soup_tui.screens.querying import filter_in_view
from soup_tui.screens.rows import RowScreen


def group_by(screen: RowScreen, by: str) -> None:
    data = screen.bench.data

    def show(aggregate: str) -> None:
        _show_groups(screen, Grouping(by=by, aggregate=aggregate))

    screen.bench.background.start("grouping", lambda _: suggested_aggregates(data, by), show)


def _show_groups(screen: RowScreen, grouping: Grouping) -> None:
    bench = screen.bench
    row_filter = filter_in_view(bench)
    # A filter's summary is of the curated rows, as the command's is. Rows that were picked all count.
    with_dropped = isinstance(row_filter, AmongRows)

    def open_rows(group: Group) -> None:
        hides_dropped = len(bench.data.journal.dropped) and not with_dropped
        dropped = name_in_queries(bench.data, "dropped")
        screen.narrow(f"{group.where} AND NOT {dropped}" if hides_dropped else group.where)

    def show(found: Groups) -> None:
        if not found.groups:
            raise SoupError("There is nothing to group: no row in view is kept.")
        if isinstance(screen.app.screen, GroupsDialog):
            screen.app.screen.action_close()
        if not with_dropped:
            screen.remember("group", **values_of(row_filter), **asdict(grouping))
        regroup = partial(_show_groups, screen)
        screen.app.push_screen(GroupsDialog(grouping, found, column_names(bench.data), open_rows, regroup))

    arguments = (bench.data, row_filter, grouping, with_dropped)
    bench.background.start_in_child("grouping", group_rows, arguments, show)
