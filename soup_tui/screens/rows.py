"""The base class of Browse and Masks."""

from array import array
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import Styled, Tone
from soup_tui.engine.core.decision import State, Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.data.opinions import is_assigned_and_open
from soup_tui.engine.data.proposals import propose
from soup_tui.engine.data.row import Row
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.saved_columns import SavedColumns
from soup_tui.screens.workbench import Selection, Workbench
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.look import caption
from soup_tui.widgets.row_table import RowTable
from soup_tui.widgets.text_view import TextView

if TYPE_CHECKING:
    from soup_tui.engine.query.select import Query

# Any more would overflow a 64-bit row number.
_MAX_DIGITS = 18


class RowScreen(BenchScreen):
    """A screen with the row table on one side and the current row, drawn by `show_row`, on the other."""

    BINDINGS = [
        key(
            "slash",
            "search",
            "search",
            "Show the rows with some text, or with a /regular expression/",
            show=True,
        ),
        key("f", "filter", "filter", "Filter the rows with an SQL condition", show=True),
        key("escape", "show_all", "all rows", "Show all rows again", show=True),
        key("d", "drop", "drop", "Drop the row, or restore a dropped one", show=True),
        key("e", "edit_row", "edit", "Edit the row", show=True),
        key("E", "edit_outside", "editor", "Edit the row in $EDITOR"),
        key(
            "F",
            "show_marked",
            "marked",
            "Show only the rows with a problem, or the dropped, edited or tagged ones",
        ),
        key("s", "sort(False)", "sort", "Sort by a column, lowest first"),
        key("S", "sort(True)", "sort down", "Sort by a column, highest first"),
        yielding_key(
            "N", "limit", "limit", "Show only the first rows, such as the 100 with the highest loss"
        ),
        key("colon", "go_to", "go to", "Go to a row by its number"),
        key("J,space,ctrl+d", "read(1)", "read on", "Scroll down the current row"),
        key("K,ctrl+u", "read(-1)", "read back", "Scroll up the current row"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.table = RowTable(
            bench.row_at,
            bench.move,
            lambda position: is_assigned_and_open(bench.data.journal, position),
            classes="pane",
        )
        self.detail = TextView(classes="pane")
        self.saved_columns = SavedColumns(bench.data)
        self._has_selection = False
        self._last_filter = ""

    def body(self) -> ComposeResult:
        yield Container(self.table, self.detail, classes="split")

    def show_row(self, row: Row | None) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        bench = self.bench
        selection = bench.selection
        index = bench.data.index
        is_complete = selection.is_whole if selection else index.is_complete
        self.table.when_empty = "No row matches. Press esc to show all rows." if is_complete else "Searching…"
        self.table.titles = ("prompt", "reply") if bench.data.format else (*bench.columns, "")[:2]
        self.saved_columns = SavedColumns(bench.data)
        self.table.columns = self.saved_columns.for_table(selection.query if selection else None)
        self.table.show(
            bench.positions,
            bench.cursor,
            last_number=index.number(len(index) - 1),
            pattern=selection.pattern if selection else None,
            version=(bench.version, self.saved_columns.versions, [each.name for each in self.table.columns]),
        )
        caption(self.table, selection.label if selection else "rows", self._table_footnote(is_complete))
        self.show_row(bench.row)
        if self._has_selection != (selection is not None):
            self._has_selection = selection is not None
            self.refresh_bindings()

    def _table_footnote(self, is_complete: bool) -> Styled:
        bench = self.bench
        footnote: Styled = []
        if bench.positions:
            more = "" if is_complete else "+"
            footnote.append((f"{bench.cursor + 1:,} of {len(bench.positions):,}{more}", Tone.DIM))
        if bench.length_histogram and bench.selection is None:
            footnote += [(" · ", Tone.DIM), *bench.length_histogram]
        return footnote

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "show_all" or self.bench.selection is not None

    @property
    def query_now(self) -> "Query":
        from soup_tui.screens.querying import current_query

        return current_query(self.bench)

    def refine(self, **changes: Any) -> None:
        """Change some fields of the current query, and remember the command that exports its rows."""
        from soup_tui.engine.core.options import values_of
        from soup_tui.screens.querying import refine

        refine(self.bench, **changes)
        self.remember("export", output="matches.jsonl", **values_of(self.query_now))

    def narrow(self, where: str) -> None:
        """Show only those of the rows in view for which an SQL condition holds."""
        from soup_tui.engine.query.columns import both
        from soup_tui.engine.query.select import AmongRows
        from soup_tui.screens.querying import filter_in_view, narrow_picked_rows

        in_view = filter_in_view(self.bench)
        if isinstance(in_view, AmongRows):
            narrow_picked_rows(self.bench, in_view, where)
        else:
            self.refine(where=both(in_view.where, where))

    def pick_column(self, title: str, accept: Callable[[str], object], none_label: str = "") -> None:
        """Ask for a column or an expression. `none_label` adds a first choice, which gives an empty name."""
        from soup_tui.engine.query.columns import column_names

        def accept_expression(text: str) -> None:
            if not text.strip():
                raise InputError("Type an expression, or press esc.")
            accept(text.strip())

        def pick(name: str | None) -> None:
            if name is None:
                hint = "such as: loss - base, or reply_length / prompt_length"
                self.app.call_later(self.ask_line, title, accept_expression, hint=hint, words=names)
            else:
                accept(name)

        # The saved columns were asked for, so they are likelier to be wanted than the many derived ones.
        saved = self.saved_columns.names
        names = sorted(column_names(self.bench.data), key=lambda name: (name != "length", name not in saved))
        choices: dict[str, str | None] = {none_label: ""} if none_label else {}
        choices |= {name: name for name in names} | {"(an expression)": None}
        self.app.push_screen(Menu(title, choices, pick, footnote="the last entry takes an SQL expression"))

    async def action_search(self) -> None:
        def search(text: str) -> None:
            is_regex = len(text) > 2 and text[0] == text[-1] == "/"
            self.refine(search=text[1:-1] if is_regex else text, regex=is_regex)

        query = self.query_now
        current = f"/{query.search}/" if query.regex else query.search
        await self.ask_line(
            "search", search, value=current, hint="text (case-insensitive), or /a regular expression/"
        )

    async def action_filter(self) -> None:
        from soup_tui.engine.query.columns import column_names

        def apply(text: str) -> None:
            self._last_filter = text
            self.refine(where=text.strip())

        hint = "such as: turns > 2 AND reply ILIKE '%sorry%'"
        value = self.query_now.where or self._last_filter
        await self.ask_line("rows where", apply, value=value, hint=hint, words=column_names(self.bench.data))

    def action_show_marked(self) -> None:
        journal = self.bench.data.journal
        choices: dict[str, Selection | None] = {"rows with a problem": None}
        for state in State:
            name = str(state.name).lower()
            positions = array("q", journal.positions_in(state).tobytes())
            choices[f"{name} rows ({len(positions):,})"] = Selection(f"{name} rows", positions)

        def show(selection: Selection | None) -> None:
            if selection:
                self.bench.select(selection)
            else:
                self.refine(where="_issue IS NOT NULL")

        self.app.push_screen(Menu("show", choices, show))

    def action_sort(self, descending: bool) -> None:
        def sort(name: str) -> None:
            self.refine(sort=name, descending=descending and bool(name))

        self.pick_column(
            f"sort, {'highest' if descending else 'lowest'} first", sort, none_label="(file order)"
        )

    async def action_limit(self) -> None:
        def apply(text: str) -> None:
            digits = text.replace(",", "").strip()
            limit = int(digits[:_MAX_DIGITS]) if digits.isdecimal() else None
            if digits and not limit:
                raise InputError("Type a number of rows, such as 100, or nothing for no limit.")
            self.refine(limit=limit)

        hint = "how many rows to show, after any sort; dropped rows are left out"
        await self.ask_line("limit", apply, value=str(self.query_now.limit or ""), hint=hint)

    def action_show_all(self) -> None:
        self.bench.select(None)

    async def action_go_to(self) -> None:
        def go(text: str) -> None:
            digits = text.replace(",", "").strip()
            if not digits.isdecimal():
                raise InputError("Type a row number, such as 120.")
            self.bench.go_near(int(digits[:_MAX_DIGITS]))

        await self.ask_line("go to row", go)

    def action_drop(self) -> None:
        if row := self.bench.row:
            self.decide(propose(Verb.KEEP if row.dropped else Verb.DROP, row.number))
            self.say(f"{'restored' if row.dropped else 'dropped'} row {row.number:,}")
            self.bench.move(self.bench.cursor if row.dropped else self.bench.cursor + 1)

    def action_read(self, pages: int) -> None:
        self.detail.action_page(pages)
