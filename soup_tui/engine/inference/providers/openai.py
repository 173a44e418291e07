"""OpenAI, Azure OpenAI, vLLM, llama.cpp and every other server with an OpenAI-compatible API."""

import json
import os
import re
from functools import partial
from urllib.parse import quote, urlencode, urlsplit

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import (
    CUT_OFF,
    REFUSED,
    Endpoint,
    HttpRequest,
    Provider,
    Reply,
    Request,
    function_calls,
    without_empty,
)

_DEFAULT_AZURE_VERSION = "2024-10-21"
_MAX_STOP_SEQUENCES = 4
_FIELD_FALLBACKS = {
    "chat_template_kwargs": None,
    "generation_config": None,
    "response_format": None,
    "seed": None,
    "stop": None,
    "temperature": None,
    "max_tokens": "max_completion_tokens",
    "max_completion_tokens": "max_tokens",
}


def _normalize_url(url: str) -> str:
    """The base URL, given a host alone or the URL of a completions route."""
    url = re.sub("(/chat)?/completions$", "", url)
    return url if urlsplit(url).path else f"{url}/v1"


def _message(message: Record, *, with_reasoning: bool) -> Record:
    shaped = {"role": message["role"], "content": message["content"]}
    tool_calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {
                "name": call["name"],
                "arguments": json.dumps(call["arguments"], ensure_ascii=False),
            },
        }
        for call in message.get("calls", ())
    ]
    # vLLM has renamed this field, and other servers have not.
    reasoning = message.get("reasoning") if with_reasoning else None
    return shaped | without_empty(
        tool_calls=tool_calls,
        tool_call_id=message.get("call_id"),
        reasoning=reasoning,
        reasoning_content=reasoning,
    )


def _build_request(endpoint: Endpoint, request: Request, *, is_self_hosted: bool = False) -> HttpRequest:
    """A self-hosted server applies the model's chat template, which may use reasoning and variables."""
    body: Record = {"model": endpoint.model}
    if isinstance(request.prompt, str):
        route = "/completions"
        body["prompt"] = request.prompt
    else:
        route = "/chat/completions"
        body["messages"] = [_message(message, with_reasoning=is_self_hosted) for message in request.prompt]
    body["max_tokens" if is_self_hosted else "max_completion_tokens"] = request.max_tokens
    body |= without_empty(
        tools=request.tools,
        chat_template_kwargs=request.template_variables if is_self_hosted else None,
        temperature=request.temperature,
        seed=request.seed,
        stop=request.stop[:_MAX_STOP_SEQUENCES],
        response_format={"type": "json_object"} if request.wants_json else None,
    )
    return HttpRequest(endpoint.url + route, body)


def _build_server_request(endpoint: Endpoint, request: Request) -> HttpRequest:
    url, body = _build_request(endpoint, request, is_self_hosted=True)
    if request.temperature != 0:
        # Without this, `transformers serve` decodes many models greedily at any temperature.
        body["generation_config"] = json.dumps({"do_sample": True})
    return HttpRequest(url, body)


def _build_llamacpp_request(endpoint: Endpoint, request: Request) -> HttpRequest:
    url, body = _build_request(endpoint, request, is_self_hosted=True)
    if request.wants_json:
        # Without a schema, llama-server takes the request for JSON and does not enforce it.
        body["response_format"]["schema"] = {"type": "object"}
    return HttpRequest(url, body)


def _build_azure_request(endpoint: Endpoint, request: Request) -> HttpRequest:
    url, body = _build_request(endpoint, request)
    if endpoint.url.endswith("/v1"):  # Azure's v1 API has the same routes as OpenAI's.
        return HttpRequest(url, body)
    version = endpoint.api_version or os.environ.get("OPENAI_API_VERSION") or _DEFAULT_AZURE_VERSION
    resource = endpoint.url
    if "/openai" in urlsplit(resource).path:
        resource = resource.partition("/openai")[0]
    deployment = quote(endpoint.model, safe="")
    query = urlencode({"api-version": version})
    return HttpRequest(f"{resource}/openai/deployments/{deployment}/chat/completions?{query}", body)


def _parse_reply(response: Record) -> Reply:
    choice = response["choices"][0]
    message = choice.get("message") or {}
    text = message.get("content") or choice.get("text") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part["type"] == "text")

    finish_reason = choice.get("finish_reason")
    failure = ""
    if message.get("refusal") or str(finish_reason).startswith("content_filter"):
        failure = REFUSED
    elif finish_reason in ("length", "abort", "error"):
        failure = CUT_OFF
    usage = response.get("usage") or {}
    return Reply(
        text=text,
        failure=failure,
        input_tokens=usage.get("prompt_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        reasoning=message.get("reasoning_content") or message.get("reasoning") or "",
        calls=function_calls(message),
    )


_compatible_provider = partial(
    Provider, normalize_url=_normalize_url, parse_reply=_parse_reply, field_fallbacks=_FIELD_FALLBACKS
)
OPENAI = _compatible_provider(
    name="openai",
    default_url="https://api.openai.com/v1",
    default_model="gpt-4o-mini",
    url_variables=("OPENAI_BASE_URL",),
    key_variables=("OPENAI_API_KEY",),
    needs_key=True,
    concurrency=32,
    is_strict_about_tools=True,
    build_request=_build_request,
)
AZURE = _compatible_provider(
    name="azure",
    url_variables=("AZURE_OPENAI_ENDPOINT",),
    key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_KEY"),
    needs_key=True,
    takes_api_version=True,
    concurrency=32,
    is_strict_about_tools=True,
    normalize_url=str,
    headers=lambda endpoint: {"api-key": endpoint.key},
    build_request=_build_azure_request,
)
VLLM = _compatible_provider(
    name="vllm",
    default_url="http://localhost:8000",
    key_variables=("VLLM_API_KEY",),
    concurrency=32,
    continues_text=True,
    takes_variable=lambda _: True,
    build_request=partial(_build_request, is_self_hosted=True),
    models_path="/models",
)
LLAMACPP = _compatible_provider(
    name="llamacpp",
    default_url="http://localhost:8080",
    key_variables=("LLAMA_API_KEY",),
    concurrency=4,
    continues_text=True,
    takes_variable=lambda _: True,
    build_request=_build_llamacpp_request,
    models_path="/models",
)
SERVER = _compatible_provider(
    name="server",
    default_url="http://localhost:8000",
    concurrency=4,
    continues_text=True,
    takes_variable=lambda _: True,
    build_request=_build_server_request,
    models_path="/models",
)
