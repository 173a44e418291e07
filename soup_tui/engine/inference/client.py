"""A client for one model at one provider: checks its URL and API key, sends requests and retries them."""

import random
import re
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from soup_tui.engine.core.errors import CancelledError, InputError
from soup_tui.engine.core.files import file_sha256
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.content_filters import is_blocked_prompt
from soup_tui.engine.inference.destination import URL_SUBJECT, destination_of
from soup_tui.engine.inference.model_options import ProviderOptions, RequestLimits
from soup_tui.engine.inference.providers import REFUSED, Endpoint, LocalBackend, Reply, Request, chat_request
from soup_tui.engine.inference.providers.conversation import for_strict_api
from soup_tui.engine.inference.request_errors import (
    ForbiddenError,
    ProviderError,
    RequestError,
    http_error,
    raise_if_all_blocked,
    raise_if_fatal,
    server_message,
    should_retry,
)
from soup_tui.engine.runtime.addresses import check_encrypted, host_of, is_loopback, parse_url
from soup_tui.engine.runtime.http import Http, NetworkError, Response, UnreachableError

_FIRST_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 8
_PRINTABLE_ASCII = re.compile("[!-~]*")
# How servers say that they do not know a field, as opposed to disliking its value.
_UNKNOWN_FIELD = re.compile("(?i)support|unrecogni|unknown|unexpected|not permitted|instead")
# After this many blocked prompts in a row, a harmless one shows whether the server still accepts any.
_BLOCKS_PER_PROBE = 10
_PROBE = replace(chat_request("Hello."), max_tokens=16)


