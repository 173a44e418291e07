"""Finds the column of labels in a table of texts, and the columns that hold the text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.result import show_names
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.example import Kind

_SAMPLE_ROWS = 500
_MAX_LABEL_CHARACTERS = 80
# In a column of labels, a value recurs at least this often on average.
_MIN_ROWS_PER_LABEL = 3
# The names of label columns, the surest first.
_LABEL_NAMES = (
    re.compile(r"labels?", re.IGNORECASE),
    re.compile(r".*label.*|class|target|is_\w+", re.IGNORECASE),
    re.compile(r"category|sentiment|intent|topic|subject|emotion", re.IGNORECASE),
)
# These say where a row came from, so they are taken for labels only when the user names them.
_PROVENANCE_NAMES = re.compile(r"source|split|dataset|origin|author|annotator|model|date", re.IGNORECASE)


class LabelColumn(NamedTuple):
    """A column of labels, and the columns that it labels. With none of those, it labels the row's turns."""

    name: str
    text_columns: tuple[str, ...]

    def read(self, row: Row) -> tuple[str, str]:
        """A row's text and its label. Either is empty if the row lacks it."""
        if self.text_columns:
            texts = [lookup(row.record, column) for column in self.text_columns]
        else:
            texts = [turn.text for turn in row.example.all_turns] if row.example else []
        text = "\n".join(each for each in texts if isinstance(each, str))
        return text.strip(), _as_label(lookup(row.record, self.name))


def find_label_column(data: Dataset, name: str | None) -> LabelColumn | None:
    """The column with this name. With no name, one is looked for if the rows have no replies to check."""
    has_replies = data.format is not None and data.format.kind not in (Kind.TEXT, Kind.PROMPT)
    if has_replies and not name:
        return None
    rows = list(data.evenly(_SAMPLE_ROWS))
    if not name and any(row.example and row.example.reference for row in rows):
        return None
    records = [row.record for row in rows if row.record]
    columns = list(dict.fromkeys(column for record in records for column in record))
    name = name or _guess([column for column in columns if _holds_labels(records, column)])
    if not name:
        return None
    if not _holds_labels(records, name):
        if name in columns:
            raise InputError(f"The column {name} does not hold labels, which are short values that recur.")
        raise InputError(
            f"{data.name} has no column {name} with labels. Its columns are {show_names(columns, 12)}."
        )
    if has_replies:
        return LabelColumn(name, ())
    text_columns = tuple(column for column in columns if column != name and _holds_text(records, column))
    if not text_columns and data.format is None:
        raise InputError(f"{data.name} has labels in {name}, but no column of text to compare them with.")
    return LabelColumn(name, text_columns)


def _guess(candidates: list[str]) -> str | None:
    candidates = [column for column in candidates if not _PROVENANCE_NAMES.fullmatch(column)]
    for pattern in _LABEL_NAMES:
        if named := list(filter(pattern.fullmatch, candidates)):
            candidates = named
            break
    if len(candidates) > 1:
        raise InputError(
            f"The labels could be in any of the columns {show_names(candidates, 12)}. "
            f"Name one with {option_name('label_column')}."
        )
    return candidates[0] if candidates else None


def _as_label(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _holds_labels(records: Sequence[Record], column: str) -> bool:
    labels = list(filter(None, (_as_label(lookup(record, column)) for record in records)))
    distinct = set(labels)
    is_short = all(len(label) <= _MAX_LABEL_CHARACTERS for label in distinct)
    return is_short and 1 < len(distinct) <= len(labels) / _MIN_ROWS_PER_LABEL


def _holds_text(records: Sequence[Record], column: str) -> bool:
    """Whether a column holds words. Ids are ASCII with no spaces, and a second label would give one away."""
    texts = [value for record in records if isinstance(value := record.get(column), str)]
    with_words = sum(" " in text or not text.isascii() for text in texts)
    return with_words > len(texts) / 4 and not _holds_labels(records, column)
