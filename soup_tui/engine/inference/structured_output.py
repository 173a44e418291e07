"""Structured output: has a server constrain its replies to a JSON schema, in the way that its API offers."""

from dataclasses import replace

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import Endpoint, HttpRequest, Provider, Request

# These enforce maxLength, which ends the loops that small models fall into. Hosted APIs may refuse it.
_ENFORCE_LENGTH = ("ollama", "llamacpp")


def object_schema(properties: Record) -> Record:
    """The schema of an object that has all of these members, in this order, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def with_reply_schemas(provider: Provider) -> Provider:
    """A provider that demands the `reply_schema` of each request which has one.

    The client leaves the field out if a server rejects it, and a local model is never constrained, so the
    prompt must describe the reply too.
    """
    build_plain_request = provider.build_request
    if build_plain_request is None:
        return provider
    field, _ = _request_field(provider, {})

    def build_request(endpoint: Endpoint, request: Request) -> HttpRequest:
        url, body = build_plain_request(endpoint, request)
        if schema := request.reply_schema:
            enforced = schema if provider.name in _ENFORCE_LENGTH else _without_max_length(schema)
            body = body | dict([_request_field(provider, enforced)])
        return HttpRequest(url, body)

    fallbacks = provider.field_fallbacks | {field: None}
    return replace(provider, build_request=build_request, field_fallbacks=fallbacks)


def _request_field(provider: Provider, schema: Record) -> tuple[str, Record]:
    if provider.name == "ollama":
        return "format", schema
    if provider.name == "anthropic":
        return "output_config", {"format": {"type": "json_schema", "schema": schema}}
    json_schema = {"name": "reply", "strict": True, "schema": schema}
    return "response_format", {"type": "json_schema", "json_schema": json_schema}


def _without_max_length(schema: Record) -> Record:
    properties = {
        name: {keyword: value for keyword, value in rules.items() if keyword != "maxLength"}
        for name, rules in schema["properties"].items()
    }
    return schema | {"properties": properties}
