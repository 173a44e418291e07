"""Writes turns as ChatML, OpenAI or ShareGPT messages."""

from collections.abc import Callable

from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record, encode
from soup_tui.engine.formats.example import Example, Media, Reasoning, Role, Text, ToolCall, Turn, Turns

SHAREGPT_SPEAKERS = {
    Role.SYSTEM: "system",
    Role.USER: "human",
    Role.ASSISTANT: "gpt",
    Role.TOOL: "observation",
}


def with_placeholders(turn: Turn) -> str:
    """Return a turn's text with a placeholder, such as <image>, where each file belongs."""
    return "".join(
        part.text if isinstance(part, Text) else f"<{part.kind}>"
        for part in turn.parts
        if isinstance(part, Text | Media)
    )


def media_columns(example: Example) -> Record:
    """Return the example's files as `images`, `audios` and `videos` columns."""
    columns: Record = {}
    for media in example.media:
        columns.setdefault(media.kind + "s", []).append(media.source)
    return columns


def with_tools(record: Record, example: Example) -> Record:
    return record | {"tools": list(example.tools)} if example.tools else record


def _typed_content(turn: Turn, openai: bool) -> str | list[Record]:
    """Return a turn's content: text if that loses nothing, and otherwise a list of typed parts."""
    parts = [part for part in turn.parts if isinstance(part, Text | Media)]
    if not any(isinstance(part, Media) or part.extra or part.train is not None for part in parts):
        return turn.text
    typed = []
    for part in parts:
        if isinstance(part, Text):
            flag = {} if part.train is None else {"train": part.train}
            typed.append({"type": "text", "text": part.text} | flag | (part.extra or {}))
        elif openai and part.kind == "image":
            typed.append({"type": "image_url", "image_url": {"url": part.source} | (part.extra or {})})
        else:
            typed.append({"type": part.kind, "url": part.source} | (part.extra or {}))
    return typed


def _function(call: ToolCall, *, as_text: bool = False) -> Record:
    return {"name": call.name, "arguments": encode(call.arguments).decode() if as_text else call.arguments}


def _id_and_extra(call: ToolCall) -> Record:
    return ({} if call.id is None else {"id": call.id}) | (call.extra or {})


def reasoning_signature(turn: Turn) -> object:
    """Return the signature with which a provider vouches for a turn's reasoning, if it has one."""
    parts = [part for part in turn.parts if isinstance(part, Reasoning)]
    return (parts[0].extra or {}).get("signature") if len(parts) == 1 else None


def _optional_fields(turn: Turn, calls: list[ToolCall], *, openai: bool = False) -> Record:
    """Return a message's fields other than its role and content."""
    fields: Record = {"reasoning_content": turn.reasoning} if turn.reasoning else {}
    if signature := reasoning_signature(turn):
        fields["reasoning_signature"] = signature
    if calls:
        fields["tool_calls"] = [
            _id_and_extra(call) | {"type": "function", "function": _function(call, as_text=openai)}
            for call in calls
        ]
    if turn.train is not None:
        fields |= {"weight": int(turn.train)} if openai else {"train": turn.train}
    return fields


def _with_extra(message: Record, turn: Turn) -> Record:
    return message | {
        key: value for key, value in turn.extra.items() if key not in message and value is not None
    }


def as_chatml(
    turns: Turns, *, openai: bool = False, content: Callable[[Turn], str] | None = None
) -> list[Record]:
    """Write turns as `role` and `content` messages.

    With `openai`, tool arguments are JSON text and loss flags are weights. `content` overrides how a turn's
    content is written.
    """
    return [
        _with_extra(
            {"role": turn.role.value, "content": content(turn) if content else _typed_content(turn, openai)}
            | _optional_fields(turn, turn.calls, openai=openai),
            turn,
        )
        for turn in turns
    ]


def as_sharegpt(turns: Turns) -> list[Record]:
    """Write turns as `from` and `value` messages."""
    messages = []
    for turn in turns:
        speaker = SHAREGPT_SPEAKERS[turn.role]
        value = with_placeholders(turn)
        calls = turn.calls
        if calls and not value and turn.role is Role.ASSISTANT:
            functions = [_function(call) | _id_and_extra(call) for call in calls]
            speaker = "function_call"
            value = encode(functions if len(calls) > 1 else functions[0]).decode()
            calls = []
        messages.append(_with_extra({"from": speaker, "value": value} | _optional_fields(turn, calls), turn))
    return messages


def exchanges(example: Example) -> tuple[str, list[tuple[Turn, Turn]]]:
    """Return the system text and each (question, reply) pair, for formats that can hold no more."""
    pairs = []
    question = None
    for turn in example.turns:
        if turn.role is Role.USER:
            question = turn
        elif turn.role is Role.ASSISTANT and question and (turn.text or not turn.calls):
            pairs.append((question, turn))
            question = None
    if not pairs:
        raise RowError("loss", "it has no question with a text reply")
    system = example.turns[0].text if example.turns[0].role is Role.SYSTEM else ""
    return system, pairs
