"""The built-in transforms that work on one field."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.options import build, option
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.formats.preferences.cells import Cell, value_at, with_value
from soup_tui.engine.inference.reply_checkpoint import digest
from soup_tui.engine.pipelines.context import StepContext
from soup_tui.engine.pipelines.definition import PipelineStep
from soup_tui.engine.pipelines.row_transform import row_wise
from soup_tui.engine.pipelines.step_kind import PreparedStep, StepKind
from soup_tui.engine.pipelines.steps.row_text import as_text
from soup_tui.engine.storage.embedded_lists import parse_if_json

# Takes a row and a field's name, and returns the new row or the reason for dropping it.
FieldTransform = Callable[[Record, str], Record | str]
# 96 bits of a digest: short enough to keep one per row in memory, and too long to collide.
_KEY_LENGTH = 24


@dataclass(frozen=True, kw_only=True)
class _NoConfig:
    pass


@dataclass(frozen=True, kw_only=True)
class _FieldConfig:
    field: str = option("The field to transform.", "text")


@dataclass(frozen=True, kw_only=True)
class _DedupConfig:
    field: str | None = option("The field to compare; by default, all but the id.", None)


def _prepare_field_transform(transform: FieldTransform, step: PipelineStep) -> PreparedStep:
    field = build(_FieldConfig, step.config).field
    return row_wise(lambda record: transform(record, field), required_field=field)


def _cell_of(container: object, field: str) -> Cell:
    """The keys and indices that lead to the value which `lookup` finds for a field."""
    container = parse_if_json(container)
    assert isinstance(container, dict | list)
    ends = [len(field), *(index for index in reversed(range(len(field))) if field[index] == ".")]
    for end in ends:
        name, rest = field[:end], field[end + 1 :]
        key = _key_of(container, name)
        if key is None or (child := value_at(container, (key,))) is None:
            continue
        if not rest:
            return (key,)
        if lookup(parse_if_json(child), rest) is not None:
            return (key, *_cell_of(child, rest))
    raise KeyError(field)


def _key_of(container: Record | list[object], name: str) -> str | int | None:
    if isinstance(container, list):
        return int(name) if re.fullmatch("-?[0-9]+", name) and lookup(container, name) is not None else None
    if name in container:
        return name
    return {plain_name(key): key for key in container}.get(plain_name(name))


def _edit_text(edit: Callable[[str], str], record: Record, field: str) -> Record:
    text = lookup(record, field)
    if isinstance(text, list | dict):
        raise InputError(
            f"{field} is not text. Name a text inside it with a path such as messages.0.content, "
            "or use a transform step."
        )
    if not isinstance(text, str):
        return record
    edited: Record = with_value(record, _cell_of(record, field), edit(text))
    return edited


def _drop_empty(record: Record, field: str) -> Record | str:
    value = lookup(record, field)
    is_empty = not value.strip() if isinstance(value, str) else value in (None, [], {})
    return f"{field} is empty" if is_empty else record


def _count_words(record: Record, field: str) -> Record:
    value = lookup(record, field)
    return record | {"n_tokens": 0 if value is None else len(as_text(value, with_roles=False).split())}


def _prepare_identity(step: PipelineStep) -> PreparedStep:
    build(_NoConfig, step.config)  # Refuses any key.
    return row_wise(lambda record: record)


def _prepare_add_field(step: PipelineStep) -> PreparedStep:
    if step.config.keys() != {"field", "value"} or not isinstance(step.config["field"], str):
        raise InputError("The config of add_field must have exactly two keys: field and value.")
    added = {step.config["field"]: step.config["value"]}
    return row_wise(lambda record: record | added)


def _prepare_dedup_exact(step: PipelineStep) -> PreparedStep:
    field = build(_DedupConfig, step.config).field

    def unique_rows(context: StepContext) -> Iterator[Record]:
        context.require_field(field)
        seen: set[str] = set()
        for record in context.records():
            value = lookup(record, field) if field else record | {"id": None}
            if value is None:  # Rows that lack the field are not duplicates of each other.
                yield record
                continue
            key = digest(value)[:_KEY_LENGTH]
            if key in seen:
                context.drop(record, "it duplicates an earlier row")
            else:
                seen.add(key)
                yield record

    return PreparedStep(run=lambda context: context.write(unique_rows(context)))


IDENTITY = StepKind("identity", _prepare_identity)
ADD_FIELD = StepKind("add_field", _prepare_add_field)
DEDUP_EXACT = StepKind("dedup_exact", _prepare_dedup_exact)
DROP_EMPTY = StepKind("drop_empty", partial(_prepare_field_transform, _drop_empty))
LOWERCASE = StepKind("lowercase", partial(_prepare_field_transform, partial(_edit_text, str.lower)))
STRIP = StepKind("strip", partial(_prepare_field_transform, partial(_edit_text, str.strip)))
TOKEN_COUNT = StepKind("token_count", partial(_prepare_field_transform, _count_words))
