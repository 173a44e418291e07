"""Edits a reply that is stored as several messages, as Harmony, ms-swift and the Responses API store one."""

from collections.abc import Iterator

from msgspec.structs import replace

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.dialects.harmony import NAMESPACE
from soup_tui.engine.formats.editing.dialect import Dialect
from soup_tui.engine.formats.editing.messages import edited_message, new_message
from soup_tui.engine.formats.editing.parts import edited_item, part_origins
from soup_tui.engine.formats.editing.stored_values import stored_like
from soup_tui.engine.formats.example import Part, ToolCall, Turn


def edited_fragments(messages: list[Record], old: Turn, new: Turn, dialect: Dialect) -> Iterator[Record]:
    """Yield messages that hold the turn `new`. Each part stays in the message that it was in."""
    fragments = [(message, turn) for message in messages for turn in dialect.read([message])]
    homes = [index for index, (_, turn) in enumerate(fragments) for _ in turn.parts]
    stored_parts = [part for _, turn in fragments for part in turn.parts]
    # The reader puts a paragraph break between two texts, which no message holds.
    separators = [
        part for part in old.parts if part not in stored_parts and not getattr(part, "text", "-").strip()
    ]
    parts = [part for part in new.parts if part not in separators]
    origins = part_origins(stored_parts, parts)
    assigned: list[list[Part]] = [[] for _ in fragments]
    added: list[Part] = []
    for part, origin in zip(parts, origins, strict=True):
        similar = [homes[index] for index, each in enumerate(stored_parts) if type(each) is type(part)]
        if origin is not None:
            assigned[homes[origin]].append(part)
        elif similar and not isinstance(part, ToolCall):
            assigned[similar[0]].append(part)
        else:
            added.append(part)
    if others := [part for part in added if not isinstance(part, ToolCall)]:
        yield new_message(Turn(new.role, tuple(others), new.train), dialect)
    for (message, turn), own in zip(fragments, assigned, strict=True):
        if own or not turn.parts:
            train = turn.train if old.train is new.train else new.train
            yield _edited_fragment(message, turn, replace(turn, parts=tuple(own), train=train), dialect)
    if calls := [part for part in added if isinstance(part, ToolCall)]:
        yield new_message(Turn(new.role, tuple(calls), new.train), dialect)


def _edited_fragment(message: Record, old: Turn, new: Turn, dialect: Dialect) -> Record:
    is_item = dialect.role_key(message) is None
    is_harmony_call = bool(old.calls) and "recipient" in message
    if not (is_item or is_harmony_call):
        return edited_message(message, old, new, dialect)
    if len(old.parts) != 1 or len(new.parts) != 1:
        return new_message(new, dialect)
    if is_item:
        message = edited_item(message, old.parts[0], new.parts[0], dialect)
    elif repr(old.calls) != repr(new.calls):
        [call] = new.calls
        arguments = stored_like(
            message["content"] if isinstance(message["content"], str) else "{}", call.arguments
        )
        message = message | {"recipient": NAMESPACE + call.name, "content": arguments}
    return message if old.train is new.train else dialect.with_flag(message, new.train)
