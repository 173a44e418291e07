"""A page of lines whose links are chosen with the arrow keys or the mouse."""

from collections.abc import Callable
from typing import Generic, TypeVar

from textual import events

from soup_tui.display.document import Styled, Tone, width_of
from soup_tui.display.links import Link
from soup_tui.widgets.keys import yielding_key
from soup_tui.widgets.line_list import LineList

T = TypeVar("T")


class LinkList(LineList, Generic[T]):
    """The lines come from `build(width)`, and `follow` gets the target of a link that is clicked."""

    BINDINGS = [
        yielding_key("right,l", "step(1)", "next cell", "Move to the next count or cell of the line"),
        yielding_key("left,h", "step(-1)", "previous cell", "Move to the previous count or cell"),
    ]

    def __init__(self, follow: Callable[[T], object], classes: str = "") -> None:
        super().__init__(self._line, classes=classes)
        self._follow = follow
        self._build: Callable[[int], list[list[Link[T]]]] = lambda width: []
        self.lines: list[list[Link[T]]] = []
        self._column = 0
        self._is_new = False

    def show(self, build: Callable[[int], list[list[Link[T]]]], *, keep_place: bool = False) -> None:
        self._build = build
        self._is_new = self._is_new or not keep_place
        self._rebuild()

    def on_resize(self) -> None:
        self._rebuild()

    def _rebuild(self) -> None:
        # A hidden list has no width.
        if width := self.scrollable_content_region.width:
            self.lines = self._build(width - 1)
            if self._is_new:
                self._is_new = False
                self._column = 0
                self.update(len(self.lines), self._first_link)
                self._scroll_to_cursor()
            else:
                self.update(len(self.lines))

    @property
    def _first_link(self) -> int:
        return next((index for index, links in enumerate(self.lines) if _targeted(links[:1])), 0)

    def _scroll_to_cursor(self) -> None:
        """The lines above the first link are the page's headline, which is shown with it."""
        if self.cursor <= self._first_link and self.cursor < self._page_height:
            self.scroll_to(y=0, animate=False, force=True)
        else:
            super()._scroll_to_cursor()

    @property
    def _current(self) -> Link[T] | None:
        links = _targeted(self.lines[self.cursor]) if self.lines else []
        return links[min(self._column, len(links) - 1)] if links else None

    @property
    def target(self) -> T | None:
        return self._current.target if self._current else None

    def _line(self, index: int, width: int) -> Styled:
        links = self.lines[index]
        # The cursor alone marks a line that is one link.
        is_one_link = not _targeted(links[1:])
        is_choice = index == self.cursor and self.has_focus and not is_one_link
        spans = []
        for link in links:
            for position, (text, tone) in enumerate(link.spans):
                is_marked = is_choice and link is self._current and position == _first_text(link.spans)
                spans.append((text, Tone.CURRENT if is_marked else tone))
        return spans

    def action_step(self, direction: int) -> None:
        last = len(_targeted(self.lines[self.cursor])) - 1 if self.lines else 0
        self._column = max(min(min(self._column, last) + direction, last), 0)
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        offset = event.get_content_offset(self)
        if not offset or self._index_at(offset.y) >= self.length:
            return
        self.move_to(self._index_at(offset.y))
        right_edge = 1
        for link in self.lines[self.cursor]:
            right_edge += width_of(link.spans)
            if offset.x < right_edge:
                if link.target is not None:
                    self._column = [each is link for each in _targeted(self.lines[self.cursor])].index(True)
                    self._follow(link.target)
                return


def _targeted(links: list[Link[T]]) -> list[Link[T]]:
    return [link for link in links if link.target is not None]


def _first_text(spans: Styled) -> int:
    return next((index for index, (text, _) in enumerate(spans) if text.strip()), 0)
