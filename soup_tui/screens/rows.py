"""A screen with the row table on one side and the current row on the other."""

import re
from array import array

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import Tone, line
from soup_tui.engine.curation.decision import State, Verb
from soup_tui.engine.data.dataset import propose
from soup_tui.engine.data.row import Row
from soup_tui.engine.data.search import search
from soup_tui.engine.errors import InputError
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.workbench import Selection, Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption
from soup_tui.widgets.row_table import RowTable
from soup_tui.widgets.text_view import TextView


class RowScreen(BenchScreen):
    BINDINGS = [
        key("slash", "search", "search", "Show the rows that hold some text", show=True),
        key("f", "filter", "filter", "Show the rows that were dropped, edited and so on", show=True),
        key("escape", "show_all", "all rows", "Show all rows again", show=True),
        key("d", "drop", "drop", "Drop the row, or restore a dropped one", show=True),
        key("e", "edit_row", "edit", "Edit the row", show=True),
        key("colon", "go_to", "go to", "Go to a row by its number"),
        key("J,space,ctrl+d", "read(1)", "read on", "Scroll down the current row"),
        key("K,ctrl+u", "read(-1)", "read back", "Scroll up the current row"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.table = RowTable(bench.row_at, bench.move, classes="pane")
        self.detail = TextView(classes="pane")
        self._filtered = False

    def body(self) -> ComposeResult:
        yield Container(self.table, self.detail, classes="split")

    def show_row(self, row: Row) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        bench, selection, source = self.bench, self.bench.selection, self.bench.data.source
        pattern, last = selection.pattern if selection else None, source.number(len(source) - 1)
        self.table.when_empty = (
            "Looking…" if "search" in bench.jobs else "No row matches; esc shows all rows."
        )
        self.table.show(bench.positions, bench.cursor, last=last, pattern=pattern, version=bench.version)
        place = f"{bench.cursor + 1:,} of {len(bench.positions):,}" if bench.positions else ""
        caption(self.table, selection.label if selection else "rows", place)
        if row := bench.row:
            self.show_row(row)
        else:
            caption(self.detail, "")
            self.detail.show([line("", Tone.DIM)])
        if self._filtered != (selection is not None):
            self._filtered = selection is not None
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "show_all" or self.bench.selection is not None

    async def action_search(self) -> None:
        from soup_tui.screens.dialogs.prompt import Prompt

        await self.app.push_screen(
            Prompt("search", self._search, hint="text in any field, in any letter case")
        )

    def _search(self, text: str) -> None:
        found = Selection(f"rows with “{text}”", array("q"), re.compile(re.escape(text), re.IGNORECASE))
        self.bench.select(found if text else None)

        def extend(positions: list[int]) -> None:
            found.positions.extend(positions)
            self.bench.changed()

        if text:
            self.bench.jobs.start_in_child("search", search, (self.bench.data, text), partial=extend)

    def action_filter(self) -> None:
        ledger = self.bench.data.curation.ledger
        choices = {}
        for state in State:
            name, positions = str(state.name).lower(), array("q", ledger.where(state).tobytes())
            choices[f"{name} ({len(positions):,})"] = Selection(f"{name} rows", positions)
        self.app.push_screen(Menu("show", {"all rows": None} | choices, self.bench.select))

    def action_show_all(self) -> None:
        self.bench.select(None)

    async def action_go_to(self) -> None:
        from soup_tui.screens.dialogs.prompt import Prompt

        def go(text: str) -> None:
            if not (digits := text.replace(",", "").strip()).isdecimal():
                raise InputError("Give a row's number.")
            self.bench.go_near(int(digits))

        await self.app.push_screen(Prompt("go to row", go))

    def action_drop(self) -> None:
        if row := self.bench.row:
            self.decide(propose(Verb.KEEP if row.dropped else Verb.DROP, row.number))
            self.say(f"{'restored' if row.dropped else 'dropped'} row {row.number:,}")
            self.bench.move(self.bench.cursor + (not row.dropped))

    def action_read(self, pages: int) -> None:
        self.detail.action_page(pages)
