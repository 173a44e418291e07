"""Changes to a conversation's turns. Each returns new turns, or raises InputError with what to do instead."""

from itertools import count

from msgspec.structs import replace

from soup_tui.engine.annotation.drafts.problems import parameters_of
from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Example, Part, Reasoning, Role, Text, ToolCall, Turn, Turns
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.formats.tool_results import linked

_NEXT_ROLE = {
    Role.USER: Role.ASSISTANT,
    Role.ASSISTANT: Role.SYSTEM,
    Role.SYSTEM: Role.TOOL,
    Role.TOOL: Role.USER,
}
_LINKS = ("tool_call_id", "name")
_EMPTY_VALUES = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": [], "object": {}}


def with_turn(turns: Turns, index: int, turn: Turn) -> Turns:
    return (*turns[:index], turn, *turns[index + 1 :])


def with_part(turn: Turn, index: int, part: Part | None) -> Turn:
    """Replace one part of a turn, or delete it if `part` is None."""
    return replace(turn, parts=(*turn.parts[:index], *([part] if part else []), *turn.parts[index + 1 :]))


def added(turns: Turns, index: int, *, starts_row: bool) -> Turns:
    """Insert an empty turn, with the role that would speak there. A tool's result names its call."""
    previous = turns[index - 1].role if index else None
    if _unanswered_call(turns, index):
        role = Role.TOOL
    elif previous is None and starts_row:
        role = Role.USER if turns[0].role is Role.SYSTEM else Role.SYSTEM
    else:
        role = Role.USER if previous in (Role.SYSTEM, Role.ASSISTANT) else Role.ASSISTANT
    turn = Turn(role, (Text(""),), None, _links(turns, index))
    return (*turns[:index], turn, *turns[index:])


def deleted(turns: Turns, index: int) -> Turns:
    if len(turns) == 1:
        raise InputError("This is the only turn here. Add another one before you delete it.")
    return turns[:index] + turns[index + 1 :]


def moved(turns: Turns, index: int, target: int) -> Turns:
    others = turns[:index] + turns[index + 1 :]
    return (*others[:target], turns[index], *others[target:])


def with_next_role(turns: Turns, index: int) -> Turns:
    turn = turns[index]
    if turn.role is Role.ASSISTANT and (turn.calls or turn.reasoning):
        raise InputError("Only the assistant has reasoning and tool calls. Delete those first.")
    role = _NEXT_ROLE[turn.role]
    extra = turn.extra
    if turn.role is Role.TOOL:
        extra = {key: value for key, value in extra.items() if key not in _LINKS}
    elif role is Role.TOOL:
        extra = extra | _links(turns, index)
    return with_turn(turns, index, replace(turn, role=role, extra=extra))


def with_training_toggled(turn: Turn, *, flags_trained_turns: bool) -> Turn:
    """Mask a reply, or train all of it. `flags_trained_turns` says that the row marks trained turns too."""
    if turn.role is not Role.ASSISTANT:
        raise InputError("Only the assistant's turns are trained.")
    if turn.is_trained_reply:
        return turn.untrained()
    parts = (
        replace(part, train=None) if isinstance(part, Text) and part.train is False else part
        for part in turn.parts
    )
    return replace(turn, parts=tuple(parts), train=True if flags_trained_turns else None)


def with_reasoning(turn: Turn) -> Turn:
    """Give a reply an empty reasoning, unless it has some."""
    if turn.role is not Role.ASSISTANT:
        raise InputError("Only the assistant's turns have reasoning.")
    if any(isinstance(part, Reasoning) for part in turn.parts):
        return turn
    return replace(turn, parts=(Reasoning(""), *turn.parts))


def with_new_call(turn: Turn, example: Example) -> Turn:
    """End a reply with a call to the row's first tool, with its required arguments left empty."""
    if turn.role is not Role.ASSISTANT:
        raise InputError("Only the assistant's turns have tool calls.")
    name = next(filter(None, map(tool_name, example.tools)), "tool")
    used_ids = {call.id for each in example.all_turns for call in each.calls}
    unused_ids = (f"call_{number}" for number in count(1) if f"call_{number}" not in used_ids)
    call_id = None if used_ids == {None} else next(unused_ids)  # Some rows give no call an id.
    return replace(turn, parts=(*turn.parts, ToolCall(name, empty_arguments(example, name), call_id)))


def empty_arguments(example: Example, name: str) -> Record:
    """Return the arguments that a tool requires, each with an empty value of its type."""
    parameters = parameters_of(example, name)
    return {each.name: _EMPTY_VALUES.get(each.type, "") for each in parameters if each.is_required}


def with_call_renamed(example: Example, turns: Turns, index: int, part: int, name: str) -> Turns:
    """Rename a call, and the result that answers it by name. Unfilled arguments become the new tool's."""
    call = turns[index].parts[part]
    assert isinstance(call, ToolCall)
    earlier = turns[index].parts[:part]
    namesakes = sum(isinstance(each, ToolCall) and each.name == call.name for each in earlier)
    results = [
        position
        for position in _results_of(turns, index)
        if turns[position].extra.get("name") == call.name
        and turns[position].extra.get("tool_call_id") in (None, call.id)
    ]
    for position in results[0 if call.id else namesakes :][:1]:
        turns = with_turn(
            turns, position, replace(turns[position], extra=turns[position].extra | {"name": name})
        )
    if repr(call.arguments) == repr(empty_arguments(example, call.name)):
        call = replace(call, arguments=empty_arguments(example, name))
    return with_turn(turns, index, with_part(turns[index], part, replace(call, name=name)))


def _results_of(turns: Turns, reply: int) -> range:
    end = reply + 1
    while end < len(turns) and turns[end].role is Role.TOOL:
        end += 1
    return range(reply + 1, end)


def _unanswered_call(turns: Turns, index: int) -> ToolCall | None:
    """Return the call that a result inserted here would answer, if one has no result yet."""
    reply = index - 1
    while reply >= 0 and turns[reply].role is Role.TOOL:
        reply -= 1
    if reply < 0:
        return None
    calls = turns[reply].calls
    results = _results_of(turns, reply)
    if len(results) >= len(calls):
        return None
    answered = linked(turns[reply : results.stop], every_result=True)[1:]
    ids = {result.extra.get("tool_call_id") for result in answered}
    return next((call for call in calls if call.id and call.id not in ids), calls[len(results)])


def _links(turns: Turns, index: int) -> Record:
    call = _unanswered_call(turns, index)
    return {"tool_call_id": call.id} if call and call.id else {}
