"""The table of a dataset's rows, with one line for each."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from soup_tui.display.columns import show_value
from soup_tui.display.conversation import badge, gist
from soup_tui.display.document import Span, Styled, Tone, highlight, single_line, text_of, truncated, width_of
from soup_tui.engine.data.row import Row
from soup_tui.widgets.line_list import LineList

if TYPE_CHECKING:
    from regex import Pattern

_MIN_WIDTH_FOR_REPLY = 64
_MAX_CHARACTERS = 600
_MIN_NUMBER_WIDTH = 3
_FIGURE_WIDTH = 7
_TEXT_WIDTH = 12
_CACHED_ROWS = 512


class TableColumn(NamedTuple):
    """A saved column, with the function from a row's position to its value."""

    name: str
    value_at: Callable[[int], object]
    # Text is given more room than a number.
    holds_text: bool

    @property
    def width(self) -> int:
        if self.holds_text:
            return _TEXT_WIDTH
        return min(max(cell_len(self.name) + 1, _FIGURE_WIDTH), _TEXT_WIDTH)


class _Cells(NamedTuple):
    number: int
    badge: Span
    figures: str
    prompt: str
    reply: str
    tone: Tone


def _right_aligned(text: str, width: int) -> str:
    """Fit text in this width, which includes a space before it."""
    fitted = text_of(truncated([(text, Tone.PLAIN)], width - 1))
    return " " * (width - cell_len(fitted)) + fitted


def _fitted_value(value: object, width: int) -> str:
    """Fit a value in this width. A number gives up precision, since cutting it would make it another."""
    text = show_value(value)
    if isinstance(value, int | float) and len(text) >= width:
        spellings = (f"{value:.0f}", f"{value:.1e}".replace("e+0", "e"), f"{value:.0e}")
        text = next((each for each in spellings if len(each) < width), text)
    return _right_aligned(text, width)


class RowTable(LineList):
    """Lists rows by number, state, length, saved columns, prompt and, where there is room, reply."""

    def __init__(
        self,
        row_at: Callable[[int], Row],
        moved: Callable[[int], object],
        awaits_review: Callable[[int], bool],
        classes: str = "",
    ) -> None:
        super().__init__(self._row_line, moved=moved, heading=self._heading_line, classes=classes)
        self._row_at = row_at
        self._awaits_review = awaits_review
        self._positions: Sequence[int] = ()
        self._pattern: Pattern[str] | None = None
        self._number_width = _MIN_NUMBER_WIDTH
        self.titles: Sequence[str] = ("prompt", "reply")
        self.columns: Sequence[TableColumn] = ()
        self._version: object = None
        self._cells = lru_cache(maxsize=_CACHED_ROWS)(self._read_cells)

    def show(
        self,
        positions: Sequence[int],
        cursor: int,
        *,
        last_number: int,
        pattern: "Pattern[str] | None",
        version: object,
    ) -> None:
        """List the rows at these positions, and highlight `pattern`. A new `version` reads them again."""
        if version != self._version:
            self._cells.cache_clear()
        self._positions = positions
        self._pattern = pattern
        self._version = version
        self._number_width = max(len(f"{last_number:,}"), _MIN_NUMBER_WIDTH)
        self.update(len(positions), cursor)

    def _read_cells(self, position: int) -> _Cells:
        row = self._row_at(position)
        length = f"{row.example.characters:,}" if row.example else ""
        figures = length.rjust(_FIGURE_WIDTH)
        figures += "".join(_fitted_value(column.value_at(position), column.width) for column in self.columns)
        prompt, reply = (text[:_MAX_CHARACTERS] for text in gist(row))
        if self._awaits_review(position):  # Its state would give another reviewer's verdict away.
            return _Cells(row.number, ("?", Tone.ACCENT), figures, prompt, reply, Tone.PLAIN)
        return _Cells(row.number, badge(row), figures, prompt, reply, Tone.DIM if row.dropped else Tone.PLAIN)

    def _heading_line(self, width: int) -> Styled:
        figures = "chars".rjust(_FIGURE_WIDTH)
        figures += "".join(_right_aligned(column.name, column.width) for column in self.columns)
        titles = [[(title, Tone.DIM)] for title in self.titles]
        return self._lay_out("row", (" ", Tone.DIM), figures, titles, width)

    def _row_line(self, index: int, width: int) -> Styled:
        position = int(self._positions[index])
        cells = self._cells(position)
        texts = [highlight([(cells.prompt, cells.tone)], self._pattern)]
        if cells.reply:
            texts.append(highlight([(cells.reply, Tone.DIM)], self._pattern))
        return self._lay_out(f"{cells.number:,}", cells.badge, cells.figures, texts, width)

    def _lay_out(self, number: str, symbol: Span, figures: str, texts: list[Styled], width: int) -> Styled:
        start = [(number.rjust(self._number_width) + " ", Tone.DIM), symbol, (figures + "  ", Tone.DIM)]
        room = width - width_of(start)
        if len(texts) == 1 or room < _MIN_WIDTH_FOR_REPLY:
            return [*start, *texts[0]]
        prompt_width = room * 3 // 5
        return [*start, *single_line(texts[0], prompt_width), ("  ", Tone.PLAIN), *texts[1]]
