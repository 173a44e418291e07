"""The routes of one server, reached with the client's rules for addresses and keys."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.records import Record
from soup_tui.engine.core.text import clip
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.client import Client
from soup_tui.engine.inference.providers import Endpoint
from soup_tui.engine.inference.request_errors import ProviderError, raise_if_fatal, server_message

# What reading a response of an unexpected shape can raise.
MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError)
# `transformers serve` tries to load any name, and gives no reason when that fails.
_UNKNOWN_MODEL = re.compile("(?i)not found|^internal server error$")


class RefusedError(ProviderError):
    """The server answered one request with an error. `reason` is in its own words."""

    def __init__(self, host: str, status: int, reason: str) -> None:
        super().__init__(f"{host} answered {status}: {reason or 'no message'}")
        self.status = status
        self.reason = reason


class Connection:
    """`api_url` is the base of the OpenAI-compatible routes, and `root_url` that of the server's own."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.host = client.name
        url = client.endpoint.url
        self.api_url = f"{url}/v1" if client.provider.name == "ollama" else url
        self.root_url = self.api_url.removesuffix("/v1")
        self._has_accepted_model = False

    @cached_property
    def listing(self) -> dict[str, Record]:
        """What the server says about each of its models, by name."""
        response = self._client.send(f"{self.api_url}/models")
        if response.status != 404:
            raise_if_fatal(response, self._client.endpoint, key_has_worked=False)
        with suppress(*MALFORMED):
            return {str(model["id"]): model for model in response.json["data"]}
        return {}

    @cached_property
    def model(self) -> str:
        if given := self._client.options.model:
            return given
        if len(self.listing) != 1:
            raise InputError(f"Name the model at {self.host} with {option_name('model')}. {self._choices}")
        return next(iter(self.listing))

    @property
    def is_model_listed(self) -> bool:
        # Ollama ignores the letter case of a name, and gives one that has no tag the tag `latest`.
        names = {name.lower() for name in self.listing}
        return bool(names & {self.model.lower(), f"{self.model.lower()}:latest"})

    @property
    def _choices(self) -> str:
        return f"It serves: {clip(', '.join(self.listing), 300)}." if self.listing else "It lists no models."

    def endpoint(self, url: str) -> Endpoint:
        return self._client.endpoint._replace(url=url, model=self.model)

    def optional(self, path: str, body: Record | None = None) -> Record:
        """The answer of a route that the server may not have, in which case it is empty."""
        try:
            response = self._client.send(self.root_url + path, body)
        except ProviderError:  # Some servers and proxies hang up on a route that they do not know.
            return {}
        answer = response.json
        return answer if response.status == 200 and isinstance(answer, dict) else {}

    def generate(self, url: str, body: Record) -> Record:
        """Raises RefusedError, or ProviderError if every other request would fail too."""
        response = self._client.send(url, body)
        if response.status == 200:
            self._has_accepted_model = True
            answer: Record = response.json
            return answer
        reason = server_message(response, self._client.endpoint.key)
        # llama-server answers to any name, so a name that is not listed is an error only once it is refused.
        may_be_unknown = self.listing and not self.is_model_listed and not self._has_accepted_model
        is_about_name = response.status == 404 or self.model in reason or _UNKNOWN_MODEL.search(reason)
        if may_be_unknown and is_about_name:
            raise InputError(f"{self.host} has no model {self.model}. {self._choices}")
        raise_if_fatal(response, self.endpoint(self.api_url), key_has_worked=self._has_accepted_model)
        raise RefusedError(self.host, response.status, reason)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Inside this, a response of an unexpected shape is the server's error."""
        try:
            yield
        except MALFORMED:
            raise ProviderError(
                f"{self.host} sent an answer that is not a model's reply. Check {option_name('base_url')}."
            ) from None
