"""Anthropic's Messages API."""

import re
from itertools import groupby

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import (
    CUT_OFF,
    REFUSED,
    Endpoint,
    HttpRequest,
    Provider,
    Reply,
    Request,
    without_empty,
)

_DEFAULT_API_VERSION = "2023-06-01"
# Any other stop reason means that the reply was cut off.
_FAILURE_BY_STOP_REASON = {"end_turn": "", "stop_sequence": "", "tool_use": "", None: "", "refusal": REFUSED}


def _headers(endpoint: Endpoint) -> dict[str, str]:
    version = endpoint.api_version or _DEFAULT_API_VERSION
    if version == _DEFAULT_API_VERSION:
        return {"anthropic-version": version, "x-api-key": endpoint.key}
    return {"anthropic-version": version, "authorization": f"Bearer {endpoint.key}"}


def _messages(messages: list[Record]) -> list[Record]:
    """Calls are blocks of an assistant's message, and all their results are blocks of one user message."""
    shaped: list[Record] = []
    for is_result, group in groupby(messages, lambda message: "call_id" in message):
        if is_result:
            results = [
                {"type": "tool_result", "tool_use_id": result["call_id"], "content": result["content"]}
                for result in group
            ]
            shaped.append({"role": "user", "content": results})
        else:
            shaped += [{"role": message["role"], "content": _content(message)} for message in group]
    # The API refuses an empty message.
    return [message for message in shaped if message["content"] or len(shaped) == 1]


def _content(message: Record) -> str | list[Record]:
    """Earlier reasoning is left out, since the API takes only what it has signed itself."""
    text: str = message["content"]
    if "calls" not in message:
        return text
    blocks = [{"type": "text", "text": text}] if text.strip() else []
    return blocks + [
        {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["arguments"]}
        for call in message["calls"]
    ]


def _tool(function: Record) -> Record:
    schema = {"type": "object"} | (function.get("parameters") or {})
    return without_empty(name=function["name"], description=function.get("description"), input_schema=schema)


def _build_request(endpoint: Endpoint, request: Request) -> HttpRequest:
    messages = request.prompt
    assert isinstance(messages, list)
    body = without_empty(
        model=endpoint.model,
        max_tokens=request.max_tokens,
        system="\n\n".join(message["content"] for message in messages if message["role"] == "system"),
        messages=_messages([message for message in messages if message["role"] != "system"]),
        tools=[_tool(tool["function"]) for tool in request.tools],
        # 1 is the API's default, and newer models accept no temperature at all.
        temperature=None if request.temperature == 1 else request.temperature,
    )
    return HttpRequest(f"{endpoint.url}/v1/messages", body)


def _parse_reply(response: Record) -> Reply:
    usage = response.get("usage") or {}
    blocks = response["content"] or ()
    return Reply(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        failure=_FAILURE_BY_STOP_REASON.get(response.get("stop_reason"), CUT_OFF),
        input_tokens=usage.get("input_tokens") or 0,
        output_tokens=usage.get("output_tokens") or 0,
        reasoning="".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
        calls=[
            {"id": block["id"], "name": block["name"], "arguments": block["input"]}
            for block in blocks
            if block["type"] == "tool_use"
        ],
    )


ANTHROPIC = Provider(
    name="anthropic",
    default_url="https://api.anthropic.com",
    default_model="claude-haiku-4-5",
    url_variables=("ANTHROPIC_BASE_URL",),
    key_variables=("ANTHROPIC_API_KEY",),
    needs_key=True,
    takes_api_version=True,
    concurrency=8,
    is_strict_about_tools=True,
    normalize_url=lambda url: re.sub("/v1(/messages)?$", "", url),
    headers=_headers,
    build_request=_build_request,
    parse_reply=_parse_reply,
    field_fallbacks={"temperature": None},
)
