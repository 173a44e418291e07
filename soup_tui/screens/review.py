"""The Review screen."""

import random
import time
from collections import deque

import numpy as np
from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.conversation import show_decisions
from soup_tui.display.document import Tone, line
from soup_tui.display.review import Pane, candidate_panes, pair_panes, show_agreement, single_pane
from soup_tui.engine.annotation.commands.review import guidelines
from soup_tui.engine.annotation.verdicts import agreements, among, next_open, reviewers
from soup_tui.engine.core.decision import BLIND_SUFFIX, Proposal, State, Verb, Verdict, as_ranking
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import count
from soup_tui.engine.data.proposals import as_in_source, propose, propose_edit, propose_verdict
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Kind
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.dialogs.document import DocumentDialog
from soup_tui.screens.dialogs.edit import EditDialog
from soup_tui.screens.review_queues import DISAGREEMENTS, offer_queues, score_reason
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

# The kinds of item, which have different keys.
_PAIR = "pair"
_BLIND = "blind"
_SINGLE = "single"
_CANDIDATES = "candidates"
# The review speed is measured over the latest verdicts since the last break.
_BREAK_SECONDS = 300
_MIN_TIMED_VERDICTS = 6
_MAX_TIMED_VERDICTS = 50
_LINES_PER_SCROLL = 3
# Stands for the queue until the reviewer has been taken to their next row. None is the queue of all rows.
_NOT_RESUMED = object()


