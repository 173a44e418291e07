"""Prompt formats and rows for the tests of Modelfiles."""

import json

from soup_tui import engine
from soup_tui.engine.masking.settings import MaskSettings
from soup_tui.engine.metrics.case_building import cases_if_any
from soup_tui.engine.serving.prompt_format import PromptFormat
from soup_tui.engine.training.runs.trained_form import TrainedForm

# Its keys are not alphabetical, and it has keywords that Ollama drops.
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "The weather in <a place>.",
        "parameters": {
            "type": "object",
            "properties": {
                "place": {"description": "A town.", "type": "string"},
                "days": {"description": "How many.", "type": "number", "default": 1.0, "minimum": 1},
            },
            "required": ["days", "place"],
            "additionalProperties": False,
        },
    },
}


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def chat(*texts):
    return {"messages": [message(("user", "assistant")[index % 2], text) for index, text in enumerate(texts)]}


def tool_use(tool=WEATHER, **arguments):
    function = {"name": tool["function"]["name"], "arguments": arguments}
    messages = [
        message("user", "Will it rain?"),
        message("assistant", "", tool_calls=[{"type": "function", "function": function, "id": "abcdefghi"}]),
        message("tool", '{"rain": "é <1%"}', tool_call_id="abcdefghi"),
        message("assistant", "No."),
    ]
    return {"messages": messages, "tools": [tool]}


def tagged(row):
    """A row of `tool_use`, with its tools, call and result written as Hermes tags."""
    question, call, result, answer = row["messages"]
    messages = [
        message("system", f"Be brief.\n<tools>\n{json.dumps(row['tools'])}\n</tools>"),
        question,
        message("assistant", f"<tool_call>\n{json.dumps(call['tool_calls'][0]['function'])}\n</tool_call>"),
        message("tool", f"<tool_response>\n{result['content']}\n</tool_response>"),
        answer,
    ]
    return {"messages": messages}


def format_of(model, template, rows=(), *, options=None, **fields):
    cases = [case for row in engine.open(list(rows)).rows() for case in cases_if_any(0, row)] if rows else []
    settings = MaskSettings(model=model, chat_template=template, **options or {})
    defaults = {"stop_ids": (0,), "tools": TrainedForm.of([case.example for case in cases]).tools}
    return PromptFormat(settings=settings, cases=cases, **defaults | fields)
