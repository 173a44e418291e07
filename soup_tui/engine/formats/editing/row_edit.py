"""One change to one record, as every way of making it is given it."""

from typing import NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.column_mapping import IGNORE, MESSAGE_MEANINGS
from soup_tui.engine.formats.example import Example
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.mapped_values import joined_columns
from soup_tui.engine.formats.preferences.prompts import PROMPT_OBJECTS
from soup_tui.engine.formats.reader import Reader


class RowEdit(NamedTuple):
    """`record` reads as `before` through `reader`, and is to read as `after`."""

    reader: Reader
    record: Record
    before: Example
    after: Example

    def partly_read_columns(self) -> list[str]:
        """Return the columns that the example keeps as other fields, although it reads a value inside."""
        extra = self.before.extra
        if not extra:
            return []
        roots = {
            plain_name(path).partition(".")[0]
            for meaning, column in self.reader.mapping
            if meaning not in (*MESSAGE_MEANINGS, IGNORE)
            for path in joined_columns(self.record, column)
            if "." in path
        }
        if self.before.rejected:
            roots.update(name for name in PROMPT_OBJECTS if isinstance(extra.get(name), dict))
        return [key for key in extra if plain_name(key) in roots and key in self.record] if roots else []

    def read_columns(self) -> list[str]:
        """Return the columns that the example was read from, in the record's order."""
        extra = self.before.extra
        partly_read = self.partly_read_columns()
        return [key for key in self.record if key not in extra or key in partly_read]

    def column_for(self, meaning: str, *names: str) -> str | None:
        """Return the column that is mapped to a meaning, or else one with any of these usual names.

        A column that holds something which the example does not read is never returned.
        """
        mapped = [plain_name(column) for each, column in self.reader.mapping if each == meaning]
        wanted = mapped or names
        keys = [key for key in self.record if plain_name(key) in wanted and not self.before.extra.get(key)]
        return max(keys, key=lambda key: self.record[key] is not None, default=None)
