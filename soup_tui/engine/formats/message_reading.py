"""Reads messages into turns. Datasets and logged API calls both come through here, in every dialect."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.text import clip
from soup_tui.engine.formats.dialects import harmony
from soup_tui.engine.formats.dialects.content_parts import (
    CALL_TYPES,
    RESULT_TYPES,
    Piece,
    read_content,
    read_reasoning_blocks,
    read_tool_output,
)
from soup_tui.engine.formats.dialects.media_parts import MEDIA_KINDS as MEDIA_KINDS
from soup_tui.engine.formats.dialects.message_fields import MessageFields
from soup_tui.engine.formats.dialects.train_detail import with_train_detail
from soup_tui.engine.formats.dialects.wrappers import unwrap
from soup_tui.engine.formats.example import Part, Reasoning, Role, ToolCall, Turn, Turns, text_turn
from soup_tui.engine.formats.fields import plain_name, wrong_type
from soup_tui.engine.formats.loss_flags import read_flag as read_flag
from soup_tui.engine.formats.loss_flags import take_loss_flag
from soup_tui.engine.formats.tool_calls import read_tool_calls, take_message_calls
from soup_tui.engine.formats.tool_results import linked
from soup_tui.engine.formats.turn_joining import joined_reply
from soup_tui.engine.storage.embedded_lists import embedded_list

CALL_ROLES = ("function_call", "tool_call")
_ROLES = {
    **dict.fromkeys(("system", "developer"), Role.SYSTEM),
    **dict.fromkeys(("user", "human", "prompter"), Role.USER),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bard", "bing", "bot", "model", "ai"), Role.ASSISTANT),
    **dict.fromkeys(("tool", "function", "observation", "tool_response", "function_response"), Role.TOOL),
    **dict.fromkeys(("ipython", "environment", "tool_result"), Role.TOOL),
}
# OpenAI's Responses API lists these beside the messages. Each is read as a message of one part.
_PART_ITEM_TYPES = (*CALL_TYPES, *RESULT_TYPES, "reasoning")
# OpenRouter's and LiteLLM's fields, and the usual ones where they hold blocks rather than text.
_REASONING_BLOCK_FIELDS = (
    "reasoning_details",
    "thinking_blocks",
    "reasoning_content",
    "reasoning",
    "thinking",
)


def read_turns(messages: Any, name: str, default_role: str | None = None) -> Turns:
    """Read a column of messages, which may be stored as text. `name` is the column's, for error messages."""
    if isinstance(messages, str) and messages.lstrip().startswith("["):
        messages = embedded_list(messages)
        if messages is None:
            raise RowError("wrong_type", f"{name} is text that is neither JSON nor a Python list")
    if not isinstance(messages, list):
        raise wrong_type(name, messages, "a list of messages")
    turns = read_messages(messages, default_role)
    return linked(turns) if any(turn.role is Role.TOOL for turn in turns) else turns


def read_messages(messages: list[Any], default_role: str | None = None) -> Turns:
    """Read messages in any dialect. One that names no role gets `default_role`, or else is an error.

    Fields that are not understood are kept in each turn's `extra`.
    """
    turns: list[Turn] = []
    previous_was_fragment = False
    for message in messages:
        for turn, is_fragment in _read_item(message, default_role):
            are_fragments = previous_was_fragment and is_fragment
            if turns and (reply := joined_reply(turns[-1], turn, are_fragments=are_fragments)):
                turns[-1] = reply
            else:
                turns.append(turn)
            previous_was_fragment = is_fragment
    return tuple(turns)


def role_named(speaker: str) -> Role | None:
    """Return the role that a speaker's name stands for, or None if it is not a usual one."""
    return _ROLES.get(plain_name(speaker))


def read_simple_message(message: object) -> Turn | None:
    """Read a message of only a role and text, about ten times faster. Return None for any other."""
    if type(message) is not dict or len(message) != 2:
        return None
    speaker, content = ("from", "value") if "from" in message else ("role", "content")
    role = _ROLES.get(str(message.get(speaker)))
    return text_turn(role, message[content]) if role and type(message.get(content)) is str else None


def _read_item(item: Any, default_role: str | None) -> Iterator[tuple[Turn, bool]]:
    """Yield the turns of one item, each with whether its dialect splits a reply into such fragments."""
    if turn := read_simple_message(item):
        yield turn, False
        return
    for message in unwrap(item, default_role):
        item_type = message.peek("type")
        is_fragment = item_type in ("message", *_PART_ITEM_TYPES) or harmony.is_harmony(message)
        if item_type == "message":
            message.discard("type")
        if item_type in _PART_ITEM_TYPES and not message.find("role", "from"):
            turns = _read_message(_as_message(message), default_role)
        elif item_type and not default_role and not message.find("role", "from"):
            raise RowError("wrong_type", f'an item of the type "{clip(str(item_type), 40)}" has no role')
        else:
            turns = _read_message(message, default_role)
        yield from ((turn, is_fragment) for turn in turns)


