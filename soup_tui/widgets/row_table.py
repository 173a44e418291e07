"""The table of a dataset's rows, with one line for each."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from soup_tui.display.cells import drawable_line, fitting_length
from soup_tui.display.conversation import badge, gist
from soup_tui.display.document import Span, Styled, Tone, highlight, single_line, width_of
from soup_tui.engine.data.row import Row
from soup_tui.widgets.line_list import LineList

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from regex import Pattern

_MIN_WIDTH_FOR_REPLY = 64
_MAX_CHARACTERS = 600
_MIN_NUMBER_WIDTH = 3
_FIGURE_WIDTH = 7
_CACHED_ROWS = 512


class ScoreColumn(NamedTuple):
    """A saved score, with its values by row position. A row that was not scored has NaN."""

    name: str
    values: "NDArray[np.float32]"
    # It is 0 for a column of whole numbers, such as topics or ranks.
    decimals: int = 2


class _Cells(NamedTuple):
    number: int
    badge: Span
    length: str
    prompt: str
    reply: str
    tone: Tone


class RowTable(LineList):
    """Lists rows by number, state, length, score, prompt and, where there is room, reply."""

    def __init__(
        self, row_at: Callable[[int], Row], moved: Callable[[int], object], classes: str = ""
    ) -> None:
        super().__init__(self._row_line, moved=moved, heading=self._heading_line, classes=classes)
        self._row_at = row_at
        self._positions: Sequence[int] = ()
        self._pattern: Pattern[str] | None = None
        self._number_width = _MIN_NUMBER_WIDTH
        self.titles: Sequence[str] = ("prompt", "reply")
        self.score: ScoreColumn | None = None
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
        prompt, reply = (text[:_MAX_CHARACTERS] for text in gist(row))
        return _Cells(row.number, badge(row), length, prompt, reply, Tone.DIM if row.dropped else Tone.PLAIN)

    def _heading_line(self, width: int) -> Styled:
        figures = "chars".rjust(_FIGURE_WIDTH)
        if self.score:
            name = drawable_line(self.score.name)
            name = name[: fitting_length(name, _FIGURE_WIDTH - 1)]
            figures += " " * (_FIGURE_WIDTH - cell_len(name)) + name
        titles = [[(title, Tone.DIM)] for title in self.titles]
        return self._lay_out("row", (" ", Tone.DIM), figures, titles, width)

    def _row_line(self, index: int, width: int) -> Styled:
        position = int(self._positions[index])
        cells = self._cells(position)
        figures = cells.length.rjust(_FIGURE_WIDTH)
        if self.score:
            score = self.score.values[position] if position < len(self.score.values) else math.nan
            figures += ("" if math.isnan(score) else f"{score:.{self.score.decimals}f}").rjust(_FIGURE_WIDTH)
        texts = [highlight([(cells.prompt, cells.tone)], self._pattern)]
        if cells.reply:
            texts.append(highlight([(cells.reply, Tone.DIM)], self._pattern))
        return self._lay_out(f"{cells.number:,}", cells.badge, figures, texts, width)

    def _lay_out(self, number: str, symbol: Span, figures: str, texts: list[Styled], width: int) -> Styled:
        start = [(number.rjust(self._number_width) + " ", Tone.DIM), symbol, (figures + "  ", Tone.DIM)]
        room = width - width_of(start)
        if len(texts) == 1 or room < _MIN_WIDTH_FOR_REPLY:
            return [*start, *texts[0]]
        prompt_width = room * 3 // 5
        return [*start, *single_line(texts[0], prompt_width), ("  ", Tone.PLAIN), *texts[1]]
