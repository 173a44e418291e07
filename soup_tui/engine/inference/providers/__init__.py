"""The services that can run a model. Every Provider defined in a module of this package is registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, Protocol

from soup_tui.engine.core.errors import InputError, suggestion
from soup_tui.engine.core.plugins import declared
from soup_tui.engine.core.records import Record

# Why a reply that arrived cannot be used. These are also the names of findings.
CUT_OFF = "cut_off"
REFUSED = "refused"
EMPTY = "empty"


@dataclass(frozen=True)
class Request:
    """One request to a model, for any provider.

    Checkpoints store a reply under a hash of `stored_fields`, so renaming a field invalidates them.
    """

    # A list of messages, as conversation.py describes them, or raw text to continue.
    prompt: list[Record] | str
    wants_json: bool = False
    stop: tuple[str, ...] = ()
    # Tells apart several samples for the same prompt.
    draw: int = 0
    # None and 0 leave these two to the client's options.
    temperature: float | None = None
    max_tokens: int = 0
    seed: int = 0
    # Tool definitions in OpenAI's form.
    tools: tuple[Record, ...] = ()
    template_variables: Record = field(default_factory=dict)
    # The JSON schema of a flat object, for a provider from `with_reply_schemas` to enforce.
    reply_schema: Record | None = None

    @property
    def prompt_bytes(self) -> int:
        """The size of the prompt and the tools, from which to estimate their tokens."""
        return len(f"{self.prompt}{self.tools or ''}".encode(errors="replace"))

    @property
    def stored_fields(self) -> Record:
        """The fields that identify it. Most requests have no tools or variables, and their keys say none."""
        optional = ("tools", "template_variables", "reply_schema")
        return {name: value for name, value in vars(self).items() if value or name not in optional}


def chat_request(
    text: str,
    system: str = "",
    *,
    wants_json: bool = False,
    draw: int = 0,
    temperature: float | None = None,
    reply_schema: Record | None = None,
) -> Request:
    """A request with one user message, after an optional system prompt."""
    messages = [{"role": "user", "content": text}]
    if system:
        messages.insert(0, {"role": "system", "content": system})
    return Request(
        messages, wants_json=wants_json, draw=draw, temperature=temperature, reply_schema=reply_schema
    )


class Reply(NamedTuple):
    """A model's reply. One with a `failure`, such as CUT_OFF, used up tokens but cannot be used."""

    text: str
    failure: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning: str = ""
    # Each has a name, an id or None, and arguments: an object, or text that ought to be JSON.
    calls: Sequence[Record] = ()


class Endpoint(NamedTuple):
    """The server, model and credentials that a request is sent to."""

    url: str
    model: str
    key: str
    api_version: str | None
    # What to tell the user if the server wants a key and there is none.
    key_advice: str = ""


class HttpRequest(NamedTuple):
    """A Request in one provider's own format."""

    url: str
    body: Record


class LocalBackend(Protocol):
    """A model that runs on this machine, and is not reached over HTTP."""

    def complete(self, request: Request) -> Reply: ...

    def close(self) -> None: ...


def _bearer_headers(endpoint: Endpoint) -> dict[str, str]:
    return {"authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}


@dataclass(frozen=True, kw_only=True)
class Provider:
    """How to use one service: `build_request` and `parse_reply` over HTTP, or else `start_local`."""

    name: str
    default_url: str = ""
    default_model: str = ""
    # The environment variables that may hold the base URL and the API key, in order of priority.
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    needs_key: bool = False
    takes_api_version: bool = False
    # The default number of concurrent requests.
    concurrency: int
    # Whether it can complete raw text, as well as a conversation.
    continues_text: bool = False
    # Whether it refuses a call that has no result, and a function whose name has a dot or a space.
    is_strict_about_tools: bool = False
    # Whether the server's chat template can be given the variable with this name.
    takes_variable: Callable[[str], bool] = lambda _: False
    normalize_url: Callable[[str], str] = str
    headers: Callable[[Endpoint], dict[str, str]] = _bearer_headers
    build_request: Callable[[Endpoint, Request], HttpRequest] | None = None
    parse_reply: Callable[[Record], Reply] | None = None
    # The route that lists the server's models.
    models_path: str = ""
    # For each request field that a server may reject: another name to try, or None to omit it.
    field_fallbacks: dict[str, str | None] = field(default_factory=dict)
    # Takes the model's name and a device.
    start_local: Callable[[str, str], LocalBackend] | None = None

    @property
    def is_local(self) -> bool:
        return self.start_local is not None


@cache
def all_providers() -> dict[str, Provider]:
    """Every provider, by name."""
    return {provider.name: provider for provider in declared(__name__, Provider)}


def provider_named(name: str) -> Provider:
    """The provider with this name, in any letter case."""
    providers = all_providers()
    if name.lower() not in providers:
        raise InputError(
            f"There is no provider {name}. Choose one of {', '.join(providers)}{suggestion(name, providers)}"
        )
    return providers[name.lower()]


def without_empty(**fields: object) -> Record:
    """The fields that have a value, for a request body in which the others must be absent."""
    return {name: value for name, value in fields.items() if value not in (None, (), [], {}, "")}


def function_calls(message: Record) -> list[Record]:
    """The calls of a reply, from a message in OpenAI's shape, which Ollama has too."""
    return [
        {
            "id": call.get("id"),
            "name": call["function"]["name"],
            "arguments": call["function"].get("arguments"),
        }
        for call in message.get("tool_calls") or ()
        if "function" in call
    ]
