"""Metrics of replies that should be JSON."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from soup_tui.engine.core.errors import InputError, explain
from soup_tui.engine.core.records import too_deep
from soup_tui.engine.formats.example import ToolCall
from soup_tui.engine.formats.tool_definitions import tool_name
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.reply_parsing import json_values
from soup_tui.engine.metrics.answers.json_answers import (
    common_schema,
    expected_json,
    fields_of,
    json_container,
    parse_json,
    without_fence,
)
from soup_tui.engine.metrics.answers.reference import expected_text
from soup_tui.engine.metrics.case import Case
from soup_tui.engine.metrics.metric import MetricContext, ReplyMetric

if TYPE_CHECKING:
    from soup_tui.engine.core.json_schema import Schema


class JsonValid(ReplyMetric):
    name = "json_valid"
    description = "Whether the whole reply is a JSON object or array, or a readable call where one is due."
    requirement = "references that are JSON or tool calls, or prompts without a reference"

    def applies(self, case: Case) -> bool:
        if not case.prompt:
            return False
        if case.expected is None or case.expected_calls or expected_json(case) is not None:
            return True
        return self._is_asked_of_all

    def suits(self, case: Case) -> bool:
        return expected_json(case) is not None

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        if case.expected_calls:
            return bool(reply.calls) and not reply.has_broken_call
        return json_container(_json_text(reply, case)) is not None

    @cached_property
    def _is_asked_of_all(self) -> bool:
        """A schema says that replies should be JSON. If some references are JSON, it is about those."""
        if not self.context.options.json_schema:
            return False
        return all(expected_json(case) is None for case in self.context.cases)


class JsonSchema(JsonValid):
    """Checks against the user's schema.

    Without one, it takes the tool's parameters or the references' shape.
    """

    name = "json_schema"
    description = "Whether the reply is JSON that satisfies the schema."
    requirement = (
        "a schema file and replies that are text, or references that are JSON or calls of listed tools"
    )

    def __init__(self, context: MetricContext) -> None:
        super().__init__(context)
        path = context.options.json_schema
        self._given = _read_schema(path) if path else None

    def applies(self, case: Case) -> bool:
        if self._given:
            return super().applies(case) and not case.expected_calls
        return bool(case.expected_calls and case.example.tools) or expected_json(case) is not None

    def score_reply(self, reply: ModelReply, case: Case) -> bool | None:
        if case.expected_calls:
            return self._fits_tools(reply, case)
        try:
            value = parse_json(_json_text(reply, case))
        except ValueError:
            return False
        return (self._given or self._shape_of_references).fault(value) is None

    def _fits_tools(self, reply: ModelReply, case: Case) -> bool | None:
        if reply.has_broken_call or not reply.calls:
            return False
        try:
            return all(_fits_its_tool(call, case) for call in reply.calls)
        except InputError as error:
            self.note(f"json_schema leaves out calls of tools whose parameters cannot be checked. {error}")
            return None

    @cached_property
    def _shape_of_references(self) -> "Schema":
        references = [value for value in map(expected_json, self.context.cases) if value is not None]
        return _compiled(json.dumps(common_schema(references)))


class JsonFields(ReplyMetric):
    """Scores the content alone, so the object may be anywhere in the reply."""

    name = "json_fields"
    description = "The share of JSON fields that have the reference's value. Extra fields count as wrong."
    requirement = "references that are JSON objects"

    def applies(self, case: Case) -> bool:
        return isinstance(expected_json(case), dict)

    def score_reply(self, reply: ModelReply, case: Case) -> float | None:
        reference = expected_json(case)
        if not isinstance(reference, dict):
            return None
        answer = next((value for value in json_values(reply.text) if isinstance(value, dict)), None)
        if answer is None or too_deep(reply.text.encode(errors="replace")):
            return 0.0
        expected = dict(fields_of(reference))
        given = dict(fields_of(answer))
        paths = expected.keys() | given.keys()
        return len(expected.items() & given.items()) / len(paths) if paths else 1.0


def _json_text(reply: ModelReply, case: Case) -> str:
    """What a program would parse. A code fence would break it, unless the reference has one too."""
    is_fence_expected = (expected_text(case) or "").startswith("```")
    return without_fence(reply.text) if is_fence_expected else reply.text


def _fits_its_tool(call: ToolCall, case: Case) -> bool:
    tool = next((tool for tool in case.example.tools if tool_name(tool) == call.name), None)
    if tool is None or not call.name:
        return False
    parameters = tool["function"].get("parameters") or {}
    return _compiled(json.dumps(parameters)).fault(call.arguments) is None


@lru_cache(maxsize=256)
def _compiled(schema_json: str) -> "Schema":
    from soup_tui.engine.core.json_schema import Schema

    return Schema(json.loads(schema_json))


def _read_schema(path: Path) -> "Schema":
    try:
        definition = parse_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"The schema cannot be read: {explain(error)}") from None
    except ValueError as error:
        raise InputError(f"The schema {path} is not JSON: {error}.") from None
    # OpenAI's response_format wraps the schema. As it stands, the wrapper would accept any value.
    if isinstance(definition, dict):
        definition = definition.get("json_schema", definition)
    if isinstance(definition, dict) and "type" not in definition:
        definition = definition.get("schema", definition)
    return _compiled(json.dumps(definition))
