"""Changes the shape of a conversation: merges, cuts or splits its turns."""

from msgspec.structs import replace

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.data.bulk_batches import NOT_TRANSFORMED
from soup_tui.engine.formats.example import Example, Kind, Part, Role, Text, Turn, Turns


def merge_roles(example: Example) -> Example:
    if example.kind in (Kind.SEGMENTS, Kind.PRM, Kind.EMBEDDING):
        raise RowError(NOT_TRANSFORMED, f"the turns of {example.kind} rows are separate texts")
    if example.kind is not Kind.PREFERENCE:
        return replace(example, turns=_merged(example.turns))
    return replace(
        example,
        turns=_merged(example.turns),
        chosen=_merged(example.chosen),
        rejected=_merged(example.rejected),
    )


def _merged(turns: Turns) -> Turns:
    merged: list[Turn] = []
    for turn in turns:
        if merged and _can_merge(merged[-1], turn):
            first = merged[-1]
            parts = _joined(first.parts, turn.parts)
            merged[-1] = replace(first, parts=parts, extra=turn.extra | first.extra)
        else:
            merged.append(turn)
    return tuple(merged)


def _can_merge(first: Turn, second: Turn) -> bool:
    """Each tool result answers its own call, and a merge may not change who speaks or what is trained."""
    if first.role is not second.role or first.role is Role.TOOL or second.reasoning:
        return False
    if first.calls and second.text:
        return False
    is_same_speaker = first.extra.get("name") == second.extra.get("name")
    return is_same_speaker and (first.train is False) == (second.train is False)


def _joined(first: tuple[Part, ...], second: tuple[Part, ...]) -> tuple[Part, ...]:
    last = first[-1] if first else None
    following = second[0] if second else None
    if not isinstance(last, Text) or not isinstance(following, Text):
        return first + second
    separator = "\n\n" if last.text and following.text else ""
    if last.train != following.train:
        return (*first[:-1], replace(last, text=last.text + separator), *second)
    return (*first[:-1], replace(last, text=last.text + separator + following.text), *second[1:])


def _require_chat(example: Example) -> None:
    if example.kind is not Kind.CHAT:
        raise RowError(NOT_TRANSFORMED, f"only a chat can be cut or split, and these are {example.kind} rows")


def _reply_indexes(turns: Turns) -> list[int]:
    return [index for index, turn in enumerate(turns) if turn.role is Role.ASSISTANT]


def keep_turns(limit: int, example: Example) -> Example:
    turns = example.turns
    stop = limit + (bool(turns) and turns[0].role is Role.SYSTEM)
    if len(turns) <= stop:
        return example
    _require_chat(example)
    replies = [index for index in _reply_indexes(turns[:stop]) if turns[index].is_trained_reply]
    if not replies:
        raise RowError(NOT_TRANSFORMED, f"there is no trained reply among the first {limit:,} turns")
    return replace(example, turns=turns[: replies[-1] + 1])


def remove_trailing_user(example: Example) -> Example:
    """A prompt's last turn is what it asks, and a row with no reply has nothing to go back to."""
    turns = example.turns
    if example.kind is not Kind.CHAT or not _reply_indexes(turns):
        return example
    while turns[-1].role is Role.USER:
        turns = turns[:-1]
    return replace(example, turns=turns)


def split_replies(example: Example) -> list[Example]:
    """Return an example for each trained reply. The earlier replies are only context in it."""
    turns = example.turns
    replies = [index for index in _reply_indexes(turns) if turns[index].is_trained_reply]
    if len(replies) < 2:
        return [example]
    _require_chat(example)
    context = tuple(turn.untrained() for turn in turns)
    return [replace(example, turns=(*context[:index], turns[index])) for index in replies]
