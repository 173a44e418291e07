from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.conversation import badge, gist
from soup_tui.display.diff import show_difference
from soup_tui.display.document import Styled, Tone, line
from soup_tui.engine.curation.decision import Proposal, State, Verb
from soup_tui.engine.curation.proposals import propose
from soup_tui.engine.data.row import Row
from soup_tui.engine.duplicates.comparison import SPARED, Match, propose_drops
from soup_tui.engine.errors import SoupError, explain
from soup_tui.engine.operations.dedup import DedupOptions, DedupResult, Similarity, dedup
from soup_tui.engine.text import count
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.workbench import Version, Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.line_list import LineList
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView


@dataclass
class _Scan:
    """`versions` are those for which the matches hold: the one scanned, and those this screen led to."""

    threshold: float
    versions: set[Version]
    matches: list[Match]
    finished: bool = False
    failure: str = ""


class DedupScreen(BenchScreen):
    """Rows whose prompt and reply both match an earlier row, which is the one that is kept.

    The diff shows [-words only in the kept row-] and {+words only in the duplicate+}.
    """

    TAB = "dedup"
    BINDINGS = [
        key("a", "apply", "apply", "Drop all the duplicates, as one undo step", show=True),
        key("s", "spare", "spare", "Keep this row: it is not a duplicate", show=True),
        key("t", "threshold", "threshold", "Set how similar a duplicate is", show=True),
        key("enter", "open_row", "browse", "Show both rows in Browse"),
        key("J,space", "read(1)", "read on", "Scroll down the diff"),
        key("K", "read(-1)", "read back", "Scroll up the diff"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.matches = LineList(self._line, moved=lambda _: self.sync(), heading=self._titles, classes="pane")
        self.diff = TextView(classes="pane")
        self.scan = _Scan(Similarity().threshold, set(), [])

    def body(self) -> ComposeResult:
        yield Container(self.matches, self.diff, classes="split")

    def _start(self, threshold: float) -> None:
        self.scan = scan = _Scan(threshold, {self.bench.version}, [])

        def extend(matches: list[Match]) -> None:
            scan.matches += matches
            self.bench.changed()

        def finish(outcome: DedupResult | Exception) -> None:
            scan.finished, scan.failure = True, explain(outcome) if isinstance(outcome, Exception) else ""
            self.bench.changed()

        arguments = self.bench.data, DedupOptions(threshold=threshold)
        self.bench.jobs.start_in_child("dedup", dedup.run, arguments, finish, partial=extend, failed=finish)
        self.remember("dedup", threshold=threshold)

    def sync(self) -> None:
        # A decision made elsewhere may have dropped or changed a row that a match relies on.
        if self.bench.version not in self.scan.versions and "journal" not in self.bench.jobs:
            self._start(self.scan.threshold)
        scan = self.scan
        self.matches.when_empty = "None." if scan.finished else "Scanning…"
        self.matches.update(len(scan.matches))
        found = count(len(scan.matches), "duplicate") + ("" if scan.finished else " so far")
        caption(self.matches, f"{found} · threshold {scan.threshold:g}")
        if scan.failure or not scan.matches:
            advice = "No row matches an earlier one in both prompt and reply; t lowers the threshold."
            caption(self.diff, "")
            self.diff.show(
                [line(scan.failure, Tone.BAD) if scan.failure else line(advice * scan.finished, Tone.DIM)]
            )
            return
        match = scan.matches[self.matches.cursor]
        keeper, row = (self._row(number).example for number in (match.keeper, match.row))
        legend = [(f"[-row {match.keeper:,}, kept-]", Tone.BAD), (f" {{+row {match.row:,}+}}", Tone.GOOD)]
        caption(self.diff, f"row {match.row:,} is {match.relation}", legend)
        self.diff.show(show_difference(keeper, row) if keeper and row else [])

    def _row(self, number: int) -> Row:
        return self.bench.row_at(self.bench.data.source.position(number))

    def _titles(self, width: int) -> Styled:
        return [(f"{'row':>9}   {'match':>5} {'kept row':>9}  prompt", Tone.DIM)]

    def _line(self, index: int, width: int) -> Styled:
        match = self.scan.matches[index]
        row = self._row(match.row)
        return [
            (f"{match.row:9,} ", Tone.DIM),
            badge(row),
            (f" {'copy' if match.exact else match.percent:>5}", Tone.DIM if match.exact else Tone.WARN),
            (f" {match.keeper:9,}  ", Tone.DIM),
            (gist(row)[0], Tone.DIM if row.dropped else Tone.PLAIN),
        ]

    def _accept_version(self) -> None:
        self.scan.versions.add(self.bench.version)

    def action_apply(self) -> None:
        if not self.scan.finished or self.scan.failure:
            raise SoupError("The scan has not finished, so nothing was dropped.")
        data = self.bench.data
        settled = {
            *map(data.source.number, data.curation.ledger.where(State.DROPPED).tolist()),
            *data.tagged(SPARED),
        }
        pending = [match for match in self.scan.matches if match.row not in settled]

        def applied() -> None:
            self._accept_version()
            self.say(f"dropped {count(len(pending), 'duplicate')}" if pending else "nothing is left to drop")

        self.bench.decide(propose_drops(pending), applied)
        self.remember("dedup", threshold=self.scan.threshold, apply=True)

    def action_spare(self) -> None:
        if self.scan.matches:
            row = self._row(self.scan.matches[self.matches.cursor].row)
            tag = propose(Verb.TAG, row.number, SPARED)
            changes = [*tag.changes, *propose(Verb.KEEP, row.number).changes]
            self.decide(Proposal(f"spare row {row.number:,}", changes), self._accept_version)
            self.say(f"spared row {row.number:,}")
            self.matches.action_move(1)

    def action_threshold(self) -> None:
        self.ask(
            "dedup",
            Similarity,
            {"threshold": self.scan.threshold},
            lambda given: self._start(given.threshold),
        )

    async def action_open_row(self) -> None:
        if self.scan.matches:
            match = self.scan.matches[self.matches.cursor]
            self.bench.select_rows("a row and its duplicate", [match.keeper, match.row])
            await self.app.run_action("show('browse')")

    def action_read(self, pages: int) -> None:
        self.diff.action_page(pages)
