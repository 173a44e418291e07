"""Finds trained tool calls that name no declared tool, or whose arguments break the tool's schema."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from soup_tui.engine.checks.faults import Fault
from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.tools.schemas import UNDECLARED, arguments_schema
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.formats.builtin.xlam import XLAM
from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall
from soup_tui.engine.formats.fields import Fields
from soup_tui.engine.formats.tool_calls import read_tools
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.storage.embedded_lists import parse_if_json

if TYPE_CHECKING:
    from jsonschema import ValidationError

_MAX_MESSAGE_CHARACTERS = 200
# OpenAI's models see their tools in this namespace, and wrap parallel calls in this tool.
_NAMESPACE = "functions."
_PARALLEL_WRAPPER = "multi_tool_use.parallel"


def undeclared_tools(sample: Sample) -> Iterator[Fault]:
    """A row that declares no tools has them from its system prompt or from training, and is left alone."""
    example = sample.example
    if example is None or not example.tools:
        return
    names = dict.fromkeys(map(tool_name, example.tools))
    if "" in names:
        return  # A provider's built-in tool has no name here, and any call may be to that.
    for call in _trained_calls(example):
        name = call.name.removeprefix(_NAMESPACE)
        if call.name in names or name in names or name == _PARALLEL_WRAPPER:
            continue
        if name not in example.text_of(Role.SYSTEM):
            declared = clip(", ".join(names), _MAX_MESSAGE_CHARACTERS)
            yield Fault(call.name, f"{call.name} is not among the row's tools: {declared}.")


def invalid_arguments(sample: Sample) -> Iterator[Fault]:
    example = sample.example
    if example is None or not example.tools:
        return
    for call in _trained_calls(example):
        name = call.name.removeprefix(_NAMESPACE)
        definitions = [tool for tool in _tools_as_written(sample, example) if tool_name(tool) == name]
        # Some rows declare a name twice, and then a call may follow either definition.
        faults = [_argument_fault(call, tool["function"]) for tool in definitions]
        if faults and faults[0] and all(faults):
            yield faults[0]


def _trained_calls(example: Example) -> list[ToolCall]:
    if example.label is False:
        return []
    turns = example.chosen if example.kind is Kind.PREFERENCE else example.turns
    return [call for turn in turns if turn.train is not False for call in turn.calls]


def _tools_as_written(sample: Sample, example: Example) -> tuple[Record, ...]:
    """xLAM's reader gives templates a string for any type that JSON lacks, which is too strict here."""
    row = sample.row
    return read_tools(Fields(row.record)) if row.record and row.reader.format is XLAM else example.tools


def _argument_fault(call: ToolCall, function: Record) -> Fault | None:
    from jsonschema import Draft202012Validator

    schema = arguments_schema(parse_if_json(function.get("parameters")))
    errors = Draft202012Validator(schema).iter_errors(call.arguments)
    error = next((error for error in errors if not _is_tolerated(error, schema.get("required", ()))), None)
    if error is None:
        return None
    if not error.path:
        return Fault(call.name, f"In the call to {call.name}, {_cause(error)}.")
    argument = ".".join(map(str, error.path))
    if error.schema is UNDECLARED:
        return Fault(call.name, f"{call.name} declares no argument {argument}.")
    return Fault(call.name, f"In the argument {argument} of {call.name}, {_cause(error)}.")


def _is_tolerated(error: "ValidationError", required: Collection[str]) -> bool:
    """Null stands for an optional argument that is left out, and a declared default is always allowed."""
    if error.instance is None:
        return len(error.path) > 1 or error.path[0] not in required
    schema = error.schema
    return isinstance(schema, dict) and "default" in schema and error.instance == schema["default"]


def _cause(error: "ValidationError") -> str:
    """The validator's message, with a long value cut so that the reason after it still shows."""
    value = repr(error.instance)
    return clip(error.message.replace(value, clip(value, 60), 1), _MAX_MESSAGE_CHARACTERS)
