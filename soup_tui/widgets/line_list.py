"""A list with a cursor, of any length: only the lines in view are ever asked for."""

from collections.abc import Callable

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from soup_tui.display.document import Styled, Tone, single_line
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import strip


class LineList(ScrollView, can_focus=True):
    """`draw(index, width)` gives a line. Callbacks run at once, so the next key sees their effect."""

    DEFAULT_CSS = """
    LineList { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        key("down,j", "move(1)", "next", "Move down the list"),
        key("up,k", "move(-1)", "previous", "Move up the list"),
        Binding("pagedown,ctrl+f", "page(1)", priority=True),
        Binding("pageup,ctrl+b", "page(-1)", priority=True),
        key("home,g", "edge(False)", "first", "Go to the top of the list"),
        key("end,G", "edge(True)", "last", "Go to the end of the list"),
    ]

    def __init__(
        self,
        draw: Callable[[int, int], Styled],
        *,
        moved: Callable[[int], object] = lambda _: None,
        picked: Callable[[int], object] = lambda _: None,
        heading: Callable[[int], Styled] | None = None,
        classes: str = "",
    ) -> None:
        super().__init__(classes=classes)
        self._draw, self._moved, self._picked, self._heading = draw, moved, picked, heading
        self._top = int(heading is not None)
        self.length = 0
        self.cursor = 0
        self.when_empty = ""

    @property
    def _page(self) -> int:
        return max(self.size.height - self._top, 1)

    def update(self, length: int, cursor: int | None = None) -> None:
        """Draw again, without calling `moved`."""
        self.length = length
        self.virtual_size = Size(0, length + self._top)
        place = max(min(self.cursor if cursor is None else cursor, length - 1), 0)
        if place != self.cursor:
            self.cursor = place
            self._follow()
        self.refresh()

    def move_to(self, index: int) -> None:
        before = self.cursor
        self.update(self.length, index)
        if self.cursor != before:
            self._moved(self.cursor)

    def on_resize(self) -> None:
        self._follow()

    def _follow(self) -> None:
        top = self.scroll_offset.y
        if abs(self.cursor - top - self._page // 2) > self._page:
            top = self.cursor - self._page // 2
        if self.size.height:
            top = min(max(top, self.cursor - self._page + 1), self.cursor)
            self.scroll_to(y=top, animate=False, force=True)

    def render_line(self, y: int) -> Strip:
        width, index = self.scrollable_content_region.width, y + self.scroll_offset.y - self._top
        spans: Styled = []
        if self._heading and y == 0:
            spans = self._heading(width - 1)
        elif index < self.length:
            spans = self._draw(index, width - 1)
        elif index == 0:
            spans = [(self.when_empty, Tone.DIM)]
        current = y >= self._top and index == self.cursor < self.length
        # Among 256 colours, the nearest to that tint is olive.
        tint = "on $foreground 16%" if self.app.console.color_system == "256" else "on $primary 20%"
        backdrop = (tint if self.has_focus else "on $foreground 8%") if current else ""
        spans = [("▌" if current else " ", Tone.KEY), *single_line(spans, width - 1)]
        return strip(self, spans, self.size.width, backdrop)

    def on_click(self, event: events.Click) -> None:
        spot = event.get_content_offset(self)
        if (
            spot
            and spot.y >= self._top
            and (index := spot.y + self.scroll_offset.y - self._top) < self.length
        ):
            self.move_to(index)
            if event.chain > 1 or not self.can_focus:
                self._picked(index)

    def action_move(self, lines: int) -> None:
        self.move_to(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._page)

    def action_edge(self, end: bool) -> None:
        self.move_to(self.length if end else 0)