class ReviewScreen(BenchScreen):
    """Judge one row after another. Each verdict is saved, under your name, before the next row shows.

    In a pair, words that both replies share are dim. Ties and bad replies are dropped. If reviewers disagree
    on a row, it is left out of the curated view until someone settles it in the queue of disagreements.
    """

    TAB = "review"
    DEFAULT_CSS = """
    ReviewScreen {
        #prompt { height: 1fr; }
        &.-sides #prompt { height: auto; max-height: 35%; }
        #sides { layout: horizontal; height: 1fr; display: none; }
        &.-sides #sides { display: block; }
        &.-stacked #sides { layout: vertical; }
    }
    """
    HORIZONTAL_BREAKPOINTS = [(0, "-stacked"), (76, "-beside")]
    AUTO_FOCUS = ""
    # The first argument of prefer, judge, rank and choose lists the kinds of item on which the key is active.
    BINDINGS = [
        key("a", "prefer('pair', 0)", "agree", "The chosen reply is better", show=True),
        key("s", "prefer('pair', 1)", "swap", "The rejected reply is better", show=True),
        key("a", "prefer('blind', 0)", "A wins", "Reply A is better", show=True),
        key("s", "prefer('blind', 1)", "B wins", "Reply B is better", show=True),
        key("t", "judge('pair blind', 'tie')", "tie", "Neither is better: drop the pair", show=True),
        key("b", "judge('pair blind', 'both bad')", "both bad", "Both are bad: drop the pair", show=True),
        key("a", "judge('single', 'good')", "good", "The reply is good", show=True),
        key("a", "rank('candidates', True)", "best", "Rank this candidate next, and save", show=True),
        key("r", "rank('candidates', False)", "rank", "Rank this candidate next, or unrank it", show=True),
        key("b", "judge('single candidates', 'bad')", "bad", "No reply here is good", show=True),
        key("down,j", "choose('candidates', 1)", "next", "Read the next candidate", show=True),
        key("up,k", "choose('candidates', -1)", "previous", "Read the previous candidate"),
        key("e", "edit(0)", "edit", "Edit the reply; an edited single reply counts as good", show=True),
        key("right,l,space", "step(1)", "skip", "Skip this row without deciding", show=True),
        key("u", "undo(False)", "undo", "Undo your latest decision", show=True),
        key("Q", "queue", "queue", "Choose what to review: disagreements, lint, uncertain rows", show=True),
        key("left,h", "step(-1)", "back", "Go back one row"),
        key("E", "edit(1)", "edit other", "Edit the second reply"),
        key("n", "annotate('note')", "note", "Leave a note on the row"),
        key("T", "annotate('tag')", "tag", "Tag the row"),
        key("B", "toggle_blind", "blind", "Shuffle the sides and hide the labels"),
        key("g", "guidelines", "guidelines", "Read the project's guidelines"),
        key("A", "agreement", "agreement", "See the agreement between reviewers"),
        key("X", "operate('review_export')", "results", "Export the results as DPO, KTO or SFT rows"),
        key("down,j,J", "read(1)", "read on", "Scroll down both replies"),
        key("up,k,K", "read(-1)", "read back", "Scroll up both replies"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.views = [TextView(id=name, classes="pane") for name in ("prompt", "chosen", "rejected")]
        self.prompt, self.chosen, self.rejected = self.views
        self._guidelines = guidelines(bench.data)
        self._blind = bench.data.name.endswith(BLIND_SUFFIX)
        self._kind = _SINGLE
        self._shown: object = None
        self._queue: object = bench.selection if bench.cursor else _NOT_RESUMED
        self._queue_key = (0, 0)
        self._queue_positions = np.empty(0, np.int64)
        self._candidate = 0
        self._ranking: list[int] = []
        self._verdict_times: deque[float] = deque(maxlen=_MAX_TIMED_VERDICTS)

    def body(self) -> ComposeResult:
        yield self.prompt
        yield Container(self.chosen, self.rejected, id="sides")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("prefer", "judge", "rank", "choose") or self._kind in str(parameters[0])

    @property
    def _is_settling(self) -> bool:
        return self.bench.selection is not None and self.bench.selection.label == DISAGREEMENTS

    def _reply_order(self, row: Row, replies: int) -> list[int]:
        """Return the replies' indices in display order. Blind mode shuffles them.

        The shuffle is seeded by reviewer and row, so that going back to a row shows the same order.
        """
        rng = random.Random(f"{self.bench.data.journal.author} {row.number}")
        return rng.sample(range(replies), replies) if self._blind else list(range(replies))

    def _resume(self) -> None:
        """Go to the first unreviewed row after this reviewer's latest verdict."""
        bench = self.bench
        self._queue = bench.selection
        if self._is_settling:
            bench.cursor = 0
            return
        start = bench.cursor
        latest = bench.data.journal.latest_position(Verb.JUDGE)
        if start == 0 and latest is not None and bench.selection is None:
            start = latest + 1
        bench.cursor = next_open(bench.data, bench.positions, start) or 0

    def sync(self) -> None:
        bench = self.bench
        selection = bench.selection
        is_complete = selection.is_whole if selection else bench.data.index.is_complete
        if self._queue is not selection and is_complete and "journal" not in bench.background:
            self._resume()
        queue_key = id(selection), len(bench.positions)
        if queue_key != self._queue_key:
            self._queue_key = queue_key
            self._queue_positions = np.sort(selection.positions if selection else [])
        row = bench.row
        if (row, self._blind) != self._shown:
            self._shown = row, self._blind
            self._candidate = 0
            self._ranking = []
            self._show(row)
        self._show_status(row)

    def _rows_done(self) -> int:
        """Count the rows of the queue that this reviewer has judged, or the settled disagreements."""
        journal = self.bench.data.journal
        if self._is_settling:
            still_disputed = among(journal.positions_in(State.DISPUTED), self._queue_positions)
            return len(self._queue_positions) - int(still_disputed.sum())
        judged = journal.verdicts_of(journal.author)[0]
        return int(among(judged, self._queue_positions).sum()) if self.bench.selection else len(judged)

    def _speed(self) -> str:
        times = self._verdict_times
        if len(times) < _MIN_TIMED_VERDICTS:
            return ""
        hours = (times[-1] - times[0]) / 3600
        return f"{(len(times) - 1) / hours:,.0f} rows/hour"

    def _show_status(self, row: Row | None) -> None:
        bench = self.bench
        if self._is_settling:
            verb = "settled"
            hint = "your verdict settles this"
        else:
            verb = "reviewed"
            hint = self._guidelines.strip("# \n").partition("\n")[0]
        title = [
            f"row {row.number:,}" if row else "",
            bench.selection.label if bench.selection else "",
            f"{self._rows_done():,} of {len(bench.positions):,} {verb}",
            self._speed(),
        ]
        footnote = [f"as {bench.data.journal.author}", hint]
        caption(self.prompt, " · ".join(filter(None, title)), " · ".join(filter(None, footnote)))

    def _panes(self, row: Row | None) -> tuple[str, list[Pane]]:
        """Return the kind of item that a row is, and its panes with the prompt first."""
        if not row:
            return _SINGLE, [Pane([line("This queue is empty. Press Q to choose another.", Tone.DIM)])]
        example = as_in_source(row)
        if example and example.kind is Kind.PREFERENCE:
            panes = pair_panes(row, example, blind=self._blind, flipped=self._reply_order(row, 2)[0] == 1)
            return _BLIND if self._blind else _PAIR, panes
        if example and example.kind is Kind.CANDIDATES:
            order = self._reply_order(row, len(example.chosen))
            return _CANDIDATES, candidate_panes(row, example, order, self._candidate, self._ranking)
        return _SINGLE, single_pane(row, blind=self._blind)

    def _show(self, row: Row | None) -> None:
        kind, panes = self._panes(row)
        prompt, *replies = panes
        journal = self.bench.data.journal
        decisions = journal.decisions(row.position) if row and not self._blind else []
        # Other reviewers' verdicts are hidden until this reviewer has judged, so that they cause no bias.
        has_judged = self._is_settling or any(
            decision.verb is Verb.JUDGE and decision.author == journal.author for decision in decisions
        )
        history = show_decisions(
            [decision for decision in decisions if has_judged or decision.verb is not Verb.JUDGE]
        )
        reason = score_reason(self.bench, row) if row and not self._blind else []
        self.prompt.show(
            [*prompt.earlier, *reason, *history, *prompt.document], first_block=len(prompt.earlier)
        )
        for view, pane in zip(self.views[1:], replies, strict=False):
            caption(view, pane.title, pane.footnote)
            view.show(pane.document)
        self.chosen.reveal(Tone.CURRENT)
        if kind != self._kind:
            self._kind = kind
            self.set_class(bool(replies), "-sides")
            self.refresh_bindings()

    def _save(self, row: Row, verdict: str, edit: Proposal | None = None) -> None:
        """Save a verdict, with an edit as part of the same undo step, and go to the next row."""
        bench = self.bench
        proposal = propose_verdict(row, verdict, settles=self._is_settling)
        self._queue = bench.selection
        now = time.monotonic()
        if self._verdict_times and now - self._verdict_times[-1] > _BREAK_SECONDS:
            self._verdict_times.clear()
        self._verdict_times.append(now)

        def move_on() -> None:
            following: int | None = bench.cursor + 1
            if not self._is_settling:
                following = next_open(bench.data, bench.positions, bench.cursor + 1)
            if following is None or following == len(bench.positions):
                self.finish_queue()
            else:
                bench.cursor = following

        edits = edit.changes if edit else ()
        self.decide(Proposal(proposal.label, [*edits, *proposal.changes]), move_on)

    def finish_queue(self) -> None:
        self.say("this queue is done; press X to export the results")

    def action_judge(self, kinds: str, verdict: str) -> None:
        if row := self.bench.row:
            self._save(row, verdict)

    def action_prefer(self, kinds: str, side: int) -> None:
        if row := self.bench.row:
            self._save(row, Verdict.SWAP if self._reply_order(row, 2)[side] else Verdict.AGREE)

    def action_choose(self, kinds: str, step: int) -> None:
        if (row := self.bench.row) and row.example:
            self._candidate = (self._candidate + step) % len(row.example.chosen)
            self._show(row)

    def action_rank(self, kinds: str, is_last: bool) -> None:
        if (row := self.bench.row) and row.example:
            total = len(row.example.chosen)
            current = self._reply_order(row, total)[self._candidate]
            if current not in self._ranking:
                self._ranking.append(current)
            elif not is_last:
                self._ranking.remove(current)
            if is_last or len(self._ranking) == total:
                self._save(row, as_ranking(self._ranking))
            else:
                self._show(row)

    def action_edit(self, side: int) -> None:
        row = self.bench.row
        if not row:
            return
        is_single = self._kind == _SINGLE

        def accept(record: Record) -> None:
            edit = propose_edit(row.number, record)
            if is_single:
                self._save(row, Verdict.GOOD, edit)
            else:
                self.decide(edit)

        self.app.push_screen(EditDialog(row, accept, start_at=self._reply_text(row, side)))

    def _reply_text(self, row: Row, side: int) -> str:
        """Return the reply to edit: that side of a pair, the current candidate or the last turn."""
        example = as_in_source(row)
        if example is None:
            return ""
        if self._kind == _SINGLE:
            turns = example.turns
        elif self._kind == _CANDIDATES:
            turns = example.chosen[: self._candidate + 1]
        else:
            turns = (example.chosen, example.rejected)[self._reply_order(row, 2)[side]]
        return turns[-1].text if turns else ""

    async def action_annotate(self, verb: str) -> None:
        def save(text: str) -> None:
            if not text.strip():
                raise InputError(f"The {verb} is empty. Type one, or press esc.")
            self.decide(propose(Verb(verb), row.number if row else (), text.strip()))

        if row := self.bench.row:
            await self.ask_line(f"{verb} on row {row.number:,}", save)

    def action_toggle_blind(self) -> None:
        self._blind = not self._blind
        self.sync()

    def action_guidelines(self) -> None:
        self.app.push_screen(
            DocumentDialog.of_text(
                "guidelines",
                self._guidelines or "There are none yet. Write them in GUIDELINES.md, beside the dataset.",
            )
        )

    def action_agreement(self) -> None:
        data = self.bench.data
        totals = [line(f"{name} has judged {count(rows, 'row')}") for name, rows in reviewers(data).items()]
        disputed = line(
            f"{count(len(data.journal.positions_in(State.DISPUTED)), 'disagreement')} to settle; "
            "press Q to list them.",
            Tone.BOLD,
        )
        self.app.push_screen(
            DocumentDialog("agreement", [*totals, *map(show_agreement, agreements(data)), disputed])
        )

    def action_queue(self) -> None:
        offer_queues(self)

    def action_step(self, rows: int) -> None:
        self._queue = self.bench.selection
        self.bench.move(self.bench.cursor + rows)

    def action_read(self, direction: int) -> None:
        scrolls_replies = self._kind != _SINGLE and not self.prompt.has_focus
        for view in self.views[1:] if scrolls_replies else self.views[:1]:
            view.action_move(_LINES_PER_SCROLL * direction)
