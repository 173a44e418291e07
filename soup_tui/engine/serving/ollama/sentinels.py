"""Fills conversations with sentinels, and finds them again in what a template has rendered."""

import re
from collections.abc import Iterator
from datetime import datetime
from random import Random
from typing import NamedTuple

from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.tool_definitions import function_tool
from soup_tui.engine.masking.sentinels import END_THINK, THINK
from soup_tui.engine.masking.template import Template
from soup_tui.engine.serving.ollama.filters import Strip, write_date, write_json, write_stripped
from soup_tui.engine.serving.ollama.probes import tool_call

# What is left of this padding shows how a template strips a text. No markup has so many line breaks.
_PADDING = "\n" * 7 + "\v"
_STRIPS = {len(_PADDING): Strip.NOTHING, 1: Strip.NEWLINES, 0: Strip.WHITE_SPACE}
_JSON_PADDING = r"(?:\\n|\\u000b){8}"
_SENTINEL = re.compile(
    rf'"{_JSON_PADDING}Qq(?P<json>content)(?P<json_number>\d+)q{_JSON_PADDING}"'
    r"|(?P<left>(?:\n{7})?\v)?Qq(?P<text>content|thinking|system)(?P<text_number>\d+)q(?P<right>\v(?:\n{7})?)?"
    r'|\{"Qq(?P<arguments>arguments)(?P<arguments_number>\d+)q": \[1, 2\]\}'
    r"|Qq(?P<short>fn|id|rn|ri)(?P<short_number>\d{4})q"
    r"|QqDate\[(?P<date>[^\]]*)\]"
)
_DATE_FORMAT = re.compile(r"""strftime_now\(\s*["']([^"']+)""")
# These sentinels have nine characters, which Mistral's templates demand of an id.
_SHORT_FIELDS = {
    "fn": "$call.Function.Name",
    "id": "$call.ID",
    "rn": "$message.ToolName",
    "ri": "$message.ToolCallID",
}


class Slot(NamedTuple):
    """A place where a template shows part of a request. The system prompt, say, belongs to no `message`."""

    actions: tuple[str, ...]
    message: int | None = None
    is_of_call: bool = False


def with_date_sentinels(rendered: str, template: Template) -> str:
    """Today's date is replaced wherever the template may have written it with strftime_now."""
    for date_format in sorted(_DATE_FORMAT.findall(template.source), key=len, reverse=True):
        today = datetime.now().astimezone().strftime(date_format)
        is_fixed = today in template.source or today in str(template.variables)
        if not is_fixed:
            rendered = rendered.replace(today, f"QqDate[{date_format}]")
    return rendered


def sentinel_tool(name: str) -> Record:
    properties = {"key": {"type": "string", "description": "A value."}}
    parameters = {"type": "object", "properties": properties, "required": ["key"]}
    return function_tool({"name": name, "description": "A tool.", "parameters": parameters})


def sentinel_call(number: int) -> Record:
    return tool_call(f"Qqfn{number:04}q", {f"Qqarguments{number}q": [1, 2]}, f"Qqid{number:04}q")


TOOL = sentinel_tool("QqTool")


class SentinelFiller:
    """`literal_system_prompt` is used as it is, and think blocks only if a template takes them apart."""

    def __init__(
        self, literal_system_prompt: str | None, *, has_think_blocks: bool, has_parallel_calls: bool
    ) -> None:
        self._literal_system_prompt = literal_system_prompt
        self._has_think_blocks = has_think_blocks
        self._most_calls = 2 if has_parallel_calls else 1
        self._random = Random(0)

    def system_prompt(self) -> str:
        return self._random.choice([self._literal_system_prompt, None]) or self.text("system", 0)

    def text(self, field: str, number: int) -> str:
        return f"{_PADDING}Qq{field}{number}q{_PADDING[::-1]}"

    def think_block(self, number: int) -> str:
        return THINK + self.text("thinking", number) + END_THINK if self._has_think_blocks else ""

    def tools(self) -> list[Record]:
        return [TOOL]

    def calls(self, number: int) -> list[Record]:
        return [sentinel_call(number)] * self._random.randint(1, self._most_calls)

    def result_fields(self, call: Record, number: int) -> Record:
        return {"name": f"Qqrn{number:04}q", "tool_call_id": f"Qqri{number:04}q"}


def split_at_sentinels(rendered: str) -> Iterator[str | Slot]:
    """Literal text and slots in turn, beginning and ending with text."""
    position = 0
    for match in _SENTINEL.finditer(rendered):
        yield rendered[position : match.start()]
        yield _slot(match)
        position = match.end()
    yield rendered[position:]


def _slot(match: re.Match[str]) -> Slot:
    if field := match["text"]:
        left, right = (_STRIPS[len(match[side] or "")] for side in ("left", "right"))
        message = None if field == "system" else int(match["text_number"])
        return Slot(tuple(write_stripped(f"${field}", left, right)), message)
    if match["json"]:
        return Slot(tuple(write_json("(json $content)")), int(match["json_number"]))
    if match["arguments"]:
        return Slot(tuple(write_json("$json")), int(match["arguments_number"]), is_of_call=True)
    if match["short"]:
        value = _SHORT_FIELDS[match["short"]]
        return Slot((value,), int(match["short_number"]), is_of_call=value.startswith("$call"))
    return Slot(tuple(write_date(match["date"])))
