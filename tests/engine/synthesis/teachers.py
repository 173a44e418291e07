"""A mock teacher that reasons and calls tools in each provider's dialect, and rows to ask it about."""

import json
from itertools import cycle

from soup_tui import engine
from tests.servers import Raw, shaped
from tests.support import read, write

PROVIDERS = ["openai", "azure", "anthropic", "ollama", "vllm", "llamacpp", "server"]
WEATHER = {
    "type": "function",
    "function": {
        "name": "get.weather",
        "description": "The weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(city, call_id):
    return {
        "id": call_id,
        "type": "function",
        "function": {"name": "get.weather", "arguments": {"city": city}},
    }


AFTER_A_RESULT = {
    "messages": [
        message("system", "Be brief."),
        message("user", "Oslo, then Lima?"),
        message("assistant", "", tool_calls=[call("Oslo", "c1")]),
        message("tool", "Snow", tool_call_id="c1"),
    ],
    "tools": [WEATHER],
}


def reply(asked, text="", reasoning="", arguments=None, name=None):
    """A response in the dialect of the request. With `arguments`, it calls `name` or the first tool."""
    body = shaped(asked.path, text)
    if arguments is not None and not name:
        tool = asked.body["tools"][0]
        name = tool.get("function", tool)["name"]
    if "content" in body:
        body["content"] = [{"type": "thinking", "thinking": reasoning}, {"type": "text", "text": text}]
        if name:
            body["content"].append({"type": "tool_use", "id": "c2", "name": name, "input": arguments})
    elif "message" in body:
        calls = [{"id": "c2", "function": {"name": name, "arguments": arguments}}] if name else []
        body["message"] |= {"thinking": reasoning, "tool_calls": calls}
    else:
        as_text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls = [{"id": "c2", "function": {"name": name, "arguments": as_text}}] if name else []
        body["choices"][0]["message"] |= {"reasoning_content": reasoning, "tool_calls": calls}
    return Raw(200, body)


def by_prompt(replies):
    """Gives each prompt its own list of replies in turn. One prompt's requests are never concurrent."""
    cycles = {prompt: cycle(texts) for prompt, texts in replies.items()}
    return lambda asked: next(cycles[asked.text])


def answer(server, rows, **options):
    """The result of answering these rows, and the rows that it wrote."""
    result = engine.answer(write(rows), **{"output": "out.jsonl"} | server.options(**options))
    return result, read("out.jsonl")


def rows_by_check(result):
    return {finding.check: list(finding.rows) for finding in result.findings}
