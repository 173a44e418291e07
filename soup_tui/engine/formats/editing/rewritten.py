"""Writes an example anew, for an edit that the record's own columns cannot hold."""

from collections.abc import Iterator
from contextlib import suppress

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.branches import UNREAD_MESSAGES
from soup_tui.engine.formats.builtin import Format, format_named
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.example import Kind, Role
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.preferences.sides import as_transcript

_STANDARD_FORMATS = {
    Kind.CHAT: "chatml",
    Kind.PREFERENCE: "dpo",
    Kind.LABELLED: "kto",
    Kind.PROMPT: "prompts",
    Kind.COMPLETION: "completion",
    Kind.TEXT: "plaintext",
}
_SPEAKERS = {Role.USER: "Human", Role.ASSISTANT: "Assistant"}
# The column that keeps the replaced ones if they hold more than the example, such as other branches.
ORIGINAL_COLUMN = "original_columns"


def own_format_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the record with those of its texts replaced that its own format would now write differently."""
    row_format = edit.reader.own_format(edit.record)
    if row_format and row_format.write and row_format.kind is edit.after.kind:
        with suppress(RowError, IndexError):
            old, new = row_format.write_example(edit.before), row_format.write_example(edit.after)
            changed = {key: value for key, value in new.items() if old.get(key) != value}
            if all(isinstance(value, str) and key in edit.record for key, value in changed.items()):
                yield edit.record | changed


def transcript_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield a pair as two HH-RLHF transcripts, if that is what the record holds."""
    keys = {side: edit.column_for(side, side) for side in ("chosen", "rejected")}
    record = edit.record
    for side, key in keys.items():
        if key is None or not as_transcript(record[key]):
            return
        turns = edit.after.turns + getattr(edit.after, side)
        if turns != edit.before.turns + getattr(edit.before, side):
            lines = [f"{_SPEAKERS[turn.role]}: {turn.text}" for turn in turns if turn.role in _SPEAKERS]
            record = record | {key: record[key].partition("Human:")[0] + "\n\n".join(lines)}
    yield record


def standard_candidates(edit: RowEdit) -> Iterator[Record]:
    """Yield the example in the standard format of its kind."""
    name = _STANDARD_FORMATS.get(edit.after.kind)
    row_format = format_named(name) if name else edit.reader.format
    if row_format and row_format.write and row_format.kind is edit.after.kind:
        with suppress(RowError, IndexError):  # A writer expects the turns that its format has.
            yield _rewritten(edit, row_format)


def _rewritten(edit: RowEdit, row_format: Format) -> Record:
    """Replace the columns that were read with those that a format writes, and leave the others in place."""
    extra = edit.after.extra
    read = {key: value for key, value in edit.record.items() if key not in edit.before.extra}
    spellings = {plain_name(key): key for key in read}
    written = {spellings.get(key, key): value for key, value in row_format.write_example(edit.after).items()}
    new_columns = {key: value for key, value in written.items() if key not in read}
    record: Record = {}
    for key, value in edit.record.items():
        if key in written and key in read:
            record[key] = value if repr(value) == repr(written[key]) else written[key]
        elif key in read:
            record |= new_columns
        elif key in extra:
            record[key] = extra[key]
    if any(issue.check == UNREAD_MESSAGES for issue in edit.before.issues):
        record[ORIGINAL_COLUMN] = read
    return record | {key: value for key, value in extra.items() if key not in record} | new_columns
