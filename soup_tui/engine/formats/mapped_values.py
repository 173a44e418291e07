"""Applies a mapping to a record. It names a column, a dotted path into one, or several joined with `+`."""

import json
import re
from string import ascii_uppercase
from typing import Any

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.column_mapping import (
    ADJUSTMENTS,
    IGNORE,
    MESSAGE_MEANINGS,
    Mapping,
    ignored_columns,
    lookup,
)
from soup_tui.engine.formats.fields import plain_name, snake_case
from soup_tui.engine.formats.mapped_messages import with_standard_messages
from soup_tui.engine.formats.rating_columns import is_rating_name
from soup_tui.engine.formats.reasoning_columns import is_reasoning_name
from soup_tui.engine.storage.embedded_lists import embedded_list

JOIN = "+"
CHOICE_LISTS = ("choices", "options", "endings", "answer_choices", "answer_options")
# A column with one choice of a multiple-choice question, such as `A`, `option_b` or MedMCQA's `opc`.
CHOICE_COLUMN = re.compile(r"(?:(?:option|choice|op)_?)?(?P<letter>[a-e])")
_FIRST_CHOICE_LABEL = re.compile(r"\s*(\([Aa1]\)|[Aa1] ?\)|[A1][.:] )")
_MEDIA_COLUMNS = ("image", "images", "audio", "audios", "video", "videos")
_ALWAYS_READ = ("system", "history", "tools", "chat_template_kwargs", "documents", *_MEDIA_COLUMNS)
# Other meanings may hold messages, so only a number or a boolean is made text.
_SCALARS_AS_TEXT = ("prompt", "response", "completion", "text")


def split_record(record: Record, mapping: Mapping, *, alone: bool) -> tuple[Record, Record]:
    """Apply a mapping. Return the fields that a format may read, and those hidden from it.

    With `alone`, the mapped columns make up the whole example, so most other columns are hidden.
    """
    mapped = {
        meaning: mapped_value(record, meaning, column)
        for meaning, column in mapping
        if meaning not in ADJUSTMENTS
    }
    if "input" in mapped and "prompt" in mapped:  # Only Alpaca's names join the two.
        mapped["instruction"] = mapped.pop("prompt")
    read = [column for meaning, column in mapping if meaning not in (*MESSAGE_MEANINGS, IGNORE)]
    used = {plain_name(each) for column in read for each in joined_columns(record, column)}
    ignored = ignored_columns(mapping)
    has_reasoning = any(meaning == "reasoning" for meaning, _ in mapping)
    if any(map(is_rating_name, ignored)):
        # Beside a rating, this column may be a judge's. Hiding the rating must not get it trained.
        ignored.add("reasoning")

    def is_hidden(key: str) -> bool:
        name = plain_name(key)
        if name in mapped or name in ignored or (has_reasoning and is_reasoning_name(key)):
            return True
        return alone and name not in _ALWAYS_READ

    others = {key: value for key, value in record.items() if plain_name(key) not in used}
    hidden = {key: value for key, value in others.items() if is_hidden(key)}
    readable = {key: value for key, value in others.items() if key not in hidden} | mapped
    return with_standard_messages(readable, mapping), hidden


def joined_columns(record: Record, column: str) -> list[str]:
    """Return the columns that `body+question` joins. A column may also have a plus in its own name."""
    if JOIN not in column or plain_name(column) in map(plain_name, record):
        return [column]
    return [part.strip() for part in column.split(JOIN)]


def column_value(record: Record, column: str) -> Any:
    """Look up a column. In `choices.answer`, the column `answer` holds the index or key of the entry."""
    value = lookup(record, column)
    if value is not None or "." not in column:
        return value
    container, _, key_column = column.rpartition(".")
    key = lookup(record, key_column)
    # Test sets hide their answers as -1, which must not pick the last choice.
    if not isinstance(key, str | int) or str(key).startswith("-"):
        return None
    return lookup(record, f"{container}.{key}")


def mapped_value(record: Record, meaning: str, column: str) -> Any:
    """Return the value that a mapping gives to a meaning, or None if the record has none."""
    columns = joined_columns(record, column)
    if len(columns) > 1:
        texts = (as_text(each, column_value(record, each)) for each in columns)
        return "\n".join(filter(None, texts)) or None
    value = column_value(record, column)
    is_scalar_text = meaning in _SCALARS_AS_TEXT and isinstance(value, int | float)
    is_system_lines = meaning == "system" and is_text_list(value)
    if value is not None and (meaning == "input" or is_scalar_text or is_system_lines):
        return as_text(column, value)
    return value


def is_text_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, str) for item in value)


def as_text(column: str, value: object) -> str:
    """Write a column's value as part of a prompt. Choices get letters, since an answer may name one."""
    name = snake_case(column.rpartition(".")[2])
    if name in CHOICE_LISTS:
        return _choice_lines(value)
    text = _lines(value)
    choice = CHOICE_COLUMN.fullmatch(name)
    return f"{choice['letter'].upper()}. {text}" if choice and text else text


def _choice_lines(choices: object) -> str:
    if isinstance(choices, str):
        choices = embedded_list(choices) or choices
    if isinstance(choices, dict) and choices.keys() == {"label", "text"}:  # As ARC has them.
        labels, texts = choices["label"], choices["text"]
        if is_text_list(labels) and is_text_list(texts) and len(labels) == len(texts):
            choices = dict(zip(labels, texts, strict=True))
    if isinstance(choices, list) and _needs_letters(choices):
        choices = dict(zip(ascii_uppercase, choices, strict=False))
    if isinstance(choices, dict):
        return "\n".join(f"{label}. {_lines(text)}" for label, text in choices.items() if text is not None)
    return _lines(choices)


def _needs_letters(choices: list[object]) -> bool:
    if not 0 < len(choices) <= len(ascii_uppercase) or isinstance(choices[0], dict):
        return False
    return not _FIRST_CHOICE_LABEL.match(_lines(choices[0]))


def _lines(value: object) -> str:
    """Return text as it is, a list with an item on each line, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return "\n".join(map(_lines, value))
    return json.dumps(value, ensure_ascii=False)
