"""Puts a changed example back into the record that it was read from, changing as little as possible.

No format knows how to edit its rows. Records are tried, least changed first, until one reads as it should.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, pairwise

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import LOSS, RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.editing.comparing import difference, has_same_turns
from soup_tui.engine.formats.editing.context_columns import (
    system_candidates,
    system_turn,
    tools_candidates,
    with_other_fields,
)
from soup_tui.engine.formats.editing.rewritten import (
    ORIGINAL_COLUMN,
    own_format_candidates,
    standard_candidates,
    transcript_candidates,
)
from soup_tui.engine.formats.editing.row_edit import RowEdit
from soup_tui.engine.formats.editing.texts import text_candidates
from soup_tui.engine.formats.editing.turns import turn_candidates
from soup_tui.engine.formats.example import Example, Kind, Role
from soup_tui.engine.formats.flat_copies import refreshed
from soup_tui.engine.formats.preferences.sides import opens_with_prompt
from soup_tui.engine.formats.reader import Reader
from soup_tui.engine.formats.turn_joining import joined_reply


def record_for(reader: Reader, record: Record, before: Example, after: Example) -> Record:
    """Return the record that reads as `after`, where `record` reads as `before`.

    It keeps the record's dialect, and whatever did not change is the same object in the same place. A change
    that the record's format cannot hold is written in the standard format of its kind. Raises RowError if no
    record that `reader` accepts can hold it.
    """
    edit = RowEdit(reader, record, before, after)
    if after == before and has_same_turns(before, after):
        return record
    if (edited := _first_that_reads_back(edit, text_candidates(edit))) is not None:
        return refreshed(edited)
    rest = _with_columns_edited(edit)
    if has_same_turns(rest.before, after) and not difference(rest.before, after):
        return refreshed(rest.record)
    if (edited := _first_that_reads_back(rest, _turn_candidates(rest, edit))) is not None:
        return refreshed(edited)
    raise RowError(LOSS, f"the row cannot hold this change: {_reason(rest)}")


def _reason(edit: RowEdit) -> str:
    """Say why no record holds an edit, by what is wrong with the likeliest one."""
    if edit.reader.mapping and edit.partly_read_columns():
        return "its text is mapped from inside a column, so convert the file first"
    if reason := _misplaced_turn(edit.after):
        return reason
    candidate = next(chain(turn_candidates(edit), standard_candidates(edit)), None)
    return _objection(edit, candidate) if candidate else f"a {edit.after.kind} row has no place for it"


def _misplaced_turn(example: Example) -> str:
    """Say which order of turns makes a reader join them or take the row for another kind, or return ""."""
    for turns in (example.turns, example.chosen, example.rejected):
        if any(joined_reply(first, second, are_fragments=False) for first, second in pairwise(turns)):
            return "two assistant turns in a row would be read as one, so merge them or put a turn between"
    ends_with_reply = bool(example.turns) and example.turns[-1].role is Role.ASSISTANT
    if example.kind is Kind.PREFERENCE and not example.joined:
        if opens_with_prompt(example.chosen) or opens_with_prompt(example.rejected):
            return "chosen and rejected must each begin with an assistant turn"
        if ends_with_reply:
            return "a pair's prompt cannot end with an assistant turn"
    if example.kind is Kind.CHAT and not ends_with_reply:
        return "it does not end with an assistant turn"
    return ""


def _turn_candidates(rest: RowEdit, whole: RowEdit) -> Iterator[Record]:
    if rest.before.kind is rest.after.kind:
        if rest is not whole:
            yield from text_candidates(rest)
        yield from turn_candidates(rest)
        yield from own_format_candidates(rest)
        yield from transcript_candidates(rest)
    yield from standard_candidates(rest)
    yield from turn_candidates(rest, may_replace_text=True)


def _with_columns_edited(edit: RowEdit) -> RowEdit:
    """Make the changes that have a column of their own, where that works. Return the edit that is left."""
    after = edit.after
    if edit.before.extra != after.extra:
        edit = _step(edit, replace(edit.before, extra=after.extra), [with_other_fields(edit)])
    if edit.before.label != after.label:
        with suppress(InputError):
            reader = dataclasses.replace(edit.reader, format=edit.reader.own_format(edit.record))
            swapped = reader.swap(edit.record)
            edit = _step(edit, replace(edit.before, label=after.label), [swapped] if swapped else [])
    if edit.before.tools != after.tools:
        edit = _step(edit, replace(edit.before, tools=after.tools), tools_candidates(edit))
    old, new = system_turn(edit.before), system_turn(after)
    if old != new:
        turns = ((new,) if new else ()) + edit.before.turns[1 if old else 0 :]
        edit = _step(edit, replace(edit.before, turns=turns), system_candidates(edit))
    return edit


def _step(edit: RowEdit, wanted: Example, candidates: Iterable[Record]) -> RowEdit:
    """Return the edit that is left once the record reads as `wanted`, or the same one if it cannot."""
    record = _first_that_reads_back(edit._replace(after=wanted), candidates)
    if record is None:
        return edit
    # A column that held null may be read now.
    extra = {key: value for key, value in wanted.extra.items() if value is not None or not record.get(key)}
    return RowEdit(edit.reader, record, replace(wanted, extra=extra), edit.after)


def _first_that_reads_back(edit: RowEdit, candidates: Iterable[Record]) -> Record | None:
    for candidate in candidates:
        if not _objection(edit, candidate):
            return candidate
    return None


def _objection(edit: RowEdit, candidate: Record) -> str:
    """Return why a record is not the edited one, or "" if it is."""
    try:
        read = edit.reader.read(candidate)
    except RowError as error:
        return str(error)
    if read == edit.after:
        return ""
    # Only its own columns say that a pair is tied, and without them it would be trained as a preference.
    for issue in edit.after.issues:
        if issue.check == "tied_pair" and issue not in read.issues:
            return issue.reason
    return difference(read, edit.after, (*edit.partly_read_columns(), ORIGINAL_COLUMN))