def _as_message(item: MessageFields) -> MessageFields:
    train = take_loss_flag(item)
    flag = {} if train is None else {"train": train}
    return MessageFields({"role": "assistant", "content": [item.rest()]} | flag)


def _read_message(message: MessageFields, default_role: str | None) -> list[Turn]:
    """Read one message. It gives several turns if it holds tool results."""
    speaker = message.text("role", "from", required=not default_role) or default_role or ""
    role = _role_of(speaker, message)
    pieces = _take_content(message, speaker, role)
    if harmony.is_harmony(message) and not any(isinstance(piece, Turn) for piece in pieces):
        pieces = [*harmony.read_channel(message, role, _parts_of(pieces))]
    # LangChain keeps Anthropic's calls both among the parts and in a field.
    known_ids = {piece.id for piece in pieces if isinstance(piece, ToolCall) and piece.id}
    calls = [call for call in take_message_calls(message) if call.id not in known_ids]
    # Some SDKs keep reasoning both among the parts and in a field.
    known_reasoning = "".join(piece.text for piece in pieces if isinstance(piece, Reasoning))
    reasoning = [part for part in _take_reasoning(message) if part.text != known_reasoning]
    pieces = [*reasoning, *with_train_detail(message, pieces), *calls]
    train = take_loss_flag(message)
    links = _take_links(message, speaker) if role is Role.TOOL else {}
    extra = message.rest() | links

    parts = _parts_of(pieces)
    if len(parts) == len(pieces):
        return [Turn(role, tuple(parts), train, extra)]
    if role is not Role.ASSISTANT:  # Results answer the calls before them, so they come first.
        pieces.sort(key=lambda piece: not isinstance(piece, Turn))
    turns: list[Turn] = []
    for are_turns, group in groupby(pieces, lambda piece: isinstance(piece, Turn)):
        if are_turns:
            turns += [piece for piece in group if isinstance(piece, Turn)]
        else:
            turns.append(Turn(role, tuple(_parts_of(list(group))), train, extra))
    return turns


def _parts_of(pieces: list[Piece]) -> list[Part]:
    return [piece for piece in pieces if not isinstance(piece, Turn)]


def _role_of(speaker: str, message: MessageFields) -> Role:
    name = plain_name(speaker)
    if name in CALL_ROLES:
        return Role.ASSISTANT
    if name in _ROLES:
        return _ROLES[name]
    if name.startswith(harmony.NAMESPACE) or message.peek("recipient") == "assistant":
        return Role.TOOL  # In Harmony, a tool speaks under its own name.
    raise RowError("unknown_roles", f'a message has the unknown role "{clip(speaker, 40)}"')


def _take_content(message: MessageFields, speaker: str, role: Role) -> list[Piece]:
    if message.find("parts") and not message.peek("content"):
        parts = message.take("parts")
        return read_content([parts] if isinstance(parts, dict) else parts)
    content = message.take("content", "value", "text", "contents", "content_parts")
    if not content and role is Role.ASSISTANT and isinstance(message.peek("refusal"), str):
        content = message.take("refusal")
    if plain_name(speaker) in CALL_ROLES:
        return [*read_tool_calls(content)]
    return read_tool_output(content) if role is Role.TOOL else read_content(content)


def _take_reasoning(message: MessageFields) -> list[Reasoning]:
    for name in ("reasoning_content", "reasoning", "thinking"):
        # A field that is not text, such as `thinking: true`, is a setting.
        if isinstance(message.peek(name), str) and (text := message.take(name)):
            signature = message.take("reasoning_signature")
            return [Reasoning(text, {"signature": signature} if signature else None)]
    for name in _REASONING_BLOCK_FIELDS:
        if reasoning := read_reasoning_blocks(message.peek(name)):
            message.discard(name)
            return [reasoning]
    return []


def _take_links(message: MessageFields, speaker: str) -> dict[str, Any]:
    """Take the id and the name with which a tool message refers to its call."""
    links = {"tool_call_id": message.take("tool_call_id"), "name": message.take("name")}
    if plain_name(speaker) not in _ROLES:
        links["name"] = speaker
    if isinstance(links["name"], str):
        links["name"] = links["name"].removeprefix(harmony.NAMESPACE)
    return {key: value for key, value in links.items() if value is not None}