class Client:
    """Sends requests to one model, from any number of threads. Nothing is contacted until it is needed.

    `default` is the provider to use if the options name none. In `self.options`, a saved provider's values
    have taken the place of its name.
    """

    def __init__(self, options: ProviderOptions, limits: RequestLimits, default: str = "ollama") -> None:
        self._destination = destination_of(options, default)
        self.options = self._destination.options
        self.provider = self._destination.provider
        self._limits = limits
        self._url = self._destination.url
        self._key = self._destination.key
        self.name = "The local model" if self.provider.is_local else host_of(self._url)

        self._lock = threading.Lock()
        self._http: Http | None = None
        self._local: LocalBackend | None = None
        # The request fields that this server rejected, each with the name to use instead, or None.
        self._rejected_fields: dict[str, str | None] = {}
        # When a server's Retry-After ends, on the monotonic clock. It holds for every thread.
        self._paused_until = 0.0
        self._has_responded = False
        self._has_replied = False
        # Requests that are blocked at the same time share one probe.
        self._probe_lock = threading.Lock()
        self._consecutive_blocks = 0
        self._probe_error: ProviderError | None = None
        self._check_options()

    def _check_options(self) -> None:
        provider = self.provider
        if provider.is_local and (self.options.base_url or self.options.api_key):
            raise InputError(
                f"A local model has no address or key. "
                f"Remove {option_name('base_url')} and {option_name('api_key')}."
            )
        if self.options.api_version and not provider.takes_api_version:
            raise InputError(
                f"{option_name('api_version')} is for azure and anthropic, not {provider.name}. Remove it."
            )
        if not provider.is_local:
            self._check_url()
        if not _PRINTABLE_ASCII.fullmatch(self._key):
            raise InputError(
                "The API key contains a space or a character that is not printable ASCII. "
                "Check that it was copied correctly."
            )

    def _check_url(self) -> None:
        if not self._url:
            raise InputError(
                f"{self.provider.name} needs a base URL. "
                f"Give {option_name('base_url')}, or set {self.provider.url_variables[0]}."
            )
        if parse_url(self._url, URL_SUBJECT).query or "#" in self._url:
            raise InputError(
                f"{URL_SUBJECT} cannot have a query or a fragment. "
                f"Remove it, and give Azure's version as {option_name('api_version')}."
            )
        if self._key:
            check_encrypted(self._url, URL_SUBJECT)

    def check_key(self) -> None:
        """Raise an error if the provider needs an API key and there is none."""
        provider = self.provider
        is_local_stand_in = provider.name == "openai" and is_loopback(self._url)
        needs_key = self._destination.saved_key_variable or (provider.needs_key and not is_local_stand_in)
        if needs_key and not self._key:
            raise InputError(f"{provider.name} needs an API key. {self._destination.key_advice}")

    @cached_property
    def model(self) -> str:
        """The model's name: the one given, the provider's default, or the only one that the server has."""
        if name := self.options.model or self.provider.default_model:
            return name
        served = self._served_models()
        if len(served) != 1:
            choices = f" Available: {clip(', '.join(served), 200)}." if served else ""
            raise InputError(f"Name the model to use at {self.name} with {option_name('model')}.{choices}")
        return served[0]

    def _served_models(self) -> list[str]:
        if not self.provider.models_path:
            return []
        self.check_key()
        try:
            listing = self._send(self._url + self.provider.models_path, None).json
        except NetworkError as error:
            raise self._unreachable(error) from None
        try:
            return [str(model["id"]) for model in listing["data"]]
        except (KeyError, TypeError):
            return []

    @cached_property
    def label(self) -> str:
        """The model's name for outputs and messages. Of a path, only the last part is revealed."""
        name = self.model
        is_path = name.startswith(("/", "~", ".")) or name.count("/") > 2 or Path(name).exists()
        return Path(name).resolve().name if is_path else name

    @cached_property
    def identity(self) -> list[object]:
        """What identifies the model in checkpoints.

        A model in a folder is identified by its files' hashes.
        """
        file_hashes = {}
        if self.provider.is_local:
            for path in sorted(Path(self.model).expanduser().glob("[!.]*")):
                if path.is_file():
                    file_hashes[path.name] = file_sha256(path)
        return [self.provider.name, self._url, file_hashes or self.model]

    def close(self) -> None:
        """Close the connection or the local model, which interrupts any requests in flight."""
        with self._lock:
            connection = self._http or self._local
            self._http = None
            self._local = None
        if connection:
            connection.close()

    def complete(self, request: Request, stopping: threading.Event) -> Reply:
        """Get the reply to a request, retrying with exponential backoff until `stopping` is set."""
        if self.provider.is_local:
            return self._local_backend().complete(request)
        if not self.provider.is_strict_about_tools:
            return self._complete_with_retries(request, stopping)

        valid_request, original_names = for_strict_api(request)
        reply = self._complete_with_retries(valid_request, stopping)
        calls = [call | {"name": original_names.get(call["name"], call["name"])} for call in reply.calls]
        return reply._replace(calls=calls)

    @property
    def omitted_fields(self) -> set[str]:
        """The request fields that this server rejected, and that are now left out."""
        return {field for field, other_name in self._rejected_fields.items() if other_name is None}

    def _complete_with_retries(self, request: Request, stopping: threading.Event) -> Reply:
        for attempt in range(self._limits.retries + 1):
            self._wait_out_pause(stopping)
            backoff = min(_FIRST_BACKOFF_SECONDS * 2**attempt, _MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)
            try:
                response = self._send_with_fallbacks(request)
            except NetworkError as error:
                if isinstance(error, UnreachableError) and not self._has_responded:
                    raise self._unreachable(error) from None
                failure = RequestError("network", f"{self.name} {error}")
            else:
                if is_blocked_prompt(response):
                    self._count_block(is_explained=True)
                    return Reply("", REFUSED)
                if reply := self._parse_reply(response):
                    self._has_replied = True
                    self._consecutive_blocks = 0
                    return reply
                endpoint = self._endpoint(self.label)
                # Whether an unexplained 403 is about the key is for the probe to find out.
                raise_if_fatal(response, endpoint, key_has_worked=True)
                if response.status == 403 and not should_retry(response):
                    self._count_block(is_explained=False)
                    raise ForbiddenError(response, endpoint)
                failure = http_error(response, endpoint)
                if not should_retry(response):
                    raise failure
                if (retry_after := response.retry_after) is not None:
                    self._paused_until = max(self._paused_until, time.monotonic() + retry_after)
                    backoff = 0
            if attempt < self._limits.retries:
                stopping.wait(backoff)
        raise failure

    def _count_block(self, *, is_explained: bool) -> None:
        """Note that a prompt was blocked, and raise ProviderError if a harmless one is blocked too.

        That probe is sent after a run of blocked prompts, and for a 403 without a reason before any reply.
        """
        with self._probe_lock:
            if self._probe_error:
                raise self._probe_error
            self._consecutive_blocks += 1
            if self._consecutive_blocks < _BLOCKS_PER_PROBE and (is_explained or self._has_replied):
                return
            self._consecutive_blocks = 0
            try:
                response = self._send_with_fallbacks(_PROBE)
                raise_if_all_blocked(response, self._endpoint(self.label))
            except NetworkError:
                return
            except ProviderError as error:
                self._probe_error = error
                raise
            if response.status == 200:
                self._has_replied = True

    def _wait_out_pause(self, stopping: threading.Event) -> None:
        # A loop, because another thread may extend the pause meanwhile.
        while not stopping.is_set():
            remaining = self._paused_until - time.monotonic()
            if remaining <= 0:
                return
            stopping.wait(remaining)
        raise CancelledError("Stopped.")

    def _send_with_fallbacks(self, request: Request) -> Response:
        """Send a request, and send it again without any optional field that the server rejects.

        Compatible servers differ in the fields that they accept, and a rejected request is not billed.
        """
        assert self.provider.build_request
        url, full_body = self.provider.build_request(self._endpoint(self.model), request)
        rejected = dict(self._rejected_fields)
        while True:
            body = {}
            for field, value in full_body.items():
                if accepted_name := rejected.get(field, field):
                    body[accepted_name] = value
            response = self._send(url, body)
            if response.status == 200:
                self._rejected_fields |= rejected
            if response.status not in (400, 422) or is_blocked_prompt(response):
                return response
            # No fallback helps with a bad key, region or balance, which some providers report as a 400.
            raise_if_fatal(response, self._endpoint(self.label), key_has_worked=True)

            fallbacks = self.provider.field_fallbacks
            candidates = [field for field in fallbacks if field in full_body and field not in rejected]
            culprit = self._rejected_field(response, candidates)
            if culprit is None:
                return response
            rejected[culprit] = fallbacks[culprit]

    def _rejected_field(self, response: Response, candidates: list[str]) -> str | None:
        """Which of these optional fields the server's error is about, if a fallback for it could help."""
        message = server_message(response, self._key)
        mentioned = [field for field in candidates if re.search(rf"\b{field}\b", message)]
        if "temperature" in mentioned and self.options.temperature is not None:
            raise ProviderError(
                f"{self.name} refuses that temperature. Leave out {option_name('temperature')}. "
                f"It answered: {message}"
            )
        if not mentioned:
            # This is the only field that is not in OpenAI's API, so it is the likeliest cause.
            return "generation_config" if "generation_config" in candidates else None
        field = mentioned[0]
        # Renaming max_tokens does not help if the complaint is that its value is too large.
        if self.provider.field_fallbacks[field] and not _UNKNOWN_FIELD.search(message):
            return None
        return field

    def _parse_reply(self, response: Response) -> Reply | None:
        """The reply in a response, or None if the response is an error or is malformed."""
        assert self.provider.parse_reply
        if response.status == 200:
            with suppress(LookupError, TypeError, AttributeError, ValueError):
                reply = self.provider.parse_reply(response.json)
                if isinstance(reply.text, str):
                    return reply._replace(
                        input_tokens=int(reply.input_tokens),
                        output_tokens=int(reply.output_tokens),
                        reasoning=reply.reasoning if isinstance(reply.reasoning, str) else "",
                    )
        return None

    @property
    def endpoint(self) -> Endpoint:
        """The server's address and credentials, without a model. Nothing is contacted."""
        return self._endpoint(model="")

    def send(self, url: str, body: Record | None = None) -> Response:
        """Send one request of the caller's own to a URL of this server: a GET or, with a body, a POST."""
        try:
            return self._send(url, body)
        except UnreachableError as error:
            raise self._unreachable(error) from None
        except NetworkError as error:
            raise ProviderError(f"{self.name} {error}.") from None

    def _send(self, url: str, body: Record | None) -> Response:
        with self._lock:
            self._http = self._http or Http()
            http = self._http
        # Headers do not depend on the model, whose name this request may be about to find out.
        headers = self.provider.headers(self._endpoint(model=""))
        response = http.send(url, self._limits.request_timeout, headers, body)
        self._has_responded = True
        return response

    def _local_backend(self) -> LocalBackend:
        assert self.provider.start_local
        with self._lock:
            self._local = self._local or self.provider.start_local(self.model, self.options.device)
            return self._local

    def _endpoint(self, model: str) -> Endpoint:
        return Endpoint(self._url, model, self._key, self.options.api_version, self._destination.key_advice)

    def _unreachable(self, error: NetworkError) -> ProviderError:
        return ProviderError(
            f"{self.name} {error}. Check that the server is running at that address, "
            f"or choose another {option_name('provider')}."
        )
