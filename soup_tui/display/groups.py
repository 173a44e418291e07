"""Shows a group-by summary as a table, with a line for each group."""

from collections.abc import Sequence

from rich.cells import cell_len

from soup_tui.display.cells import drawable_line
from soup_tui.display.charts import bar
from soup_tui.display.columns import show_value
from soup_tui.display.document import Block, Document, Styled, Tone, single_line, width_of
from soup_tui.engine.query.groups import Group, Groups

_REPORT_WIDTH = 80
_GAP = "  "
_MIN_KEY_WIDTH = 8
_MAX_KEY_WIDTH = 60
_MIN_BAR_WIDTH = 4
_MAX_BAR_WIDTH = 24
_DECIMALS = 3


def _key_text(value: object) -> str:
    if value is None:
        return "(none)"
    text = str(value) if isinstance(value, float) else show_value(value)
    return drawable_line(text[: 2 * _MAX_KEY_WIDTH]) or "(empty)"


def _figure(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else show_value(value, _DECIMALS)


def _widths(lines: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*lines, strict=True)]


class GroupTable:
    """Lays out each group's keys, its size and share, its aggregates and, where there is room, a bar."""

    def __init__(self, found: Groups) -> None:
        self._found = found
        self._key_titles = list(map(drawable_line, found.key_names))
        self._figure_titles = ["count", "share", *map(drawable_line, found.value_names)]
        self._key_widths = _widths([self._key_titles, *map(self._keys, found.groups)])
        self._figure_widths = _widths([self._figure_titles, *map(self._figures, found.groups)])
        self._largest = max((group.rows for group in found.groups), default=0)

    def _keys(self, group: Group) -> list[str]:
        return list(map(_key_text, group.key.values()))

    def _figures(self, group: Group) -> list[str]:
        return [
            f"{group.rows:,}",
            f"{group.rows / self._found.rows:.0%}",
            *map(_figure, group.values.values()),
        ]

    def _fitted_key_widths(self, width: int) -> list[int]:
        """The widest keys give way, so that the figures stay in sight."""
        widths = [min(each, _MAX_KEY_WIDTH) for each in self._key_widths]
        room = width - sum(self._figure_widths) - len(_GAP) * (len(widths) + len(self._figure_widths) - 1)
        while sum(widths) > room and max(widths) > _MIN_KEY_WIDTH:
            widths[widths.index(max(widths))] -= 1
        return widths

    def _lay_out(self, keys: Sequence[str], figures: Sequence[str], tone: Tone, width: int) -> Styled:
        spans: Styled = []
        for text, key_width in zip(keys, self._fitted_key_widths(width), strict=True):
            spans += [*single_line([(text, tone)], key_width), (_GAP, tone)]
        sized = zip(figures, self._figure_widths, strict=True)
        return [*spans, (_GAP.join(" " * (size - cell_len(text)) + text for text, size in sized), tone)]

    def heading(self, width: int) -> Styled:
        return self._lay_out(self._key_titles, self._figure_titles, Tone.DIM, width)

    def line(self, group: Group, width: int) -> Styled:
        spans = self._lay_out(self._keys(group), self._figures(group), Tone.PLAIN, width)
        room = min(width - width_of(spans) - len(_GAP), _MAX_BAR_WIDTH)
        if room < _MIN_BAR_WIDTH:
            return spans
        return [*spans, (_GAP + bar(group.rows, self._largest, room), Tone.KEY)]


def show_groups(found: Groups) -> Document:
    table = GroupTable(found)
    lines = [table.heading(_REPORT_WIDTH), *(table.line(group, _REPORT_WIDTH) for group in found.groups)]
    return list(map(Block, lines))
