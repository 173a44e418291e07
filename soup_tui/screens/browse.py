"""The Browse screen: the rows as a list, and the current one in full."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from soup_tui.display.columns import quote_pattern, show_cells
from soup_tui.display.conversation import show_raw, show_row
from soup_tui.display.document import GAP, Block, Document, Tone, highlight, line
from soup_tui.engine.command.catalog import load_operation
from soup_tui.engine.core.decision import Verb
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import OptionValues, build, values_of
from soup_tui.engine.core.result import Result
from soup_tui.engine.data.opinions import is_assigned_and_open, visible_decisions, without_known_answers
from soup_tui.engine.data.row import Row
from soup_tui.screens.dialogs.menu import Menu
from soup_tui.screens.rows import RowScreen
from soup_tui.widgets.keys import key, yielding_key
from soup_tui.widgets.look import caption

if TYPE_CHECKING:
    from soup_tui.engine.duplicates.commands.similar import SimilarResult
    from soup_tui.engine.query.distribution import Bin, Distribution
    from soup_tui.engine.selection.commands.topics import TopicsResult

_SIMILAR_ROWS = 50

R = TypeVar("R", bound=Result)


class BrowseScreen(RowScreen):
    """Read, search, drop and edit rows. The file itself is never written: decisions go to a journal.

    Beside a row's number, ! is a problem, ✗ dropped, ✓ kept, ✎ edited, ⇄ swapped, # tagged and ≠ disputed.
    """

    TAB = "browse"
    BINDINGS = [
        key("M", "map_columns", "map columns", "Say what the columns mean"),
        key("a", "act_on_all", "change", "Change, drop, tag or export every row in view", show=True),
        key("c", "chart", "chart", "Chart a column's distribution, and filter by a bar", show=True),
        yielding_key("b", "group", "group by", "Summarise the rows by a column, and open a group's rows"),
        key("r", "toggle_raw", "raw", "Switch between the conversation and its JSON"),
        key("tilde", "find_similar", "similar", "Find the rows that are most like this one"),
        key("T", "topics", "topics", "See a map of what the rows are about"),
        key("t", "tag", "tag", "Tag the row"),
    ]

    _shows_json = False
    # What the detail pane was last drawn from, so that it is redrawn only when that changes.
    _drawn_from: object = None

    def _conversation(self, row: Row) -> Document:
        journal = self.bench.data.journal
        example = row.example
        if example and is_assigned_and_open(journal, row.position):
            example = without_known_answers(journal, row, example)
        return show_row(row, visible_decisions(journal, row.position), example)

    def show_row(self, row: Row | None) -> None:
        data = self.bench.data
        pattern = self.bench.selection.pattern_in(row) if self.bench.selection else None
        explain = self.bench.selection.explain if self.bench.selection else None
        inputs = (row, self._shows_json, pattern, explain, self.saved_columns.versions)
        if inputs == self._drawn_from:
            return
        self._drawn_from = inputs
        if row is None:
            caption(self.detail, "")
            self.detail.show([])
            return
        document = show_raw(row) if self._shows_json else self._conversation(row)
        if data.format is None:
            document = [
                line("These columns match no known format: M says what they mean.", Tone.WARN),
                GAP,
                *document,
            ]
        title = [f"row {row.number:,}", data.index.place(row.position)]
        if self._shows_json:
            title.append("as JSON")
        caption(self.detail, " · ".join(filter(None, title)))
        cells = self.saved_columns.cells(row.position)
        for marked in (pattern, quote_pattern(cell.quote for cell in cells.values())):
            document = [Block(highlight(block.body, marked), block.label) for block in document]
        if values := show_cells(cells, self.saved_columns.outdated(row.position)):
            document = [*values, GAP, *document]
        if explain and (explanation := explain(row)):
            document = [Block([(explanation, Tone.WARN)], [("! ", Tone.WARN)]), GAP, *document]
        self.detail.show(document)
        # Scrolling to a quote would hide the reason that it supports, so only a search does that.
        if pattern:
            self.detail.reveal(Tone.HIT)

    def action_toggle_raw(self) -> None:
        self._shows_json = not self._shows_json
        self.sync()

    def action_map_columns(self) -> None:
        from soup_tui.screens.dialogs.mapping import mapping_dialog

        data = self.bench.data
        self.app.push_screen(
            mapping_dialog(data, lambda words: self.bench.replace(data.reopened(map=words, format="auto")))
        )

    def action_chart(self) -> None:
        from soup_tui.display.charts import bar_line
        from soup_tui.screens.querying import chart

        def filter_by(chosen: "Bin") -> None:
            self.narrow(chosen.where)

        def show(distribution: "Distribution") -> None:
            footnote = distribution.note or "enter shows a bar's rows"
            self.app.push_screen(
                Menu(
                    distribution.column,
                    distribution.bins,
                    filter_by,
                    partial(bar_line, distribution.bins),
                    footnote,
                )
            )

        self.pick_column("chart", lambda column: chart(self.bench, column, show))

    def action_group(self) -> None:
        from soup_tui.screens.grouping import group_by

        self.pick_column("group by", partial(group_by, self))

    def _run_with_embeddings(
        self, title: str, operation_name: str, values: OptionValues, done: Callable[[R], object]
    ) -> None:
        """Ask whether to compare rows by embeddings or by words, and then run the operation."""
        from soup_tui.engine.duplicates.row_vectors import BY_WORDS
        from soup_tui.engine.inference.embeddings.embedder import DEFAULT_MODEL

        def start(embed_model: str) -> None:
            operation = load_operation(operation_name)
            self.run_operation(
                operation, build(operation.options, values | {"embed_model": embed_model}), done
            )

        choices = {
            "by meaning: embeds every row once": DEFAULT_MODEL,
            "by words: quick, and needs no model": BY_WORDS,
        }
        self.app.push_screen(Menu(title, choices, start))

    def action_find_similar(self) -> None:
        row = self.bench.row
        if not row:
            return

        def select_matches(result: "SimilarResult") -> None:
            numbers = [row.number, *(match.row for match in result.matches)]
            self.bench.select_rows(f"rows most like row {row.number:,}", numbers)

        values = {"row": row.number, "top": _SIMILAR_ROWS}
        self._run_with_embeddings("find similar rows", "similar", values, select_matches)

    def action_topics(self) -> None:
        from soup_tui.engine.inference.endpoint_spec import endpoint_options, is_endpoint
        from soup_tui.engine.inference.saved_providers import usable_providers
        from soup_tui.screens.dialogs.topics import TopicsDialog

        def show_topics(result: "TopicsResult") -> None:
            def name_with(spec: str) -> None:
                if not is_endpoint(spec.strip()):
                    raise InputError(f"Give the LLM as {hint}.")
                operation = load_operation("topics")
                values = {"embed_model": result.embed_model} | values_of(endpoint_options(spec.strip()))
                self.run_operation(operation, build(operation.options, values), show_topics)

            def ask_for_llm() -> None:
                names = list(usable_providers())
                self.app.call_later(self.ask_line, "send example rows to", name_with, hint=hint, words=names)

            hint = "a saved provider, PROVIDER://MODEL or URL/MODEL"
            for finding in result.findings:
                if not finding.rows:
                    self.say(finding.message)
            self.app.push_screen(
                TopicsDialog(
                    result.topics, lambda topic: self.bench.select_rows(topic.label, topic.rows), ask_for_llm
                )
            )

        self._run_with_embeddings("topics", "topics", {}, show_topics)

    async def action_tag(self) -> None:
        from soup_tui.screens.bulk_actions import decide_rows

        if row := self.bench.row:
            await self.ask_line(f"tag row {row.number:,}", partial(decide_rows, self, Verb.TAG, [row.number]))

    def action_act_on_all(self) -> None:
        from soup_tui.screens.bulk_actions import offer_bulk_actions

        offer_bulk_actions(self)
