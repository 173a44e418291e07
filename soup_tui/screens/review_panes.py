"""The panes of the Review screen, and the way in which the reviewer has chosen to read them."""

import random
from enum import StrEnum

from textual.app import ComposeResult
from textual.containers import Container

from soup_tui.display.document import Document, Tone
from soup_tui.display.reading import ViewOptions
from soup_tui.display.review import Pane, candidate_panes, pair_panes, single_pane
from soup_tui.engine.annotation.form import Subject, reply_count
from soup_tui.engine.data.proposals import as_in_source
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.widgets.look import caption
from soup_tui.widgets.text_view import TextView

_LINES_PER_SCROLL = 3


class Item(StrEnum):
    """The kinds of item, which have different keys."""

    PAIR = "pair"
    BLIND_PAIR = "blind"
    SINGLE = "single"
    CANDIDATES = "candidates"
    NOTHING = "nothing"


class _ReadingView(TextView):
    @property
    def lines_ahead(self) -> int:
        """Only a screenful, as rendering Markdown and code comes between a verdict and the next row."""
        return self.app.size.height


class ReviewPanes(Container):
    """The prompt and, for a pair or for candidates, two panes below it. Any of them can fill the space."""

    DEFAULT_CSS = """
    ReviewPanes {
        height: 1fr;
        #prompt { height: 1fr; }
        &.-sides #prompt { height: auto; max-height: 35%; }
        &.-zoomed #prompt { height: 1fr; max-height: 100%; }
        #sides { layout: horizontal; height: 1fr; }
    }
    """

    def __init__(self, reviewer: str, *, blind: bool) -> None:
        super().__init__()
        self.prompt, self.first, self.second = (
            _ReadingView(id=name, classes="pane") for name in ("prompt", "chosen", "rejected")
        )
        self._sides = Container(self.first, self.second, id="sides")
        self._sides.display = False
        self._reviewer = reviewer
        self.blind = blind
        self.view = ViewOptions()
        self.item = Item.NOTHING
        # The candidate that is being read, as shown, and the indexes of those that have been ranked.
        self.candidate = 0
        self.ranking: list[int] = []
        self._zoomed: TextView | None = None
        self._subject = Subject()

    def compose(self) -> ComposeResult:
        yield self.prompt
        yield self._sides

    def order(self, row: Row) -> list[int]:
        """Return the indexes of a row's replies in display order. Blind mode shuffles them.

        The shuffle is seeded by reviewer and row, so that going back to a row shows the same order.
        """
        replies = reply_count(row.example) if row.example else 0
        rng = random.Random(f"{self._reviewer} {row.number}")
        return rng.sample(range(replies), replies) if self.blind else list(range(replies))

    def start_row(self) -> None:
        # Nobody should judge a row whose prompt they have not been shown.
        self._zoomed = None
        self.candidate = 0
        self.ranking = []
        self._subject = Subject()

    def toggle(self, option: str) -> None:
        self.view = self.view._replace(**{option: not getattr(self.view, option)})

    def show_message(self, document: Document) -> None:
        self._show(Item.NOTHING, [Pane(document)], [])

    def show_row(self, row: Row, example: Example | None, notes: Document, subject: Subject) -> None:
        """Show a row under these notes, and point at what the current question is about."""
        kind = example.kind if example else None
        if subject != self._subject and subject.reply is not None:
            self.candidate = subject.reply
            if self._zoomed and kind is Kind.PREFERENCE:
                self._zoomed = (self.first, self.second)[subject.reply]
        self._subject = subject
        view = self.view
        if example and kind is Kind.PREFERENCE:
            flipped = self.order(row)[0] == 1
            panes = pair_panes(
                row, example, blind=self.blind, flipped=flipped, view=view, current_turn=subject.turn
            )
            if subject.reply is not None:
                pane = panes[1 + subject.reply]
                panes[1 + subject.reply] = pane._replace(title=[(f"▸ {subject.name}", Tone.CURRENT)])
            self._show(Item.BLIND_PAIR if self.blind else Item.PAIR, panes, notes)
        elif example and kind is Kind.CANDIDATES:
            panes = candidate_panes(
                row,
                example,
                self.order(row),
                self.candidate,
                self.ranking,
                view=view,
                current_turn=subject.turn,
            )
            self._show(Item.CANDIDATES, panes, notes)
        else:
            panes = single_pane(row, example, blind=self.blind, view=view, current_turn=subject.turn)
            self._show(Item.SINGLE, panes, notes)

    def _show(self, item: Item, panes: list[Pane], notes: Document) -> None:
        prompt, *replies = panes
        self.item = item
        self.prompt.show([*prompt.earlier, *notes, *prompt.document], first_block=len(prompt.earlier))
        for view, pane in zip((self.first, self.second), replies, strict=False):
            caption(view, pane.title, pane.footnote)
            view.show(pane.document)
        self.first.reveal(Tone.CURRENT)
        self._arrange()

    @property
    def has_sides(self) -> bool:
        return self.item not in (Item.SINGLE, Item.NOTHING)

    def _arrange(self) -> None:
        zoomed = self._zoomed if self.has_sides else None
        self.set_class(self.has_sides, "-sides")
        self.set_class(zoomed is not None, "-zoomed")
        self._sides.display = self.has_sides and zoomed is not self.prompt
        for view in (self.prompt, self.first, self.second):
            view.display = zoomed in (None, view)

    def zoom(self) -> None:
        """Let each pane fill the space in turn, and then show them all again."""
        cycle: list[TextView | None] = [None, self.first, self.second, self.prompt]
        if self.item is Item.CANDIDATES and self._zoomed is not self.first:
            cycle.remove(self.first)
        self._zoomed = cycle[(cycle.index(self._zoomed) + 1) % len(cycle)]
        self._arrange()

    def scroll_text(self, direction: int) -> None:
        scrolls_prompt = not self.has_sides or self.prompt.has_focus or self._zoomed is self.prompt
        for view in (self.prompt,) if scrolls_prompt else (self.first, self.second):
            view.action_move(_LINES_PER_SCROLL * direction)

    def reply_text(self, row: Row, side: int) -> str:
        """Return the reply to edit: that side of a pair, the current candidate or the last turn."""
        example = as_in_source(row)
        if example is None:
            return ""
        if self.item is Item.SINGLE:
            turns = example.turns if self._subject.turn is None else example.turns[: self._subject.turn + 1]
        elif self.item is Item.CANDIDATES:
            turns = example.chosen[: self.order(row)[self.candidate] + 1]
        else:
            turns = (example.chosen, example.rejected)[self.order(row)[side]]
        return turns[-1].text if turns else ""
