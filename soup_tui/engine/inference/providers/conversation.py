"""Turns a conversation into the messages of a Request, from which each provider builds its own shape.

A message has a role and content. An assistant's may also have `reasoning`, and `calls`, each with an id, a
name and arguments. A tool's has the `call_id` and the `name` of the call that it answers.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Part, Reasoning, Role, Text, ToolCall, Turn, Turns
from soup_tui.engine.formats.tool_definitions import function_tool, tool_name
from soup_tui.engine.inference.providers import Request

# What OpenAI and Anthropic both accept as a call's id, and as a function's name.
_VALID_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME_LENGTH = 64
_NO_RESULT = "(no result)"


def request_messages(turns: Turns) -> list[Record]:
    """The messages for some turns. Every call gets an id of its own, and every result its call's id."""
    messages: list[Record] = []
    used_ids: set[str] = set()
    # Each call that has no result yet, with the id that it has in the row.
    waiting: list[tuple[str | None, Record]] = []
    for turn in turns:
        message: Record = {"role": turn.role.value, "content": turn.text}
        if turn.role is Role.ASSISTANT:
            calls = [
                {"id": _unused_id(call.id, used_ids), "name": call.name, "arguments": call.arguments}
                for call in turn.calls
            ]
            waiting = [(original.id, call) for original, call in zip(turn.calls, calls, strict=True)]
            if calls:
                message["calls"] = calls
            if turn.reasoning:
                message["reasoning"] = turn.reasoning
        elif turn.role is Role.TOOL and waiting:
            _, call = waiting.pop(_answered_call(turn, waiting))
            message |= {"call_id": call["id"], "name": call["name"]}
        elif turn.role is Role.TOOL:
            # No API takes a result without its call.
            message["role"] = Role.USER.value
        messages.append(message)
    return messages


def turns_of(messages: Iterable[Record]) -> Turns:
    """The turns that `request_messages` made these messages from, for a model that runs on this machine."""
    turns = []
    for message in messages:
        parts: list[Part] = [Reasoning(message["reasoning"])] if "reasoning" in message else []
        parts.append(Text(message["content"]))
        parts += [ToolCall(call["name"], call["arguments"], call["id"]) for call in message.get("calls", ())]
        link = {"tool_call_id": message["call_id"], "name": message["name"]} if "call_id" in message else {}
        turns.append(Turn(Role(message["role"]), tuple(parts), extra=link))
    return tuple(turns)


def _unused_id(given: str | None, used_ids: set[str]) -> str:
    call_id = given or ""
    if call_id in used_ids or not _VALID_ID.fullmatch(call_id):
        # Nine letters and digits, as Mistral's templates demand.
        made_up = (f"call{number:05d}" for number in count(len(used_ids) + 1))
        call_id = next(candidate for candidate in made_up if candidate not in used_ids)
    used_ids.add(call_id)
    return call_id


def _answered_call(result: Turn, waiting: list[tuple[str | None, Record]]) -> int:
    """The index of the call that a result answers: by its id, or else its name, or else their order."""
    ids = [original_id for original_id, _ in waiting]
    names = [call["name"] for _, call in waiting]
    if result.extra.get("tool_call_id") is not None and str(result.extra["tool_call_id"]) in ids:
        return ids.index(str(result.extra["tool_call_id"]))
    return names.index(result.extra["name"]) if result.extra.get("name") in names else 0


def for_strict_api(request: Request) -> tuple[Request, dict[str, str]]:
    """A request in which every function's name is valid and every call has a result.

    Also returns the original of each name.
    """
    if isinstance(request.prompt, str):
        return request, {}
    called = [call["name"] for message in request.prompt for call in message.get("calls", ())]
    names = _valid_names([*map(tool_name, request.tools), *called])
    tools = {
        tool_name(tool): function_tool(tool["function"] | {"name": names[tool_name(tool)]})
        for tool in request.tools
        if tool_name(tool)
    }
    messages = _with_every_result([_renamed(message, names) for message in request.prompt])
    originals = {valid: original for original, valid in names.items()}
    return replace(request, prompt=messages, tools=tuple(tools.values())), originals


def _valid_names(names: Sequence[str]) -> dict[str, str]:
    """A different valid name for each of these. One that is valid already is kept."""
    cleaned = {name: _NOT_IN_NAME.sub("_", name)[:_MAX_NAME_LENGTH] for name in names}
    valid = {name: name for name, clean in cleaned.items() if clean == name}
    for name, clean in cleaned.items():
        candidate = clean
        suffixes = (f"_{number}" for number in count(2))
        while name not in valid and candidate in valid.values():
            suffix = next(suffixes)
            candidate = clean[: _MAX_NAME_LENGTH - len(suffix)] + suffix
        valid[name] = candidate
    return valid


def _renamed(message: Record, names: dict[str, str]) -> Record:
    if "calls" in message:
        return message | {"calls": [call | {"name": names[call["name"]]} for call in message["calls"]]}
    return message | {"name": names[message["name"]]} if "call_id" in message else message


def _with_every_result(messages: Iterable[Record]) -> list[Record]:
    """Some datasets answer several calls in one message, and others leave a call unanswered."""
    complete: list[Record] = []
    unanswered: dict[str, Record] = {}
    for message in messages:
        if "call_id" in message:
            del unanswered[message["call_id"]]
        else:
            complete += unanswered.values()
            unanswered = {
                call["id"]: {
                    "role": "tool",
                    "content": _NO_RESULT,
                    "call_id": call["id"],
                    "name": call["name"],
                }
                for call in message.get("calls", ())
            }
        complete.append(message)
    return [*complete, *unanswered.values()]
