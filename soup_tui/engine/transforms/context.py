"""Changes what a conversation is given: its system prompt and its tools."""

import json
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.findings import RowError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.data.bulk_batches import NOT_TRANSFORMED
from soup_tui.engine.formats.example import Example, Kind, Role, Text, text_turn
from soup_tui.engine.formats.tool_definitions import read_tool_definitions, tool_name
from soup_tui.engine.transforms.options import ALL_TOOLS


def _require_messages(example: Example, addition: str) -> None:
    if example.joined or not (example.kind.is_templated or example.kind in (Kind.PROMPT, Kind.CANDIDATES)):
        cause = f"{example.kind} rows with no chat template have no place for {addition}"
        if example.kind is Kind.COMPLETION:
            cause += f"; add {option_name('to_chat', True)}"
        raise RowError(NOT_TRANSFORMED, cause)


def set_system(text: str, example: Example) -> Example:
    """Make this the only system turn at the start. Those in mid-conversation are not the prompt, and stay."""
    _require_messages(example, "a system prompt")
    turns = example.turns
    leading = next((index for index, turn in enumerate(turns) if turn.role is not Role.SYSTEM), len(turns))
    system = replace(turns[0], parts=(Text(text),)) if leading else text_turn(Role.SYSTEM, text)
    return replace(example, turns=(system, *turns[leading:]))


def prepend_system(text: str, example: Example) -> Example:
    """Put a paragraph before the system prompt, unless that begins with it already."""
    first = example.turns[0] if example.turns else None
    if first is None or first.role is not Role.SYSTEM or not first.text.strip():
        return set_system(text, example)
    separator = "" if text[-1].isspace() else "\n\n"
    if first.text == text or first.text.startswith(text + separator):
        return example
    system = replace(first, parts=(Text(text + separator + first.text),))
    return replace(example, turns=(system, *example.turns[1:]))


def remove_system(example: Example) -> Example:
    return replace(example, turns=tuple(turn for turn in example.turns if turn.role is not Role.SYSTEM))


def add_tools(tools: tuple[Record, ...], example: Example) -> Example:
    _require_messages(example, "tools")
    by_name = {tool_name(tool): tool for tool in tools}
    replaced = tuple(by_name.pop(tool_name(tool), tool) for tool in example.tools)
    return replace(example, tools=(*replaced, *by_name.values()))


def remove_tools(names: Collection[str], example: Example) -> Example:
    kept = () if ALL_TOOLS in names else tuple(tool for tool in example.tools if tool_name(tool) not in names)
    return replace(example, tools=kept)


def read_text_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}.") from None


def read_tools_file(path: Path) -> tuple[Record, ...]:
    """Read one tool, a list of tools, or an object with `tools`, in any API's form."""
    try:
        value = json.loads(read_text_file(path))
        tools = read_tool_definitions(value.get("tools", value) if isinstance(value, dict) else value)
    except (ValueError, RecursionError, RowError) as error:
        raise InputError(f"{path} does not hold tool definitions as JSON: {error}.") from None
    if not tools or not all(map(tool_name, tools)):
        raise InputError(f"{path} must hold one or more tools, each with a name.")
    return tools
