"""Stores an edit as the columns that it changes, so that it survives new columns or a conversion."""

import json
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.json_spelling import respelled
from soup_tui.engine.core.records import Record, decode
from soup_tui.engine.curation.database import Entry, StoredDecision
from soup_tui.engine.curation.identity import ExampleHasher, Reading, columns_digest, digest
from soup_tui.engine.curation.trace_edits import stable_digest, with_late_feedback, without_redacted
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.flat_copies import has_flat_copies, refreshed
from soup_tui.engine.privacy.hits import KINDS, Confidence, placeholder
from soup_tui.engine.privacy.redaction import values_in, without
from soup_tui.engine.privacy.removed_names import removed_names

_MISSING = object()


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    """The details that are stored beside an edit's new record.

    `before` is the digest of the changed `columns` as the file had them, `source` is that of the record's
    bytes, and `result` is that of the new example. If the edit does nothing but redact, `kinds` lists the
    kinds of personal data. `restores` is true if it puts back personal data that an earlier edit removed.
    For a trace, `call` is a form of `before` that stays the same when the trace is ingested again.
    """

    columns: tuple[str, ...]
    before: int
    result: int
    source: int = 0
    kinds: tuple[str, ...] = ()
    restores: bool = False
    call: int = 0

    @classmethod
    def of(cls, entry: Entry) -> "Edit":
        return msgspec.convert(json.loads(entry.edit or ""), cls)

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self))


def make_edit(source: bytes, shown: bytes, record: Record, hasher: ExampleHasher) -> tuple[bytes, Edit]:
    """Return the new record's line and its Edit.

    `source` is the row as the file has it, and `shown` is the row as its author saw it, with earlier edits.
    """
    line = respelled(source, record)
    original = _decode_or_empty(source)
    seen = original if shown == source else _decode_or_empty(shown)
    # A column that is changed back to its original value must still override the earlier edit.
    columns = tuple(dict.fromkeys([*_changed_columns(original, record), *_changed_columns(seen, record)]))
    placeholders = {kind: placeholder(kind).encode() for kind in KINDS}
    kinds = tuple(kind for kind, text in placeholders.items() if line.count(text) > source.count(text))
    is_redaction = bool(kinds) and _redacted(original, record, columns, kinds) == record
    return line, Edit(
        columns=columns,
        before=columns_digest(_select_columns(original, columns)),
        result=hasher.digests(line)[0],
        source=digest(source),
        kinds=kinds if is_redaction else (),
        restores=shown != source and not values_in(record).keys() <= values_in(seen).keys(),
        call=0 if is_redaction else _call_digest(original, columns),
    )


def apply_edits(
    source: bytes, edits: Sequence[StoredDecision], hasher: ExampleHasher
) -> tuple[bytes, list[StoredDecision]]:
    """Apply edits to a source row in order. Return the result, and the edits that conflict with the row."""
    if len(edits) == 1:
        entry = edits[0].entry
        if entry.edit is None or Edit.of(entry).source == digest(source):
            return entry.record or source, []
    original = record = _decode_or_empty(source)
    conflicts: list[StoredDecision] = []
    removed: list[tuple[dict[str, str], Record]] = []
    for decision in edits:
        edited = decode(decision.entry.record or b"")
        if decision.entry.edit is None:
            record = edited
            continue
        edit = Edit.of(decision.entry)
        edited = _as_for_this_trace(original, edited, edit)
        updated = _apply_if_compatible(source, original, record, edited, decision, hasher)
        if updated is None:
            conflicts.append(decision)
        else:
            record = updated
            if not edit.kinds:
                # The user made this edit on the row as it is now, which resolves the earlier conflicts.
                conflicts = []
        if edit.restores:
            removed.clear()
        removed.append((_removed_by_edit(original, edited, edit, hasher.texts(source)), edited))
    # A column that is new, or that someone changed without having seen the redaction, may repeat the values.
    for values, edited in removed:
        record = {
            name: value if value == edited.get(name, _MISSING) else without(value, values)
            for name, value in record.items()
        }
    if record == original:
        return source, conflicts
    return respelled(source, refreshed(record)), conflicts


def taken_out(source: bytes, curated: bytes) -> dict[str, str]:
    """Return the personal data that a source row has and its curated form lacks, with the kind of each."""
    before = _decode_or_empty(source)
    after = _decode_or_empty(curated)
    kept = values_in(after)
    removed = {value: kind for value, kind in values_in(before).items() if value not in kept}
    return removed_names(before, after) | removed


def force_edit(record: Record, decision: StoredDecision, hasher: ExampleHasher) -> Record | None:
    """Apply an edit to a row whose text has changed since. Return None if its format cannot hold the edit."""
    edited = decode(decision.entry.record or b"")
    if decision.entry.edit is None:
        return record | edited
    edit = Edit.of(decision.entry)
    if edit.kinds:
        return _redacted(record, edited, edit.columns, edit.kinds)
    return _apply_across_formats(
        record, without_redacted(record, edited), edit, decision.version.reading, hasher
    )


