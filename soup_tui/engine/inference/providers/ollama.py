"""Ollama's native API.

Its OpenAI-compatible routes can neither continue raw text nor set the context size.
"""

import re

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import (
    CUT_OFF,
    Endpoint,
    HttpRequest,
    Provider,
    Reply,
    Request,
    function_calls,
    without_empty,
)

_DEFAULT_CONTEXT_SIZE = 4096
# A low estimate, so that the context is too large rather than too small.
_BYTES_PER_TOKEN = 2
_THINKING_VARIABLE = "enable_thinking"


def _context_size(request: Request) -> int | None:
    """A context size that holds the prompt and the reply, or None if the default does."""
    prompt_tokens = request.prompt_bytes // _BYTES_PER_TOKEN
    needed = prompt_tokens + request.max_tokens
    if needed <= _DEFAULT_CONTEXT_SIZE:
        return None
    # Each new size reloads the model, so only powers of two are used.
    return 1 << needed.bit_length()


def _message(message: Record) -> Record:
    tool_calls = [
        {"id": call["id"], "function": {"name": call["name"], "arguments": call["arguments"]}}
        for call in message.get("calls", ())
    ]
    return {"role": message["role"], "content": message["content"]} | without_empty(
        thinking=message.get("reasoning"),
        tool_calls=tool_calls,
        tool_name=message.get("name"),
        tool_call_id=message.get("call_id"),
    )


def _build_request(endpoint: Endpoint, request: Request) -> HttpRequest:
    options = without_empty(
        num_predict=request.max_tokens,
        num_ctx=_context_size(request),
        temperature=request.temperature,
        seed=request.seed,
        stop=request.stop,
    )
    # By default Ollama silently truncates a long prompt.
    body = {"model": endpoint.model, "stream": False, "truncate": False, "shift": False, "options": options}
    if request.wants_json:
        body["format"] = "json"
    if isinstance(request.prompt, str):
        return HttpRequest(f"{endpoint.url}/api/generate", body | {"prompt": request.prompt, "raw": True})
    # A model that can think does so by default, and one that cannot refuses to be told to.
    if not request.template_variables.get(_THINKING_VARIABLE, True):
        body["think"] = False
    body |= without_empty(messages=list(map(_message, request.prompt)), tools=request.tools)
    return HttpRequest(f"{endpoint.url}/api/chat", body)


def _parse_reply(response: Record) -> Reply:
    message = {"content": response["response"]} if "response" in response else response["message"]
    is_cut_off = response.get("done_reason") == "length" or response.get("done") is False
    return Reply(
        text=message.get("content") or "",
        failure=CUT_OFF if is_cut_off else "",
        input_tokens=response.get("prompt_eval_count") or 0,
        output_tokens=response.get("eval_count") or 0,
        reasoning=message.get("thinking") or "",
        calls=function_calls(message),
    )


OLLAMA = Provider(
    name="ollama",
    default_url="http://localhost:11434",
    concurrency=4,
    continues_text=True,
    takes_variable=lambda name: name == _THINKING_VARIABLE,
    normalize_url=lambda url: re.sub("/(v1|api)$", "", url),
    build_request=_build_request,
    parse_reply=_parse_reply,
    models_path="/v1/models",
)
