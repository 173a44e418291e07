"""Lines that are drawn to fit, such as a chart."""

from collections.abc import Callable

from textual.strip import Strip
from textual.widget import Widget

from soup_tui.display.document import Styled
from soup_tui.widgets.look import strip


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._draw: Callable[[int, int], list[Styled]] = lambda width, height: []
        self._lines: list[Styled] = []

    def show(self, draw: Callable[[int, int], list[Styled]]) -> None:
        """`draw` is given the width and the height, and must make its text safe."""
        self._draw = draw
        self.on_resize()

    def on_resize(self) -> None:
        self._lines = self._draw(*self.size)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        return strip(self, self._lines[y] if y < len(self._lines) else (), self.size.width)
