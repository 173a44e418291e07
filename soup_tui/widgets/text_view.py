"""A scrolling document, wrapped only as far as it has been scrolled."""

from collections.abc import Iterator
from itertools import islice

from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from soup_tui.display.document import Document, Styled, Tone, wrap
from soup_tui.widgets.look import strip

_LINES_AHEAD = 200


class TextView(ScrollView, can_focus=True):
    DEFAULT_CSS = """
    TextView { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
        Binding("home,g", "edge(False)"),
        Binding("end,G", "edge(True)"),
    ]

    def __init__(self, document: Document | None = None, *, id: str | None = None, classes: str = "") -> None:  # noqa: A002
        super().__init__(id=id, classes=classes)
        self.document = document or []
        self._lines: list[Styled] = []
        self._unwrapped: Iterator[Styled] = iter(())
        self._width = self._start = 0

    @property
    def text(self) -> str:
        return "\n".join("".join(text for text, _ in spans) for spans in wrap(self.document, 1 << 20))

    def show(self, document: Document, *, keep_place: bool = False, start: int = 0) -> None:
        """`start` is the block to scroll to."""
        if document != self.document:
            self.document, self._start = document, start
            self._rewrap(self.scroll_offset.y if keep_place else 0)

    def reveal(self, tone: Tone) -> None:
        """Scroll to the first text of this tone, if it is out of sight."""
        if any(each is tone for block in self.document for _, each in block.body):
            checked = 0
            while checked < len(self._lines) and all(each is not tone for _, each in self._lines[checked]):
                self._fill((checked := checked + 1) + 1)
            if not 0 <= checked - self.scroll_offset.y < self.size.height:
                self.go_to(checked - 2)

    def go_to(self, line: int) -> None:
        self._fill(line + self.size.height)
        self.scroll_to(y=max(line, 0), animate=False, force=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Never 0, since a view with no height is never told its width."""
        return max(len(self._lines), 1)

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self._rewrap(self.scroll_offset.y)

    def _rewrap(self, top: int) -> None:
        self._width = self.scrollable_content_region.width
        self._lines, self._unwrapped = [], wrap(self.document if self._width else [], self._width)
        self.go_to(
            top or sum(1 for _ in wrap(self.document[: self._start if self._width else 0], self._width))
        )
        self.refresh()

    def _fill(self, lines: int) -> None:
        if len(self._lines) <= lines:
            self._lines += islice(self._unwrapped, lines + _LINES_AHEAD - len(self._lines))
            self.virtual_size = Size(self._width, len(self._lines))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self._fill(int(new_value) + 2 * self.size.height)
        super().watch_scroll_y(old_value, new_value)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return strip(self, self._lines[index] if index < len(self._lines) else (), self.size.width)

    def action_move(self, lines: int) -> None:
        self.go_to(self.scroll_offset.y + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_edge(self, end: bool) -> None:
        self._lines += self._unwrapped if end else ()
        self.go_to(len(self._lines) if end else 0)
