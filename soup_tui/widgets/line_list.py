"""A virtual list with a cursor. It can have any length, since only the visible lines are drawn."""

from collections.abc import Callable

from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from soup_tui.display.document import Styled, Tone, single_line
from soup_tui.widgets.keys import key
from soup_tui.widgets.look import render_strip


class LineList(ScrollView, can_focus=True):
    """A list whose lines come from `draw(index, width)`.

    `moved` is called when the user moves the cursor, and `picked` when a line is chosen with the mouse.
    They are callbacks and not messages, so that the next key already sees their effect.
    """

    DEFAULT_CSS = """
    LineList { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        key("down,j", "move(1)", "next", "Move down the list"),
        key("up,k", "move(-1)", "previous", "Move up the list"),
        Binding("pagedown,ctrl+f", "page(1)", priority=True),
        Binding("pageup,ctrl+b", "page(-1)", priority=True),
        key("home,g", "jump(False)", "first", "Go to the top of the list"),
        key("end,G", "jump(True)", "last", "Go to the end of the list"),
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
        self._draw = draw
        self._moved = moved
        self._picked = picked
        self._heading = heading
        self._heading_height = 0 if heading is None else 1
        self.length = 0
        self.cursor = 0
        self.when_empty = ""

    @property
    def _page_height(self) -> int:
        return max(self.size.height - self._heading_height, 1)

    @property
    def in_sight(self) -> range:
        """The indexes of the lines that are drawn."""
        return range(self.scroll_offset.y, self.scroll_offset.y + self._page_height)

    def update(self, length: int, cursor: int | None = None) -> None:
        """Set the length and optionally the cursor, and redraw, without calling `moved`."""
        self.length = length
        self.virtual_size = Size(0, length + self._heading_height)
        if cursor is None:
            cursor = self.cursor
        cursor = max(min(cursor, length - 1), 0)
        if cursor != self.cursor:
            self.cursor = cursor
            self._scroll_to_cursor()
        self.refresh()

    def move_to(self, index: int) -> None:
        before = self.cursor
        self.update(self.length, index)
        if self.cursor != before:
            self._moved(self.cursor)

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    def _scroll_to_cursor(self) -> None:
        top = self.scroll_offset.y
        # After a long jump the cursor is centred; after a step the list scrolls as little as it can.
        if abs(self.cursor - top - self._page_height // 2) > self._page_height:
            top = self.cursor - self._page_height // 2
        if self.size.height:
            top = min(max(top, self.cursor - self._page_height + 1), self.cursor)
            self.scroll_to(y=top, animate=False, force=True)

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        index = self._index_at(y)
        spans: Styled = []
        if self._heading and y == 0:
            spans = self._heading(width - 1)
        elif index < self.length:
            spans = self._draw(index, width - 1)
        elif index == 0:
            spans = [(self.when_empty, Tone.DIM)]
        is_current = y >= self._heading_height and index == self.cursor and index < self.length
        spans = [("▌" if is_current else " ", Tone.KEY), *single_line(spans, width - 1)]
        return render_strip(self, spans, self.size.width, self._cursor_background() if is_current else "")

    def _index_at(self, y: int) -> int:
        return y + self.scroll_offset.y - self._heading_height

    def _cursor_background(self) -> str:
        if not self.has_focus:
            return "on $foreground 8%"
        if self.app.console.color_system == "256":
            # Among 256 colours, the nearest to the primary tint is olive.
            return "on $foreground 16%"
        return "on $primary 20%"

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if not offset or offset.y < self._heading_height:
            return
        index = self._index_at(offset.y)
        if index < self.length:
            self.move_to(index)
            is_double_click = event.chain > 1
            if is_double_click or not self.can_focus:
                self._picked(index)

    def action_move(self, lines: int) -> None:
        self.move_to(self.cursor + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._page_height)

    def action_jump(self, to_end: bool) -> None:
        self.move_to(self.length if to_end else 0)
