"""The ways in which a request to a model fails, and which HTTP errors are worth retrying."""

import re
from urllib.parse import urlsplit

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.providers import Endpoint
from soup_tui.engine.runtime.addresses import host_of
from soup_tui.engine.runtime.http import Response

# The kinds of RequestError for which the model produced no reply.
UNANSWERED = ("http", "network")

_MAX_RETRY_AFTER_SECONDS = 120
# A 200 is here for a response whose body holds no reply.
_TRANSIENT_STATUSES = (200, 408, 409, 429)
_OUT_OF_CREDIT = re.compile(
    r"insufficient_quota|billing_(?:not_active|error|hard)|credit.balance"
    r"|(?:spend|usage)_limit_(?:exceeded|reached)"
)

# How a 403 says that it is about the prompt: OpenRouter's moderation and guardrails, and xAI's safety check.
_BLOCKED_PROMPT = re.compile(
    rb"(?i)flagged_input|(?:input|prompt|content|message|request) (?:was|is|has been) flagged"
    rb"|content.(?:policy|filter|moderation)|prompt.injection|safety.check|violates usage"
)
_ABOUT_ACCESS = re.compile(
    r"(?i)\bkey\b|api.key|token|credential|permission|authori[sz]|authenticat|access to|account|region"
)


class RequestError(SoupError):
    """One request gave no usable reply, though others may. `kind` is the name of the resulting finding."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind

    @property
    def was_answered(self) -> bool:
        """Whether the model replied. If not, nothing was billed, and resuming sends the request again."""
        return self.kind not in UNANSWERED


class ProviderError(SoupError):
    """No request can succeed until the user fixes something, such as the API key."""


def server_message(response: Response, key: str) -> str:
    """The error message in a response, on one line and with the API key redacted."""
    message = response.json
    for field in ("error", "message", "detail"):
        if isinstance(message, dict) and message.get(field):
            message = message[field]
    if message is None:
        message = response.body[:2000].decode(errors="replace")
    text = " ".join(str(message).split())
    if key:
        text = text.replace(key, "[key]")
    return clip(text, 300)


def is_blocked_prompt(response: Response) -> bool:
    """Whether a content filter refused this one prompt."""
    if response.status == 400:
        return b'"content_filter"' in response.body
    return response.status == 403 and bool(_BLOCKED_PROMPT.search(response.body))


def raise_if_fatal(response: Response, endpoint: Endpoint, *, key_has_worked: bool) -> None:
    """Raise ProviderError if this failed response means that every other request would fail too."""
    host = host_of(endpoint.url)
    status = response.status
    retry_after = response.retry_after or 0
    if status == 402 or _OUT_OF_CREDIT.search(response.body[:4000].decode(errors="replace")):
        problem = f"The account at {host} is out of credit or over its spending limit. Check its billing."
    elif status == 403 and key_has_worked and not _ABOUT_ACCESS.search(server_message(response, "")):
        return  # A firewall or a guardrail may block one prompt without saying why.
    elif status in (401, 403) and endpoint.key:
        problem = f"{host} rejected the API key. Check that it is valid and may use this model."
    elif status in (401, 403):
        problem = f"{host} needs an API key. Set SOUP_TUI_API_KEY, or give {option_name('api_key')}."
    elif status == 404:
        problem = (
            f"{host} has no model {endpoint.model} at {urlsplit(endpoint.url).path or '/'}. "
            "Check the model's name and the base URL."
        )
    elif 300 <= status < 400:
        raise ProviderError(f"{host} redirects to another URL, which is never followed. Give the final URL.")
    elif retry_after > _MAX_RETRY_AFTER_SECONDS:
        problem = f"{host} asks for a wait of {retry_after:,.0f} s. Try again after that."
    else:
        return
    raise ProviderError(f"{problem} It {_describe(response, endpoint)}")


def http_error(response: Response, endpoint: Endpoint) -> RequestError:
    """The error for a failed response that affects only its own request."""
    no_reply = "sent no reply, but " if response.status == 200 else ""
    return RequestError("http", f"{host_of(endpoint.url)} {no_reply}{_describe(response, endpoint)}")


def should_retry(response: Response) -> bool:
    """Whether a failed request may succeed next time. The server's own header overrides the status."""
    if "x-should-retry" in response.headers:
        return response.headers["x-should-retry"].lower() == "true"
    return response.status in _TRANSIENT_STATUSES or response.status >= 500


def _describe(response: Response, endpoint: Endpoint) -> str:
    return f"answered {response.status}: {server_message(response, endpoint.key) or 'no message'}"
