"""The ways in which a request to a model fails, and which HTTP errors are worth retrying."""

import re
from urllib.parse import urlsplit

from soup_tui.engine.core.errors import SoupError
from soup_tui.engine.core.text import clip
from soup_tui.engine.inference.content_filters import error_text, is_blocked_prompt, is_suspended
from soup_tui.engine.inference.providers import REFUSED, Endpoint, Reply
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
# Gemini and xAI report these two with the status 400.
_INVALID_KEY = re.compile(r"(?i)api.key.(?:not.valid|invalid|expired)|(?:incorrect|invalid).api.key")
_UNSUPPORTED_REGION = re.compile(
    r"(?i)unsupported_country|location is not supported|(?:in|for|from) your (?:country|region|location)"
)
_ABOUT_ACCESS = re.compile(r"(?i)\bkey\b|api.key|credential|authenticat|access to\b|model_not_found")


class RequestError(SoupError):
    """One request gave no usable reply, though others may. `kind` is the name of the resulting finding."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind

    @property
    def was_answered(self) -> bool:
        """Whether the model replied. If not, nothing was billed, and resuming sends the request again."""
        return self.kind not in UNANSWERED

    @property
    def is_refusal(self) -> bool:
        """Whether the model or a filter refused this prompt, which says nothing about the other prompts."""
        return self.kind == REFUSED


class ForbiddenError(RequestError):
    """A 403 that gives no reason, from a server that accepts other prompts, as behind a firewall.

    The block may be temporary, so it is not saved as the model's refusal.
    """

    def __init__(self, response: Response, endpoint: Endpoint) -> None:
        super().__init__("http", str(http_error(response, endpoint)))

    @property
    def is_refusal(self) -> bool:
        return True


class BlockedPromptError(RequestError):
    """A filter kept the prompt from the model, so nothing is known of how the model would reply."""

    def __init__(self) -> None:
        super().__init__(REFUSED, "the provider's content filter refused the prompt")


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


def raise_if_fatal(response: Response, endpoint: Endpoint, *, key_has_worked: bool) -> None:
    """Raise ProviderError if this failed response means that every other request would fail too.

    A 403 that gives no reason means so unless `key_has_worked`.
    """
    if is_blocked_prompt(response):
        return
    host = host_of(endpoint.url)
    status = response.status
    text = error_text(response)
    retry_after = response.retry_after or 0
    is_denied = status in (400, 401, 403, 451)
    if status == 402 or _OUT_OF_CREDIT.search(text):
        problem = f"The account at {host} is out of credit or over its spending limit. Check its billing."
    elif is_denied and is_suspended(response):
        problem = f"{host} has blocked this account or its key."
    elif is_denied and _UNSUPPORTED_REGION.search(text):
        problem = f"{host} does not serve this model in your region."
    elif status == 403 and key_has_worked and not (response.json and _ABOUT_ACCESS.search(text)):
        return  # A firewall or a guardrail may block one prompt without saying why.
    elif status in (401, 403) or (is_denied and _INVALID_KEY.search(text)):
        problem = f"{host} rejected the API key. Check that it is valid and may use this model."
        if not endpoint.key:
            problem = f"{host} needs an API key. {endpoint.key_advice}"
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


def raise_if_all_blocked(response: Response, endpoint: Endpoint) -> None:
    """Given the response to a harmless prompt, raise ProviderError if that was blocked too."""
    if is_blocked_prompt(response):
        raise ProviderError(
            f"{host_of(endpoint.url)} blocks every prompt, even a greeting. Check the account's standing "
            f"and its filters. It {_describe(response, endpoint)}"
        )
    raise_if_fatal(response, endpoint, key_has_worked=False)


def was_blocked(reply: Reply) -> bool:
    """Whether a filter stopped the prompt. A reply that it withheld afterwards has used tokens."""
    return reply.failure == REFUSED and not (
        reply.text or reply.calls or reply.input_tokens or reply.output_tokens
    )


def raise_if_withheld(reply: Reply) -> None:
    """Raise RequestError if a filter has left nothing of a reply, which is not the model's empty answer."""
    if reply.failure == REFUSED and not reply.text and not reply.calls:
        raise RequestError(REFUSED, "The provider's content filter blocked the prompt or its reply.")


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
