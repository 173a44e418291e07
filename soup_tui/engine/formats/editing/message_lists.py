"""A stored list of messages, and the turns that each of them holds."""

from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.harmony import NAMESPACE, is_harmony
from soup_tui.engine.formats.dialects.message_fields import MessageFields
from soup_tui.engine.formats.editing.comparing import is_same_turn
from soup_tui.engine.formats.editing.dialect import Dialect
from soup_tui.engine.formats.editing.fragments import edited_fragments
from soup_tui.engine.formats.editing.matching import origins
from soup_tui.engine.formats.editing.messages import edited_message, new_message
from soup_tui.engine.formats.example import Example, Kind, Role, Turn, Turns
from soup_tui.engine.formats.message_reading import read_simple_message
from soup_tui.engine.formats.row_tools import gather_tool_use


class Group(NamedTuple):
    """Messages that are read together. Most often it is one message, which holds one turn."""

    messages: list[Any]
    turns: Turns


def grouped(messages: list[Any], dialect: Dialect) -> list[Group]:
    """Divide messages where one turn ends. Raises RowError if they are not messages."""

    def read(some: list[Any]) -> Turns:
        return gather_tool_use(Example(Kind.CHAT, dialect.read(some))).turns

    groups: list[Group] = []
    previous_was_simple = True
    for message in messages:
        simple = None if dialect.has_tags else read_simple_message(message)
        if simple and previous_was_simple:
            groups.append(Group([message], (simple,)))
        elif not groups:
            groups.append(Group([message], read([message])))
        else:
            # How a message is read depends on the one before, which it may continue or answer.
            last = groups[-1]
            both = [*last.messages, message]
            if len(dialect.read(both)) < len(dialect.read(last.messages)) + len(dialect.read([message])):
                groups[-1] = Group(both, read(both))
            else:
                groups.append(Group([message], read(both)[len(read(last.messages)) :]))
        previous_was_simple = simple is not None
    return groups


def without_row_fields(groups: list[Group], turns: Turns, dialect: Dialect) -> list[Group]:
    """Return the groups with new messages for those that also hold the row's tools or template variables."""
    remaining = iter(turns)
    result = []
    for group in groups:
        own = tuple(islice(remaining, len(group.turns)))
        gathered = gather_tool_use(Example(Kind.CHAT, dialect.read(group.messages)))
        if gathered.tools or gathered.template_kwargs:
            result.append(Group([new_message(turn, dialect) for turn in own], group.turns))
        else:
            result.append(group)
    return result


def turn_origins(old: Turns, new: Turns) -> list[int | None]:
    return origins(
        old,
        new,
        is_same_turn,
        lambda first, second: first.parts is second.parts,
        lambda first, second: first.role is second.role and first.parts == second.parts,
        lambda first, second: first.role is second.role and first.extra == second.extra,
    )


def edited_messages(
    groups: list[Group], old: Turns, new: Turns, dialect: Dialect, *, afresh: bool
) -> list[Any]:
    """Return messages that hold the turns `new`, where `groups` hold `old`.

    Unchanged turns keep their messages. With `afresh`, a changed turn gets a new message.
    """
    # A message that holds no turn holds the row's tools.
    edited = [message for group in groups if not group.turns for message in group.messages]
    homes = [(group, offset) for group in groups for offset in range(len(group.turns))]
    sources = turn_origins(old, new)
    position = 0
    while position < len(new):
        turn = new[position]
        source = sources[position]
        if source is None:
            edited.append(new_message(turn, dialect))
            position += 1
            continue
        group, offset = homes[source]
        # These many turns are as they were, and still follow each other.
        kept = _common_length(old[source : source + len(group.turns) - offset], new, position)
        if kept == len(group.turns):
            edited += _renamed(group.messages, old[source], turn) if kept == 1 else group.messages
        elif kept and (results := _some_results(group, slice(offset, offset + kept), dialect)):
            edited.append(results)
        else:
            kept = 1
            is_editable = len(group.turns) == 1 and not afresh
            edited += (
                _edited_group(group, old[source], turn, dialect)
                if is_editable
                else [new_message(turn, dialect)]
            )
        position += kept
    return edited


def _common_length(old: Turns, new: Turns, start: int) -> int:
    for count, turn in enumerate(old):
        if start + count == len(new) or not _is_kept(turn, new[start + count]):
            return count
    return len(old)


def _is_kept(old: Turn, new: Turn) -> bool:
    """Return whether a turn is the same, but perhaps for the name by which a result follows its call."""
    if old.role is Role.TOOL and old.extra.get("name") and new.extra.get("name"):
        new = replace(new, extra=new.extra | {"name": old.extra["name"]})
    return is_same_turn(old, new)


def _renamed(messages: list[Any], old: Turn, new: Turn) -> list[Any]:
    """Give a result its new name, wherever its dialect stores that. Many take it from the call."""
    old_name, new_name = old.extra.get("name"), new.extra.get("name")
    if old_name == new_name or not isinstance(old_name, str) or not isinstance(new_name, str):
        return messages
    changes = {(key, NAMESPACE + old_name): NAMESPACE + new_name for key in ("name", "role")}
    changes["name", old_name] = new_name

    def renamed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(renamed, value))
        if not isinstance(value, dict):
            return value
        return {
            key: changes.get((key, item), item) if isinstance(item, str) else renamed(item)
            for key, item in value.items()
        }

    return list(map(renamed, messages))


def _some_results(group: Group, kept: slice, dialect: Dialect) -> Record | None:
    """Return a message of several tool results with only some of them, or None for any other group."""
    message = group.messages[0]
    if len(group.messages) > 1 or not isinstance(message, dict):
        return None
    key = dialect.content_key(message) or ""
    content = message.get(key)
    is_results = all(turn.role is Role.TOOL for turn in group.turns)
    if not is_results or not isinstance(content, list) or len(content) != len(group.turns):
        return None
    return message | {key: content[kept]}


def _edited_group(group: Group, old: Turn, new: Turn, dialect: Dialect) -> list[Any]:
    messages = group.messages
    if not all(isinstance(message, dict) for message in messages):
        return [new_message(new, dialect)]
    if len(messages) == 1 and dialect.role_key(messages[0]) and not is_harmony(MessageFields(messages[0])):
        return [edited_message(messages[0], old, new, dialect)]
    if (old.role, old.extra) != (new.role, new.extra):
        return [new_message(new, dialect)]
    return list(edited_fragments(messages, old, new, dialect))
