"""The format and the columns that a dataset has after its edits, from a sample of its rows."""

from functools import cached_property
from typing import TYPE_CHECKING

from soup_tui.engine.core.decision import State
from soup_tui.engine.data.format_detection import column_names
from soup_tui.engine.data.row import decode_or_none
from soup_tui.engine.formats.builtin import Format, format_named
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.formats.reader import reader_for

if TYPE_CHECKING:
    from soup_tui.engine.data.dataset import Dataset

_SAMPLE_ROWS = 32


class EditedShape:
    """It holds for one version of the journal, and reads rows only when it is asked."""

    def __init__(self, data: "Dataset") -> None:
        self._data = data

    @cached_property
    def _edited(self) -> tuple[list[int], int]:
        """Some of the edited positions, and how many rows are edited or dropped."""
        journal = self._data.journal
        positions = journal.positions_in(State.EDITED)
        sampled = positions[:: max(len(positions) // _SAMPLE_ROWS, 1)].tolist()
        return sampled, len(journal.positions_in(State.EDITED | State.DROPPED))

    @cached_property
    def format(self) -> Format | None:
        """The format of a dataset that has none of its own, or whose rows may have been made into chats."""
        own = self._data.reader.format
        if not self._edited[0]:
            return own
        rows = [row for row in self._data.spread(_SAMPLE_ROWS) if not row.dropped]
        if own is None:
            return reader_for([row.record for row in rows if row.record], "auto", (), None).format
        kinds = [row.example.kind for row in rows if row.example]
        return format_named("chatml") if kinds.count(Kind.CHAT) * 2 > len(kinds) else own

    @cached_property
    def _columns_before_and_after(self) -> tuple[list[str], list[str]]:
        rows = list(map(self._data.row_at, self._edited[0]))
        sources = (decode_or_none(self._data.index.raw_record(row.position)) or {} for row in rows)
        return column_names(list(sources)), column_names([row.record or {} for row in rows])

    def columns(self, in_source: list[str]) -> list[str]:
        """Return the source's columns, with those that edits add and without those that no row has now."""
        before, after = self._columns_before_and_after
        index = self._data.index
        is_every_row = index.is_complete and self._edited[1] == len(index)
        removed = set(before) - set(after) if is_every_row else set()
        return [name for name in dict.fromkeys([*in_source, *after]) if name not in removed]
