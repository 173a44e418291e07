"""A stored list of messages, and the turns that each of them holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from soup_tui.engine.formats.editing.comparing import is_same_turn
from soup_tui.engine.formats.editing.dialect import Dialect
from soup_tui.engine.formats.editing.matching import origins
from soup_tui.engine.formats.editing.messages import edited_message, new_message
from soup_tui.engine.formats.example import Example, Kind, Turn, Turns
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

    Unchanged turns keep their messages. With `afresh`, a changed one gets a new message and not an edited one.
    """
    starts: dict[int, Group] = {}
    edited: list[Any] = []
    position = 0
    for group in groups:
        if group.turns:
            starts[position] = group
        else:  # It holds only the row's tools.
            edited += group.messages
        position += len(group.turns)
    sources = turn_origins(old, new)
    position = 0
    while position < len(new):
        start = sources[position]
        found = None if start is None else starts.get(start)
        size = len(found.turns) if found else 1
        if start is None or found is None:
            edited.append(new_message(new[position], dialect))
        elif _are_same(old[start : start + size], new[position : position + size]):
            edited += found.messages
            position += size - 1
        elif size == 1 and not afresh:
            edited += _edited_group(found.messages, old[start], new[position], dialect)
        else:
            edited.append(new_message(new[position], dialect))
        position += 1
    return edited


def _are_same(old: Turns, new: Turns) -> bool:
    return len(old) == len(new) and all(map(is_same_turn, old, new))


def _edited_group(messages: list[Any], old: Turn, new: Turn, dialect: Dialect) -> Iterator[Any]:
    if len(messages) == 1 and isinstance(messages[0], dict) and dialect.role_key(messages[0]):
        yield edited_message(messages[0], old, new, dialect)
    else:
        yield new_message(new, dialect)
