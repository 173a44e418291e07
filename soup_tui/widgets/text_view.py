"""A scrolling view of a document."""

from collections.abc import Iterator, Sequence
from itertools import islice

from textual.binding import Binding
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from soup_tui.display.document import Document, Span, Styled, Tone, text_of, wrap
from soup_tui.widgets.look import render_strip

_LINES_AHEAD = 200
_CONTEXT_LINES = 2
_UNLIMITED_WIDTH = 1 << 20


def _has_tone(spans: Sequence[Span], tone: Tone) -> bool:
    return any(span_tone is tone for _, span_tone in spans)


class TextView(ScrollView, can_focus=True):
    """Shows a document, wrapping it only as far as it has been scrolled, so that a huge one opens at once."""

    DEFAULT_CSS = """
    TextView { overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }
    """
    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "move(1)"),
        Binding("up,k", "move(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("pageup", "page(-1)"),
        Binding("home,g", "jump(False)"),
        Binding("end,G", "jump(True)"),
    ]

    def __init__(self, document: Document | None = None, *, id: str | None = None, classes: str = "") -> None:  # noqa: A002
        super().__init__(id=id, classes=classes)
        self.document = document or []
        self._lines: list[Styled] = []
        self._unwrapped: Iterator[Styled] = iter(())
        self._width = 0
        self._first_block = 0
        # How many blocks at the start of the document are not in `_lines`, since nobody has scrolled to them.
        self._blocks_above = 0

    @property
    def lines_ahead(self) -> int:
        """How many lines past those in sight are wrapped. More make the scrollbar truer."""
        return _LINES_AHEAD

    @property
    def text(self) -> str:
        return "\n".join(map(text_of, wrap(self.document, _UNLIMITED_WIDTH)))

    def show(self, document: Document, *, keep_place: bool = False, first_block: int = 0) -> None:
        """Show a document from `first_block` on, or with `keep_place` at the current scroll position."""
        if document != self.document:
            self.document = document
            self._first_block = first_block
            self._rewrap(self.scroll_offset.y if keep_place else 0)

    def reveal(self, tone: Tone) -> None:
        """Scroll to the first text of this tone, if it is out of sight."""
        has_tone = (_has_tone([*block.label, *block.body], tone) for block in self.document)
        block_index = next((index for index, found in enumerate(has_tone) if found), None)
        if block_index is None:
            return
        if block_index < self._blocks_above:
            self._wrap_all_above()
        index = 0
        while index < len(self._lines) and not _has_tone(self._lines[index], tone):
            index += 1
            self._wrap_up_to(index + 1)
        if not 0 <= index - self.scroll_offset.y < self.size.height:
            self.go_to(index - _CONTEXT_LINES)

    def go_to(self, line: int) -> None:
        while line <= 0 and self._blocks_above:
            line += self._wrap_above()
        self._wrap_up_to(line + self.size.height)
        self.scroll_to(y=max(line, 0), animate=False, force=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Return at least 1, since Textual never tells a view with no height its width."""
        return max(len(self._lines), 1)

    def on_resize(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self._rewrap(self.scroll_offset.y)

    def _rewrap(self, top: int) -> None:
        self._width = self.scrollable_content_region.width
        document = self.document if self._width else []  # There is no width before the first layout.
        self._lines = []
        if top:
            self._blocks_above = min(self._blocks_above, self._first_block)
            self._unwrapped = wrap(document[self._blocks_above :], self._width)
        else:
            self._blocks_above = min(self._first_block, len(document))
            self._unwrapped = wrap(document[self._blocks_above :], self._width)
            top = self._wrap_above()
        self.go_to(top)
        self.refresh()

    def _wrap_above(self) -> int:
        """Put more than a screenful of the blocks above in front of the lines. Return how many lines."""
        above: list[Styled] = []
        while self._blocks_above and len(above) <= self.app.size.height:
            self._blocks_above -= 1
            above[:0] = wrap([self.document[self._blocks_above]], self._width)
        self._lines[:0] = above
        self.virtual_size = Size(self._width, len(self._lines))
        return len(above)

    def _wrap_all_above(self) -> None:
        top = self.scroll_offset.y
        while self._blocks_above:
            top += self._wrap_above()
        self.go_to(top)

    def _wrap_up_to(self, lines: int) -> None:
        if len(self._lines) <= lines:
            self._lines += islice(self._unwrapped, lines + self.lines_ahead - len(self._lines))
            self.virtual_size = Size(self._width, len(self._lines))

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self._wrap_up_to(int(new_value) + 2 * self.size.height)
        super().watch_scroll_y(old_value, new_value)
        if new_value <= 0 and self._blocks_above:
            # The mouse has reached the first of the wrapped lines.
            self.call_later(self._continue_upwards)

    def _continue_upwards(self) -> None:
        if not self.scroll_offset.y:
            self.go_to(0)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return render_strip(self, self._lines[index] if index < len(self._lines) else (), self.size.width)

    def action_move(self, lines: int) -> None:
        self.go_to(self.scroll_offset.y + lines)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(self.size.height - 1, 1))

    def action_jump(self, to_end: bool) -> None:
        if to_end:
            self._lines += self._unwrapped
        else:
            self._wrap_all_above()
        self.go_to(len(self._lines) if to_end else 0)
