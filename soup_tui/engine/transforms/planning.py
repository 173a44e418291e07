"""Turns the options of a transform into one bulk change."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.user_code import load_function
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.bulk_batches import BulkChange
from soup_tui.engine.data.bulk_function import function_outcomes
from soup_tui.engine.data.dataset import Dataset
from soup_tui.engine.data.row import Batch
from soup_tui.engine.formats.column_mapping import lookup
from soup_tui.engine.formats.fields import plain_name
from soup_tui.engine.query.columns import Columns
from soup_tui.engine.transforms import columns, context, turns
from soup_tui.engine.transforms.options import Changes, named_values
from soup_tui.engine.transforms.plain_text import edit_plain_rows
from soup_tui.engine.transforms.reasoning import change_reasoning
from soup_tui.engine.transforms.steps import (
    ExampleChange,
    Step,
    chained,
    compute_step,
    example_step,
    record_step,
    to_chat_step,
)
from soup_tui.engine.transforms.text import TextEdit, edit_messages, edit_value, text_edit

_MAX_QUOTED_CHARACTERS = 30


class _Planned(NamedTuple):
    description: str
    step: Step
    may_change_format: bool = True


def plan(data: Dataset, changes: Changes) -> BulkChange:
    """Return the change that these options describe, or raise InputError if they describe none."""
    planned = [*_before_columns(data, changes), *_column_steps(data, changes)]
    if changes.function:
        function = load_function(changes.function).value
        planned.append(
            _Planned(f"run {changes.function.rpartition(':')[2]}", partial(function_outcomes, function))
        )
    if not planned:
        examples = ", ".join(map(option_name, ("replace", "system", "rename")))
        raise InputError(
            f"Say what to change, with an option such as {examples} or {option_name('function')}."
        )
    return BulkChange(
        ", ".join(each.description for each in planned),
        chained([each.step for each in planned]),
        may_change_format=any(each.may_change_format for each in planned),
        has_user_function=bool(changes.function),
    )


def _before_columns(data: Dataset, changes: Changes) -> Iterator[_Planned]:
    if changes.to_chat:
        data.require_format()
        yield _Planned("turn rows into chats", to_chat_step())
    if edit := text_edit(changes):
        if changes.role:
            data.require_format()
        yield from _text_steps(edit, changes)
    conversation_changes = dict(_conversation_changes(changes))
    if conversation_changes or changes.split_replies:
        data.require_format()
        step = example_step(
            list(conversation_changes.values()), split=turns.split_replies if changes.split_replies else None
        )
        descriptions = [*conversation_changes, *(["split by reply"] if changes.split_replies else [])]
        yield _Planned(", ".join(descriptions), step, may_change_format=False)


def _text_steps(edit: TextEdit, changes: Changes) -> Iterator[_Planned]:
    # What is removed may be private, and a description is stored with the decisions and exported with them.
    replacement = f"replace text with “{clip(changes.with_, _MAX_QUOTED_CHARACTERS)}”"
    verbs = {
        replacement if changes.with_ else "delete text": changes.replace,
        "strip text": changes.strip,
        "fill placeholders": changes.fill,
    }
    description = ", ".join(verb for verb, given in verbs.items() if given)
    steps: list[Step] = []
    if changes.role or not changes.field:
        without_example = None if changes.role else partial(edit_value, edit)
        change = partial(edit_messages, edit, changes.role)
        general = example_step([change], without_example=without_example)
        steps.append(partial(edit_plain_rows, edit, changes.role, general))
    if changes.field:
        steps.append(record_step(partial(_edit_fields, edit, changes.field)))
    yield _Planned(description, chained(steps), may_change_format=bool(changes.field))


def _edit_fields(edit: TextEdit, names: tuple[str, ...], record: Record) -> Record:
    for name in names:
        if lookup(record, name) is not None:
            record = columns.updated(record, name, partial(edit_value, edit))
    return record


def _conversation_changes(changes: Changes) -> Iterator[tuple[str, ExampleChange]]:
    if changes.reasoning:
        yield f"{changes.reasoning} reasoning", partial(change_reasoning, changes.reasoning)
    if changes.system or changes.system_file:
        text = (
            context.read_text_file(changes.system_file).rstrip("\n")
            if changes.system_file
            else changes.system
        )
        if not text.strip():
            raise InputError(
                f"The system prompt is blank. To remove it, give {option_name('remove_system', True)}."
            )
        yield "set the system prompt", partial(context.set_system, text)
    if changes.prepend_system:
        yield "prepend to the system prompt", partial(context.prepend_system, changes.prepend_system)
    if changes.remove_system:
        yield "remove the system prompt", context.remove_system
    if changes.remove_tools:
        yield "remove tools", partial(context.remove_tools, changes.remove_tools)
    if changes.add_tools:
        yield "add tools", partial(context.add_tools, context.read_tools_file(changes.add_tools))
    if changes.merge_roles:
        yield "merge repeated roles", turns.merge_roles
    if changes.keep_turns:
        yield f"keep the first {changes.keep_turns:,} turns", partial(turns.keep_turns, changes.keep_turns)
    if changes.remove_trailing_user:
        yield "remove trailing user turns", turns.remove_trailing_user


def _expressions(changes: Changes) -> dict[str, str]:
    return named_values(changes.compute, "compute")


def _names_in(expression: str) -> list[str]:
    from soup_tui.engine.query.sql import parse

    return parse(expression).meta.root_names()


def _column_steps(data: Dataset, changes: Changes) -> Iterator[_Planned]:
    new_names = named_values(changes.rename, "rename")
    if not all(new_names.values()):
        raise InputError(f"{option_name('rename')} needs a new name after each =.")
    if new_names:
        listed = ", ".join(f"{old} to {new}" for old, new in new_names.items())
        yield _Planned(f"rename {listed}", record_step(partial(columns.rename_columns, new_names)))
    values = {name: columns.parse_value(text) for name, text in named_values(changes.set, "set").items()}
    if values:
        yield _Planned(f"set {', '.join(values)}", record_step(partial(columns.set_columns, values)))
    made = {*new_names.values(), *values}
    for name, expression in _expressions(changes).items():
        used = _names_in(expression)
        # A column that an earlier step made is a field, even if a derived column has its name.
        existing = Columns.of(data, [each for each in used if each not in made])
        fields = (*existing.fields, *made.intersection(used))
        yield _Planned(f"compute {name}", compute_step(name, expression, replace(existing, fields=fields)))
        made.add(name)
    if changes.drop_column:
        step = record_step(partial(columns.drop_columns, changes.drop_column))
        yield _Planned(f"drop {', '.join(changes.drop_column)}", step)


def require_named_columns(data: Dataset, changes: Changes, progress: Progress) -> None:
    """Raise if the options name a column that no row has, which would otherwise change nothing or be null."""
    new_names = named_values(changes.rename, "rename")
    expressions = _expressions(changes)
    made = {*new_names.values(), *named_values(changes.set, "set"), *expressions}
    if changes.to_chat:
        made.add("messages")
    in_sql = Columns.of(data, chain.from_iterable(map(_names_in, expressions.values()))).fields
    known = set(map(plain_name, data.columns))
    missing = {*new_names, *({*changes.field, *changes.drop_column, *in_sql} - made)}
    missing = {name for name in missing if plain_name(name) not in known}
    if missing:
        for found in data.map(partial(_columns_found, missing, set(new_names)), "checking", progress):
            missing = missing - found
            if not missing:
                return
        name = min(missing)
        if "." in name and name in new_names:
            raise InputError(
                f"Only a whole column can be renamed. Compute a new one from {name}, and drop that."
            )
        raise InputError(f"There is no column {name}{suggestion(name, data.columns)}")


def _columns_found(names: set[str], top_level_only: set[str], batch: Batch) -> set[str]:
    def has(record: dict[str, Any], name: str) -> bool:
        if name in top_level_only:
            return plain_name(name) in map(plain_name, record)
        return lookup(record, name) is not None

    records = [row.record for row in batch if row.record]
    return {name for name in names if any(has(record, name) for record in records)}
