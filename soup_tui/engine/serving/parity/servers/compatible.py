"""Any server with an OpenAI-compatible API, such as `transformers serve`. The others add to this."""

from contextlib import suppress

from soup_tui.engine.core.records import Record
from soup_tui.engine.inference.providers import HttpRequest, Provider, Reply, Request
from soup_tui.engine.inference.providers.openai import SERVER
from soup_tui.engine.serving.parity.servers.connection import MALFORMED, Connection, RefusedError
from soup_tui.engine.serving.parity.servers.observations import (
    DeclaredSettings,
    Observation,
    ServedPrompt,
    ServedToken,
    served_tokens,
)

# The largest that the API allows. `transformers serve` refuses an integer.
_FORCING_BIAS = 100.0


class CompatibleServer:
    """Requests are those of a plain client at temperature 0: they set no stop string and no penalty."""

    kind = "OpenAI-compatible"
    provider: Provider = SERVER
    # A model that is only ever given raw text must get it unchanged, even from a client that does not say so.
    serves_raw_text = False

    def __init__(self, connection: Connection, declared: DeclaredSettings | None = None) -> None:
        self.connection = connection
        self.declared = declared or DeclaredSettings()
        self._takes_extra_fields = True

    def observe(self, request: Request) -> Observation:
        """Raises RefusedError if the server does not take the request."""
        url, body = self._http_request(request)
        answer = self._generate(url, body)
        with self.connection.reading():
            return self._observation(answer, body)

    def force_token(self, request: Request, token_id: int) -> Reply | None:
        """The reply when the model can choose only this token. A server may ignore that, or refuse it."""
        url, body = self._http_request(request)
        with suppress(RefusedError), self.connection.reading():
            return self._reply(
                self.connection.generate(url, body | {"logit_bias": {token_id: _FORCING_BIAS}})
            )
        return None

    @property
    def base_url(self) -> str:
        return self.connection.api_url

    def _http_request(self, request: Request) -> HttpRequest:
        assert self.provider.build_request
        return self.provider.build_request(self.connection.endpoint(self.base_url), request)

    def _generate(self, url: str, body: Record) -> Record:
        if self._takes_extra_fields:
            with suppress(RefusedError):
                return self.connection.generate(url, body | self._extra_fields(body))
        answer = self.connection.generate(url, body)
        self._takes_extra_fields = False
        return answer

    def _extra_fields(self, body: Record) -> Record:
        """The fields that make a server show more, and that do not change its reply."""
        return {"logprobs": True, "top_logprobs": 1} if "messages" in body else {"logprobs": 1}

    def _reply(self, answer: Record) -> Reply:
        assert self.provider.parse_reply
        reply = self.provider.parse_reply(answer)
        return reply._replace(
            text=str(reply.text),
            reasoning=str(reply.reasoning),
            input_tokens=int(reply.input_tokens),
            output_tokens=int(reply.output_tokens),
        )

    def _observation(self, answer: Record, body: Record) -> Observation:
        reply = self._reply(answer)
        tokens = []
        with suppress(*MALFORMED):
            tokens = self._tokens(answer)
        prompt = ServedPrompt()
        with suppress(*MALFORMED):
            prompt = self._prompt(answer, body)
        return Observation(
            reply=reply,
            prompt=prompt._replace(length=reply.input_tokens or len(prompt.token_ids or ()) or None),
            tokens=tokens,
            token_ids=self._token_ids(answer, reply, tokens),
        )

    def _prompt(self, answer: Record, body: Record) -> ServedPrompt:
        return ServedPrompt()

    def _tokens(self, answer: Record) -> list[ServedToken]:
        log_probs = answer["choices"][0]["logprobs"]
        if "content" in log_probs:
            return served_tokens(log_probs["content"])
        # The route for raw text has a list for each field.
        columns = zip(
            log_probs["tokens"], log_probs["token_logprobs"], log_probs["top_logprobs"], strict=True
        )
        return [
            ServedToken(str(text), float(own), max([own, *top.values()]), None) for text, own, top in columns
        ]

    def _token_ids(self, answer: Record, reply: Reply, tokens: list[ServedToken]) -> list[int] | None:
        # llama-server has one entry for all the tokens of a character, so its ids are not always complete.
        token_ids = [token.token_id for token in tokens if token.token_id is not None]
        return token_ids if token_ids and len(token_ids) == reply.output_tokens else None
