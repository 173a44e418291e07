"""Gets a served model's greedy replies to conversations, with their tools and template variables."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from soup_tui.engine.core.errors import CancelledError, InputError, SoupError
from soup_tui.engine.core.findings import Finding, RowError, Severity
from soup_tui.engine.core.progress import Progress
from soup_tui.engine.core.records import Record
from soup_tui.engine.formats.example import Example, Kind, Turns
from soup_tui.engine.formats.tool_calls import read_tool_calls
from soup_tui.engine.formats.tool_definitions import read_tool_definitions
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.endpoint_spec import endpoint_options, is_endpoint
from soup_tui.engine.inference.model_options import RequestLimits
from soup_tui.engine.inference.model_reply import ModelReply
from soup_tui.engine.inference.providers import CUT_OFF, Reply, Request
from soup_tui.engine.inference.providers.conversation import request_messages
from soup_tui.engine.inference.reply_checkpoint import ReplyCheckpoint, digest
from soup_tui.engine.inference.reply_reading import read_reply
from soup_tui.engine.inference.request_runner import Requester, RequestRunner, Workload

__all__ = [
    "EndpointReplies",
    "as_model_reply",
    "conversation_request",
    "endpoint_client",
    "endpoint_replies",
    "greedy_chat_request",
    "greedy_request",
    "is_endpoint",
    "request_findings",
    "unused_variable_findings",
]

_UNTEMPLATED = (Kind.TEXT, Kind.COMPLETION, Kind.SEGMENTS)


class EndpointReplies(NamedTuple):
    """A reply for each conversation, or None where the request failed. `requested` were not in the cache.

    If any reply was, `last_asked` is when the endpoint was last asked before this call.
    """

    replies: list[ModelReply | None]
    requested: int
    findings: list[Finding]
    last_asked: float | None


def endpoint_replies(
    spec: str,
    conversations: Sequence[tuple[Example, Turns]],
    max_tokens: int,
    limits: RequestLimits,
    cache_folder: Path,
    progress: Progress,
    *,
    refresh: bool = False,
) -> EndpointReplies:
    """Ask an endpoint for the reply that follows each row's turns. Every reply is saved as it arrives.

    `refresh` forgets the saved ones. Raises an error if no request can succeed, as with a wrong key or model.
    """
    client = endpoint_client(spec, limits)
    requests = [greedy_request(client, example, turns, max_tokens) for example, turns in conversations]
    keys = [digest(request.stored_fields) for request in requests]
    distinct = dict(zip(keys, requests, strict=True))
    replies: dict[str, ModelReply] = {}

    def work(key: str, ask: Requester) -> list[Record]:
        replies[key] = as_model_reply(ask.unfiltered_reply(client, distinct[key]), distinct[key])
        return [{}]

    # With no key of its own, an item is found in the cache by its request alone.
    workload = Workload(
        items=distinct, total=len(distinct), work=work, clients=[client], seed=0, key=lambda *_: None
    )
    path = cache_folder / f"endpoint-{digest(client.identity)[:16]}.jsonl"
    if refresh:
        path.unlink(missing_ok=True)
    last_asked = path.stat().st_mtime if path.exists() else None
    checkpoint = ReplyCheckpoint(path, {}, resume=True, force=False)
    with RequestRunner(workload, limits, checkpoint, (), progress.without_partials()) as runner:
        for _ in runner.rows():
            pass

    findings = runner.findings() + request_findings(client, requests)
    if progress.is_cancelled and progress.is_cancelled():
        raise CancelledError("Stopped.")
    if runner.stopped and runner.stopped.exit_code:
        causes = [runner.stopped.reason, *(finding.message for finding in runner.findings()[:1])]
        raise SoupError(" ".join(causes))
    if runner.stopped:
        message = f"Not every reply was requested from {client.name}. {runner.stopped.reason}"
        findings.append(Finding("stopped", Severity.MINOR, message))
    return EndpointReplies(
        [replies.get(key) for key in keys],
        runner.requests,
        findings,
        last_asked if runner.requests < len(distinct) else None,
    )


def endpoint_client(spec: str, limits: RequestLimits) -> Client:
    """A client for an endpoint, with its key from the environment. Nothing is contacted yet."""
    client = Client(endpoint_options(spec), limits)
    if client.provider.is_local:
        raise InputError("A local model is not an endpoint. Give its name or folder without local://.")
    client.check_key()
    return client


def greedy_request(client: Client, example: Example, turns: Turns, max_tokens: int) -> Request:
    """The request for the reply to some turns, with the example's tools, documents and template variables."""
    if example.kind in _UNTEMPLATED or example.joined:
        text = "".join(turn.text for turn in turns)
        prompt = text if client.provider.continues_text else [{"role": "user", "content": text}]
        return Request(prompt, temperature=0, max_tokens=max_tokens)
    return greedy_chat_request(example, turns, max_tokens)


def greedy_chat_request(example: Example, turns: Turns, max_tokens: int) -> Request:
    return conversation_request(example, turns, temperature=0, max_tokens=max_tokens)


def conversation_request(
    example: Example, turns: Turns, *, temperature: float, max_tokens: int = 0, draw: int = 0
) -> Request:
    """A chat request for some turns, with the example's tools, documents and template variables."""
    variables = dict(example.template_kwargs)
    tools_in_variables = variables.pop("tools", None)
    if example.documents:
        variables["documents"] = [
            {"text": document} if isinstance(document, str) else document for document in example.documents
        ]
    return Request(
        request_messages(turns),
        draw=draw,
        temperature=temperature,
        max_tokens=max_tokens,
        tools=example.tools or read_tool_definitions(tools_in_variables or []),
        template_variables=variables,
    )


def as_model_reply(reply: Reply, request: Request) -> ModelReply:
    """A server's reply. Reasoning and calls that the server has left in the text are read as well."""
    # Once the server has found the calls, any other JSON in the text is part of the answer.
    tools = () if reply.calls else request.tools
    read = read_reply(reply.text, stopped=reply.failure != CUT_OFF, tools=tools)
    calls = []
    broken = []
    for call in reply.calls:
        try:
            calls += read_tool_calls(call)
        except RowError:
            broken.append(json.dumps(call, ensure_ascii=False))
    return replace(
        read,
        text="\n".join([read.text, *broken]).strip(),
        reasoning=reply.reasoning.strip() or read.reasoning,
        calls=(*calls, *read.calls),
        has_broken_call=read.has_broken_call or bool(broken),
    )


def request_findings(client: Client, requests: Sequence[Request]) -> list[Finding]:
    """The ways in which the server was not asked as the rows say."""
    findings = []
    if "temperature" in client.omitted_fields:
        message = f"{client.name} refuses temperature 0 for this model, so its replies are sampled."
        findings.append(Finding("not_greedy", Severity.MINOR, message))

    variables = {name for request in requests for name in request.template_variables}
    return findings + unused_variable_findings(client, variables)


def unused_variable_findings(client: Client, variables: Collection[str]) -> list[Finding]:
    """A finding if the server did not get some of the template variables that were in the requests."""
    if "chat_template_kwargs" not in client.omitted_fields:
        variables = {name for name in variables if not client.provider.takes_variable(name)}
    if not variables:
        return []
    names = ", ".join(sorted(variables))
    message = f"{client.name} does not take these template variables, so it replied without them: {names}."
    return [Finding("unused_template_variable", Severity.MINOR, message)]
