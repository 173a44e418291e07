"""Refuses a column mapping that would have no effect, since the wrong text would then be trained silently."""

from collections.abc import Iterable, Sequence

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.formats.column_mapping import FLAG_MEANINGS, IGNORE, MESSAGE_MEANINGS, Mapping
from soup_tui.engine.formats.example import Example, Kind
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.loss_flags import ALL_FLAG_NAMES, flag_meanings
from soup_tui.engine.formats.mapped_parts import message_fields
from soup_tui.engine.formats.mapped_values import column_value, joined_columns
from soup_tui.engine.formats.unread_fields import may_matter

_MAX_LIST_CHARACTERS = 120


def require_mapped_columns(mapping: Mapping, sample: Sequence[Record], columns: Sequence[str]) -> None:
    """Raise InputError for a mapped column that the sample lacks, and that is probably misspelled."""
    names = dict.fromkeys(columns)
    for meaning, column in [
        (meaning, each) for meaning, joined in mapping for each in joined_columns(names, joined)
    ]:
        # A finding may name a field that is too rare to be in the sample.
        if meaning in ("reasoning", IGNORE) and may_matter(column):
            continue
        if meaning in MESSAGE_MEANINGS or (meaning == IGNORE and flag_meanings(column)):
            continue
        if meaning == IGNORE:
            exists = plain_name(column) in map(plain_name, columns)
        else:
            exists = any(column_value(record, column) is not None for record in sample)
        if exists:
            continue
        if column == "none":
            raise InputError(f"There is no column none. To leave a column unread, map {IGNORE}=COLUMN.")
        listed = clip(", ".join(columns), _MAX_LIST_CHARACTERS)
        raise InputError(f"There is no column {column} among {listed}{suggestion(column, columns)}")


def require_mapped_flags(mapping: Mapping, examples: Iterable[Example]) -> None:
    """Raise InputError for a loss flag that the examples lack, or that has a meaning already."""
    keys = [key for meaning, key in mapping if meaning in FLAG_MEANINGS]
    for key in keys:
        if plain_name(key) in ALL_FLAG_NAMES:
            raise InputError(f"A message's {key} is always read as a loss flag, so it cannot be mapped.")
    unusual = [key for key in keys if not flag_meanings(key)]
    if not unusual:
        return
    unread = {plain_name(key) for each in examples for _, fields in message_fields(each) for key in fields}
    for key in unusual:
        if plain_name(key) not in unread:
            raise InputError(f"No message has the key {key}{suggestion(key, unread)}")


def require_reply_for_reasoning(mapping: Mapping, kind: Kind) -> None:
    if "reasoning" in dict(mapping) and kind not in (Kind.CHAT, Kind.LABELLED):
        raise InputError(
            f"Reasoning belongs to the reply of a chat, and these are {kind} rows. "
            "Map a prompt and a response too."
        )
