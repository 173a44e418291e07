"""A chat request, and what Ollama makes of it before a template sees it (its template/template.go)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from soup_tui.engine.core.records import Record
from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.masking.template import Message
from soup_tui.engine.serving.ollama.go.interpreter import RefusedError
from soup_tui.engine.serving.ollama.go.values import Value, as_value

THINKING_SWITCH = "enable_thinking"


class ChatRequest(NamedTuple):
    """`messages` are as a Jinja template takes them. Of its `variables`, Ollama has only `think`."""

    messages: list[Message]
    tools: Sequence[Record]
    variables: Record

    @property
    def is_thinking_off(self) -> bool:
        return self.variables.get(THINKING_SWITCH) is False


# Ollama reads a tool into these fields, and drops any other.
class _Property(msgspec.Struct, rename="camel"):
    any_of: "list[_Property] | None" = None
    type: str | list[str] | None = None
    items: object = None
    description: str | None = None
    enum: list[object] | None = None
    properties: "dict[str, _Property] | None" = None
    required: list[str] | None = None


class _Parameters(msgspec.Struct):
    type: str | None = None
    defs: object = msgspec.field(default=None, name="$defs")
    items: object = None
    required: list[str] | None = None
    properties: dict[str, _Property] | None = None


class _Function(msgspec.Struct):
    name: str | None = None
    description: str | None = None
    parameters: _Parameters | None = None


class _Tool(msgspec.Struct):
    type: str | None = None
    function: _Function | None = None


def template_data(request: ChatRequest) -> Value:
    """The argument of the template. Raises RefusedError for a tool that Ollama cannot read."""
    data = {
        "Messages": _collated(request.messages),
        "Tools": list(map(tool_struct, request.tools)),
        "IsThinkSet": request.is_thinking_off,
        "Think": False,
    }
    return as_value(data)


def without_earlier_think_blocks(request: ChatRequest) -> ChatRequest:
    """What Ollama's filterThinkTags does for Qwen3's architecture, whatever the template."""
    messages = list(request.messages)
    last_user = max((index for index, each in enumerate(messages) if each["role"] == "user"), default=0)
    for index, message in enumerate(messages[:last_user]):
        if message["role"] == "assistant" and message["content"].lstrip().startswith(THINK):
            messages[index] = message | {"content": message["content"].partition(END_THINK)[2].lstrip()}
    return request._replace(messages=messages)


def _collated(messages: list[Message]) -> list[Record]:
    """Consecutive messages of one role become one, unless they are the results of tools."""
    collated: list[Record] = []
    for message in messages:
        if collated and collated[-1]["Role"] == message["role"] != "tool":
            collated[-1]["Content"] += "\n\n" + message["content"]
        else:
            collated.append(_message_struct(message))
    return collated


def _message_struct(message: Message) -> Record:
    return {
        "Role": message["role"],
        "Content": message["content"],
        "Thinking": message.get("reasoning_content", ""),
        "ToolCalls": list(map(_call_struct, message.get("tool_calls", ()))),
        "ToolName": str(message.get("name", "")),
        "ToolCallID": str(message.get("tool_call_id", "")),
    }


def _call_struct(call: Record) -> Record:
    function = {"Name": call["function"]["name"], "Arguments": _sorted(call["function"]["arguments"])}
    return {"ID": call.get("id", ""), "Function": function}


def tool_struct(definition: Record) -> Record:
    try:
        tool = msgspec.convert(definition, _Tool)
    except msgspec.ValidationError as error:
        raise RefusedError(f"it cannot read the definition of a tool ({error})") from None
    function = tool.function or _Function()
    schema = function.parameters or _Parameters()
    parameters = {
        "Type": schema.type or "",
        "Defs": _sorted(schema.defs),
        "Items": _sorted(schema.items),
        "Required": schema.required,
        "Properties": _converted(schema.properties, _property_struct),
    }
    described = {"Name": function.name or "", "Description": function.description or ""}
    return {"Type": tool.type or "", "Function": described | {"Parameters": parameters}}


def _converted(
    properties: dict[str, _Property] | None, convert: Callable[[_Property], Record]
) -> Record | None:
    return None if properties is None else {name: convert(each) for name, each in properties.items()}


def _property_struct(schema: _Property) -> Record:
    has_one_type = isinstance(schema.type, list) and len(schema.type) == 1
    return {
        "AnyOf": schema.any_of and list(map(_nested_property, schema.any_of)),
        "Type": schema.type[0] if schema.type and has_one_type else schema.type,
        "Items": _sorted(schema.items),
        "Description": schema.description or "",
        "Enum": _sorted(schema.enum),
        "Properties": _converted(schema.properties, _nested_property),
        "Required": schema.required,
    }


def _nested_property(schema: _Property) -> Record:
    """A template reads one of these only as JSON, which has no empty fields."""
    fields = _property_struct(schema).items()
    return {name[0].lower() + name[1:]: value for name, value in fields if value not in (None, "", [])}


def _sorted(data: object) -> object:
    """JSON data that has been in Go's maps, which keep no order and are written alphabetically."""
    if isinstance(data, dict):
        return {key: _sorted(data[key]) for key in sorted(data)}
    return list(map(_sorted, data)) if isinstance(data, list) else data
