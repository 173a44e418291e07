"""The fast path of a text change, for rows of a format's plain shape. It is about twice as quick.

In such a row each text is one value, so it is edited in place, with no example to write and read back.
"""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from soup_tui.engine.core.records import Record
from soup_tui.engine.data.bulk_batches import Outcome
from soup_tui.engine.data.row import Batch, Row
from soup_tui.engine.transforms.steps import Step
from soup_tui.engine.transforms.text import TextEdit

# The key of the text in each message, by the column of the messages.
_CONTENT_KEYS = {"messages": "content", "conversations": "value"}
# The roles that select each column of text.
_COLUMN_ROLES: dict[str, set[str]] = {
    "system": {"system"},
    "history": set(),  # A plain row's is empty.
    **{name: {"user"} for name in ("instruction", "input", "prompt", "question")},
    **{name: {"assistant"} for name in ("output", "completion", "answer", "text")},
    **{name: {"assistant", name} for name in ("chosen", "rejected")},
}
_encode = msgspec.json.Encoder().encode


def edit_plain_rows(
    edit: TextEdit, roles: Collection[str], general: Step, batch: Batch, rows: list[Row]
) -> Iterator[Outcome]:
    """Edit the plain rows that stay plain, and leave the others to the `general` step."""
    row_format = batch.reader.format
    columns = [field[0] for field in row_format.plain.fields] if row_format and row_format.plain else []
    # Reasoning may be only a part of a text.
    if not columns or not set(columns) <= {*_CONTENT_KEYS, *_COLUMN_ROLES} or "reasoning" in roles:
        yield from general(batch, rows)
        return
    messages_column = next(filter(_CONTENT_KEYS.__contains__, columns), None)
    text_columns = [
        name
        for name in columns
        if name in _COLUMN_ROLES and (not roles or not _COLUMN_ROLES[name].isdisjoint(roles))
    ]
    for row in rows:
        record = row.record if row.is_plain else None
        if record is None:
            yield from general(batch, [row])
            continue
        if messages_column:
            texts = _edited_messages(edit, roles, row)
        else:
            texts = _edited_columns(edit, record, text_columns)
        if not texts:
            continue
        edited = _with_messages(record, messages_column, texts) if messages_column else record | texts
        # A text that is left empty may take its turn with it.
        if all(texts.values()) and _is_plain(edited, batch):
            yield Outcome(row, [edited])
        else:
            yield from general(batch, [row])


def _is_plain(record: Record, batch: Batch) -> bool:
    try:
        return batch.plain([_encode(record)])[0] is not None
    except UnicodeEncodeError:  # Half of a surrogate pair.
        return False


def _edited_columns(edit: TextEdit, record: Record, names: list[str]) -> Record:
    return {name: new for name in names if (old := record.get(name)) and (new := edit(old)) != old}


def _edited_messages(edit: TextEdit, roles: Collection[str], row: Row) -> dict[Any, str]:
    """Return the new text of each message that changes, by its index."""
    assert row.example
    return {
        index: new
        for index, turn in enumerate(row.example.turns)
        if (not roles or turn.role in roles) and (new := edit(old := turn.text)) != old
    }


def _with_messages(record: Record, column: str, texts: dict[Any, str]) -> Record:
    messages = list(record[column])
    for index, text in texts.items():
        messages[index] = messages[index] | {_CONTENT_KEYS[column]: text}
    return record | {column: messages}
