"""The format and the columns that a dataset has after its edits, from a sample of its rows."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from soup_tui.engine.core.decision import State
from soup_tui.engine.core.records import Record
from soup_tui.engine.curation.row_states import IntArray
from soup_tui.engine.data.format_detection import column_names
from soup_tui.engine.data.row import decode_or_none
from soup_tui.engine.formats.builtin import Format, format_named
from soup_tui.engine.formats.example import Kind
from soup_tui.engine.formats.reader import reader_for

if TYPE_CHECKING:
    import pyarrow

    from soup_tui.engine.data.dataset import Dataset

_SAMPLE_ROWS = 32
_FIRST_ROWS = 200


class EditedShape:
    """A dataset's format and columns after its edits, for one state of its journal and index."""

    def __init__(self, data: "Dataset") -> None:
        self._data = data

    @cached_property
    def _edited(self) -> IntArray:
        return self._data.journal.positions_in(State.EDITED)

    @cached_property
    def format(self) -> Format | None:
        """The format of a dataset that has none of its own, or whose rows may have been made into chats."""
        own = self._data.reader.format
        if not len(self._edited):
            return own
        rows = [row for row in self._data.spread(_SAMPLE_ROWS) if not row.dropped]
        if own is None:
            return reader_for([row.record for row in rows if row.record], "auto", (), None).format
        kinds = [row.example.kind for row in rows if row.example]
        return format_named("chatml") if kinds.count(Kind.CHAT) * 2 > len(kinds) else own

    @cached_property
    def edits(self) -> list[tuple[Record, Record]]:
        """Some of the edited records, each as its file has it and as it is now."""
        index = self._data.index
        # Only rows that are indexed already, or are among the first, since a screen may be waiting.
        if len(self._edited):
            index.reach(_FIRST_ROWS)
        at_hand = self._edited[: self._edited.searchsorted(len(index))]
        return [
            (decode_or_none(index.raw_record(position)) or {}, self._data.row_at(position).record or {})
            for position in at_hand[:: max(len(at_hand) // _SAMPLE_ROWS, 1)].tolist()
        ]

    def columns(self, in_source: list[str]) -> list[str]:
        """Return the source's columns, with those that edits add and without those that no row has now."""
        before = column_names([source for source, _ in self.edits])
        after = column_names([edited for _, edited in self.edits])
        removed = set(before) - set(after)
        if removed and self._has_untouched_rows():
            removed = set()
        return [name for name in dict.fromkeys([*in_source, *after]) if name not in removed]

    def _has_untouched_rows(self) -> bool:
        rows = len(self._data.index)
        decided = self._data.journal.positions_in(State.EDITED | State.DROPPED)
        return bool(decided.searchsorted(rows) != rows)


def schema_after(schema: "pyarrow.Schema", edits: Sequence[tuple[Record, Record]]) -> "pyarrow.Schema":
    """Return a table's column types after edits, given a sample of records before and after them.

    A renamed column keeps its type, since its values alone cannot tell a time or bytes from text.
    """
    import pyarrow

    fields = list(schema)
    for name in column_names([after for _, after in edits]):
        if name in schema.names:
            index = schema.names.index(name)
            values = [after[name] for _, after in edits if name in after]
            fields[index] = fields[index].with_type(_without_dropped_members(fields[index].type, values))
            continue
        for field in schema:
            is_renamed = all(
                field.name not in after and before.get(field.name) == after.get(name)
                for before, after in edits
            )
            if is_renamed:
                fields.append(field.with_name(name))
                break
    return schema if fields == list(schema) else pyarrow.schema(fields, schema.metadata)


def _without_dropped_members(column_type: "pyarrow.DataType", values: list[object]) -> "pyarrow.DataType":
    import pyarrow

    objects = [value for value in values if isinstance(value, dict)]
    if not pyarrow.types.is_struct(column_type) or not objects:
        return column_type
    kept = [member for member in column_type if any(member.name in each for each in objects)]
    return pyarrow.struct(kept) if kept else column_type