def _call_digest(record: Record, columns: Sequence[str]) -> int:
    return stable_digest(_select_columns(record, columns)) if has_flat_copies(record) else 0


def _as_for_this_trace(original: Record, edited: Record, edit: Edit) -> Record:
    """Return an edit's record as it would be had it been made on the trace as it is now."""
    if not has_flat_copies(original):
        return edited
    is_unchanged = columns_digest(_select_columns(original, edit.columns)) == edit.before
    return edited if is_unchanged else without_redacted(original, with_late_feedback(original, edited))


def _apply_if_compatible(
    source: bytes,
    original: Record,
    record: Record,
    edited: Record,
    decision: StoredDecision,
    hasher: ExampleHasher,
) -> Record | None:
    """Apply an edit, whose record is `edited`, to `record`.

    Return None if that would overwrite a later change to the source row.
    """
    edit = Edit.of(decision.entry)
    after = columns_digest(_select_columns(edited, edit.columns))
    if columns_digest(_select_columns(original, edit.columns)) in (edit.before, after):
        return _with_columns(record, edited, edit.columns)
    if edit.kinds:
        return _redacted(record, edited, edit.columns, edit.kinds)
    if edit.call and edit.call == _call_digest(original, edit.columns):
        return _with_columns(record, edited, edit.columns)
    if hasher.identity(source).exact == decision.entry.exact:
        return _apply_across_formats(record, edited, edit, decision.version.reading, hasher)
    return None


def _apply_across_formats(
    record: Record, edited: Record, edit: Edit, reading: Reading, hasher: ExampleHasher
) -> Record | None:
    """Apply an edit column by column if the row is still in the edit's format, and otherwise through its
    example.
    """
    reader = hasher.reader
    with suppress(RowError):
        edited_example = reading.reader.read(edited)
        current_example = reader.read(record)
        read_columns = {
            plain_name(name) for name in edited if name not in edited_example.extra and edited[name]
        }
        if not read_columns & set(reading.columns) <= set(map(plain_name, record)):
            row_format = None if reader.mapping else reader.own_format(record)
            if not row_format or not row_format.write:
                return None
            fields = current_example.extra | _select_columns(edited_example.extra, edit.columns)
            return (
                row_format.write_example(
                    replace(edited_example, kind=current_example.kind, label=current_example.label)
                )
                | fields
            )
    return _with_columns(record, edited, edit.columns)


def _with_columns(record: Record, edited: Record, columns: Sequence[str]) -> Record:
    """Return `record` with these columns as `edited` has them, removing those that it lacks."""
    names = {plain_name(name): name for name in record}
    changed = dict(record)
    for column in columns:
        name = column if column in record else names.get(plain_name(column), column)
        if column in edited:
            changed[name] = edited[column]
        else:
            changed.pop(name, None)
    return changed


def _redacted(record: Record, edited: Record, columns: Sequence[str], kinds: Sequence[str]) -> Record:
    """Redact these columns or, if the file no longer has them, all columns.

    The look-alikes that the `edited` record still has, such as example.com, are left.
    """
    searched = _select_columns(record, columns) or record
    left = values_in(edited).keys() - values_in(edited, minimum=Confidence.PERSONAL).keys()
    found = {value: kind for value, kind in values_in(searched, kinds).items() if value not in left}
    return record | dict(without(searched, found))


def _removed_by_edit(original: Record, edited: Record, edit: Edit, texts: list[str]) -> dict[str, str]:
    """Return the personal data that an edit removed from its columns.

    If the file no longer has those columns, the example's `texts` are searched instead.
    """
    before = _select_columns(original, edit.columns)
    found = values_in(before or texts)
    kept = values_in(_select_columns(edited, edit.columns) if before else edited)
    removed = {value: kind for value, kind in found.items() if value not in kept}
    return removed_names(before, edited) | removed


def _changed_columns(before: Record, after: Record) -> list[str]:
    def differs(name: str) -> bool:
        old = before.get(name, _MISSING)
        new = after.get(name, _MISSING)
        # Python finds 1, 1.0 and True equal, but JSON does not.
        return old != new or (not isinstance(old, str) and repr(old) != repr(new))

    return list(filter(differs, dict.fromkeys([*before, *after])))


def _select_columns(record: Record, columns: Sequence[str]) -> Record:
    wanted = set(map(plain_name, columns))
    return {name: value for name, value in record.items() if plain_name(name) in wanted}


def _decode_or_empty(raw: bytes) -> Record:
    """Decode a record. A row that cannot be read has no columns."""
    try:
        return decode(raw)
    except RowError:
        return {}
