import numpy as np
from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.conversation import show_decisions, show_example, show_issues, show_row, show_turns
from soup_tui.display.diff import side_by_side
from soup_tui.display.document import Block, Document, Tone, line
from soup_tui.engine.curation.decision import Proposal, State, Verb
from soup_tui.engine.curation.proposals import propose, propose_swap
from soup_tui.engine.data.example import Example, Kind, Turns
from soup_tui.engine.data.row import Row
from soup_tui.engine.text import count
from soup_tui.screens.base import BenchScreen
from soup_tui.screens.workbench import Workbench
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_REVIEWED = State.KEPT | State.DROPPED


class ReviewScreen(BenchScreen):
    """Judge one row after another. Each key is saved before the next row shows.

    In a pair, words that both replies share are dim. A tie and a pair of bad replies are dropped.
    """

    TAB = "review"
    DEFAULT_CSS = """
    ReviewScreen {
        #prompt { height: 1fr; }
        &.-pair #prompt { height: auto; max-height: 35%; }
        #sides { layout: horizontal; height: 1fr; display: none; }
        &.-pair #sides { display: block; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS = [
        key("a", "judge_pair('keep', 'agree')", "agree", "The chosen reply is better", show=True),
        key("s", "swap", "swap", "The rejected reply is better: exchange them", show=True),
        key("t", "judge_pair('drop', 'tie')", "tie", "Neither is better: drop the pair", show=True),
        key("b", "judge_pair('drop', 'both bad')", "both bad", "Both are bad: drop the pair", show=True),
        key("a", "judge('keep', 'good')", "good", "Keep the row", show=True),
        key("b", "judge('drop', 'bad')", "bad", "Drop the row", show=True),
        key("e", "edit_row", "edit", "Edit the row", show=True),
        key("right,l,space", "step(1)", "skip", "Go on without deciding", show=True),
        key("left,h", "step(-1)", "back", "Go back one row"),
        key("down,j", "read(1)", "read on", "Scroll down"),
        key("up,k", "read(-1)", "read back", "Scroll up"),
    ]

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.prompt, self.chosen, self.rejected = (
            TextView(id=n, classes="pane") for n in ("prompt", "chosen", "rejected")
        )
        self._shown: Row | None = None
        self._resumed = bench.cursor > 0

    def body(self) -> ComposeResult:
        yield self.prompt
        yield Container(self.chosen, self.rejected, id="sides")

    @property
    def _pair(self) -> Example | None:
        example = row.example if (row := self.bench.row) else None
        return example if example and example.kind is Kind.PREFERENCE else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return {"judge_pair": bool(self._pair), "swap": bool(self._pair), "judge": not self._pair}.get(
            action, True
        )

    def sync(self) -> None:
        bench = self.bench
        if not self._resumed and "journal" not in bench.jobs and "index" not in bench.jobs:
            self._resumed = True
            bench.cursor = bench.cursor or self._next_open(0) or 0
        row, reviewed = bench.row, bench.data.curation.ledger.where(_REVIEWED)
        done = len(reviewed) if bench.selection is None else int(np.isin(bench.positions, reviewed).sum())
        standing = f"{done:,} of {len(bench.positions):,} reviewed"
        title = [
            f"row {row.number:,}" if row else "",
            bench.selection.label if bench.selection else "",
            standing,
        ]
        caption(self.prompt, " · ".join(filter(None, title)))
        if row is None or row is not self._shown:
            self._shown = row
            self._show(row)

    def _show(self, row: Row | None) -> None:
        if self.has_class("-pair") != bool(pair := self._pair):
            self.set_class(bool(pair), "-pair")
            self.refresh_bindings()
        if row is None:
            self.prompt.show([line("No row is in view; press 1, then esc, to show all rows.", Tone.DIM)])
            return
        decisions = self.bench.data.curation.decisions(row.position)
        if pair is None:
            self.prompt.show(show_row(row, decisions))
            return
        context = show_example(Example(Kind.CHAT, pair.turns, tools=pair.tools))
        self.prompt.show([*show_decisions(decisions), *show_issues(row.issues), *context])
        texts = [_plain(side) for side in (pair.chosen, pair.rejected)]
        sides = zip((self.chosen, self.rejected), texts, side_by_side(*texts), strict=True)
        for (view, text, spans), tone in zip(sides, (Tone.GOOD, Tone.BAD), strict=True):
            caption(view, [(str(view.id), tone)], count(len(text.split()), "word"))
            view.show([Block(spans)])

    def _next_open(self, start: int) -> int | None:
        """The first row from here on that has no verdict, or failing that the first one before."""
        positions, reviewed = self.bench.positions, self.bench.data.curation.ledger.where(_REVIEWED)
        for first, last in ((start, len(positions)), (0, start)):
            # There are only so many verdicts, so one more row than that holds an open one.
            ahead = positions[first : min(last, first + len(reviewed) + 1)]
            if len(open_rows := np.flatnonzero(~np.isin(ahead, reviewed))):
                return first + int(open_rows[0])
        return None

    def _save(self, proposal: Proposal) -> None:
        self._resumed = True
        self.decide(proposal)
        if (following := self._next_open(self.bench.cursor + 1)) is None:
            self.say("every row is reviewed; x exports the result")
        else:
            self.bench.move(following)

    def action_judge(self, verb: str, reason: str) -> None:
        if row := self.bench.row:
            self._save(propose(Verb(verb), row.number, reason))

    action_judge_pair = action_judge

    def action_swap(self) -> None:
        if row := self.bench.row:
            self._save(propose_swap([row]))

    def action_step(self, rows: int) -> None:
        self.bench.move(self.bench.cursor + rows)

    def action_read(self, direction: int) -> None:
        linked = self.has_class("-pair") and not self.prompt.has_focus
        for view in (self.chosen, self.rejected) if linked else (self.prompt,):
            view.action_move(3 * direction)


def _plain(turns: Turns) -> str:
    blocks: Document = show_turns(turns)
    parts = ([*block.label, *block.body] if len(blocks) > 1 else block.body for block in blocks)
    return "\n".join("".join(text for text, _ in spans) for spans in parts)
