"""What the checks would say about a row that is being edited, and what its tools expect."""

from importlib import import_module
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.engine.checks.sample import Sample
from soup_tui.engine.checks.tools.calls import invalid_arguments, undeclared_tools
from soup_tui.engine.checks.tools.results import orphan_results
from soup_tui.engine.checks.tools.schemas import arguments_schema
from soup_tui.engine.data.row import Row
from soup_tui.engine.formats.example import Example, Kind, Role, ToolCall, Turn
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.formats.usability import is_empty
from soup_tui.engine.storage.embedded_lists import parse_if_json


class Parameter(NamedTuple):
    name: str
    type: str
    is_required: bool


def parameters_of(example: Example, name: str) -> list[Parameter]:
    """Return the parameters of the example's tool with this name, as the checks understand them."""
    declared = (
        tool["function"].get("parameters") for tool in example.tools if name and tool_name(tool) == name
    )
    schema = arguments_schema(parse_if_json(next(declared, None)))
    return [
        Parameter(argument, str(described.get("type", "")), argument in schema["required"])
        for argument, described in schema.get("properties", {}).items()
    ]


def load_validator() -> None:
    """Import the library that checks arguments. That takes a second, so a screen does it in a thread."""
    import_module("jsonschema")


def call_problem(row: Row, example: Example, call: ToolCall) -> str:
    """Say how one call breaks the example's tool definitions, or return ""."""
    system = (turn for turn in example.turns if turn.role is Role.SYSTEM)
    alone = replace(example, kind=Kind.CHAT, turns=(*system, Turn(Role.ASSISTANT, (call,))), label=None)
    sample = Sample(Row(row.position, row.number, row.raw, row.reader, plain=alone))
    faults = [*undeclared_tools(sample), *invalid_arguments(sample)]
    return faults[0].explanation if faults else ""


def new_problems(original: Row, edited: Row) -> list[str]:
    """Return what is wrong with an edited row that was not wrong before, each as a sentence."""
    known = _problems(original)
    problems = [problem for problem in _problems(edited) if problem not in known]
    if original.usable and not edited.usable:
        reason = next(issue.reason for issue in edited.issues if issue.blocking)
        return [f"The row could not be trained on: {reason}.", *problems]
    return problems


def _problems(row: Row) -> list[str]:
    if row.example is None:
        return []
    sample = Sample(row)
    rules = (undeclared_tools, invalid_arguments, orphan_results)
    problems = [fault.explanation for rule in rules for fault in rule(sample)]
    return problems + [
        f"A turn of the {turn.role} is empty." for turn in row.example.turns if _is_blank_prompt(turn)
    ]


def _is_blank_prompt(turn: Turn) -> bool:
    return turn.role in (Role.SYSTEM, Role.USER) and is_empty(turn)
