"""The dialog that lists a group-by summary, and opens a group's rows."""

from collections.abc import Callable
from dataclasses import replace

from textual.app import ComposeResult

from soup_tui.display.document import Tone
from soup_tui.display.groups import GroupTable
from soup_tui.engine.core.text import count
from soup_tui.engine.query.aggregates import COUNT
from soup_tui.engine.query.groups import Group, Grouping, Groups
from soup_tui.screens.dialogs.dialog import Dialog
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.dialogs.prompt import PromptDialog
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption


class GroupsDialog(Dialog):
    """Calls `accept` with the group that the user opens, and `regroup` with any change to the grouping."""

    DEFAULT_CSS = """
    GroupsDialog #frame { max-width: 120; padding: 0; }
    GroupsDialog LineList { height: auto; max-height: 80vh; background: $surface; }
    """
    BINDINGS = [
        key("enter", "pick", "rows", "Show the group's rows", show=True),
        yielding_key(
            "a", "choose_aggregates", "aggregates", "Choose what is computed for each group", show=True
        ),
        key("s", "sort(False)", "sort", "Sort the groups, lowest first", show=True),
        key("S", "sort(True)", "sort down", "Sort the groups, highest first", show=True),
    ]

    def __init__(
        self,
        grouping: Grouping,
        found: Groups,
        columns: list[str],
        accept: Callable[[Group], object],
        regroup: Callable[[Grouping], object],
    ) -> None:
        title = f"{count(found.rows, 'row')} by {grouping.by}"
        if grouping.sort:
            title += f" · {grouping.sort} {'↓' if grouping.descending else '↑'}"
        super().__init__(title)
        self._grouping = grouping
        self._found = found
        self._columns = columns
        self._accept = accept
        self._regroup = regroup
        table = GroupTable(found)
        self.list = LineList(
            lambda index, width: table.line(found.groups[index], width),
            picked=lambda _: self.action_pick(),
            heading=table.heading,
        )
        listed = "" if len(found.groups) == found.total else f"the first {len(found.groups):,} of "
        footnote = " · ".join([listed + count(found.total, "group"), *found.notes])
        caption(self.frame, title, [(footnote, Tone.DIM)])

    def body(self) -> ComposeResult:
        yield self.list

    def on_mount(self) -> None:
        self.list.styles.min_height = 1
        self.list.update(len(self._found.groups))
        self.set_focus(self.list)

    def action_pick(self) -> None:
        self.answer(self._accept, self._found.groups[self.list.cursor])

    async def action_choose_aggregates(self) -> None:
        def accept(text: str) -> None:
            # A sort by an aggregate would bring that one back.
            grouping = Grouping(by=self._grouping.by, aggregate=text.strip())
            self._regroup(grouping)

        hint = "such as: avg(length), max(turns), avg(turns > 2), count(DISTINCT prompt)"
        await self.app.push_screen(
            PromptDialog(
                "for each group", accept, value=self._grouping.aggregate, hint=hint, words=self._columns
            )
        )

    def action_sort(self, descending: bool) -> None:
        def accept(name: str) -> None:
            self._regroup(replace(self._grouping, sort=name, descending=descending))

        names = [*self._found.value_names, COUNT, *self._found.key_names]
        self.app.push_screen(Menu(f"sort, {'highest' if descending else 'lowest'} first", names, accept))
